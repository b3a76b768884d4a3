"""The examples of docs/slicer*.md, run as they are printed."""

import re

import pytest
import slicer
from host import scenes
from host.application import CHECKOUT

from pulmoseg.image.write import write_volume

PAGES = "".join(path.read_text("utf-8") for path in sorted(CHECKOUT.glob("docs/slicer*.md")))


def test_the_console_examples_find_the_airways_and_the_lesions(small_chest, phantom, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_volume(small_chest.ct, tmp_path / "chest.nii.gz")
    write_volume(phantom.pet, tmp_path / "pet.nii.gz")
    lesion = phantom.truth.voxels == 2
    storage = slicer.vtkMRMLMarkupsROIJsonStorageNode()
    storage.SetFileName(str(tmp_path / "box.mrk.json"))
    assert storage.WriteData(scenes.box(scenes.centre(phantom, 2), (70, 70, 70)))

    names = {"slicer": slicer}
    for example in re.findall(r"^```python\n(.*?)^```", PAGES, re.DOTALL | re.MULTILINE):
        exec(example, names)

    central = scenes.mask(names["airways"], "Trachea and main bronchi", names["ct"])
    assert central[scenes.on_grid_of(names["ct"], small_chest.labels) == 1].mean() > 0.85
    assert list(scenes.segments(names["lesions"])) == ["Lesion 1"]
    assert names["total"].volume_ml == pytest.approx(lesion.sum() * phantom.pet.geometry.voxel_ml, rel=0.3)
