"""Sample Data entries. They are simulated, so nothing is downloaded."""

from collections.abc import Callable
from typing import Any

import slicer

from pulmoseg.scene import install, segments, views, volumes
from pulmoseg.scene.conversion import PetUnits
from pulmoseg.scene.job import Task
from pulmoseg.scene.nodes import Node
from pulmoseg.scene.pet_case import LUNGS, Case


def register(module: Any, name: str, load: Callable[[Any], None]) -> None:
    """A click opens the module and calls `load` with its panel, which has the progress bar and Cancel."""
    import SampleData

    def clicked(_source: object) -> None:
        slicer.util.selectModule(module.moduleName)
        panel = slicer.util.getModuleWidget(module.moduleName)
        panel.act(lambda: load(panel))

    SampleData.SampleDataLogic.registerCustomSampleDataSource(
        category="PulmoSeg",
        sampleName=name,
        uris="",
        fileNames=name,
        nodeNames=name,
        customDownloader=clicked,
        thumbnailFileName=module.resourcePath(f"Icons/{module.moduleName}.png"),
    )


def chest() -> Task:
    install.ensure(install.AIRWAY)

    def deliver(simulated: Any) -> Node:
        node = volumes.add_volume(simulated, "Simulated chest")
        views.lung_window(node)
        views.show_volume(node)
        return node

    return Task("pulmoseg.scene.child_airway:simulated_chest", {}, deliver, reports=False)


def pet(*, body: bool = False) -> Task:
    """The chest comes with its CT, and with the lungs as its region."""
    function = f"pulmoseg.simulate.pet_body:{'whole_body' if body else 'chest'}"
    return Task(function, {}, lambda simulated: _add_pet(simulated, body), reports=False)


def _add_pet(simulated: Any, body: bool) -> Node:
    name = "Simulated whole body" if body else "Simulated PET"
    if simulated.ct and not body:
        views.lung_window(volumes.add_volume(simulated.ct, f"{name}'s CT"))
    case = Case(volumes.add_volume(simulated.pet, name))
    case.units = PetUnits(unit=simulated.pet.unit)
    display = case.node.GetDisplayNode()
    display.SetAndObserveColorNodeID("vtkMRMLColorTableNodeInvertedGrey")
    display.AutoWindowLevelOff()
    display.SetWindowLevelMinMax(0, 6)
    if not body:
        lungs = segments.output_for(case.node, LUNGS.name)
        segments.write(lungs, LUNGS.name, case.node, simulated.region.voxels, [LUNGS], surface=None)
        lungs.GetDisplayNode().SetVisibility2DFill(False)
        case.set_region(lungs)
    slicer.util.setSliceViewerLayers(background=case.node, fit=True)
    return case.node
