"""The Export buttons: results as they are in the scene now, edits included, into a new folder."""

import os
import re
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from pulmoseg.airway.result import SEGMENTS, AirwayResult
from pulmoseg.airway.settings import AirwaySettings
from pulmoseg.errors import PulmoSegError
from pulmoseg.image.volume import Volume
from pulmoseg.scene import install, regions, segments, tree_case, volumes
from pulmoseg.scene.job import Task
from pulmoseg.scene.nodes import Node

Folder = str | os.PathLike[str]
Exported = tuple[Path, tuple[str, ...]]
"""The new folder, and notes for the user."""
_NO_SEG = "There is no DICOM SEG, because the volume's DICOM files are not in Slicer's database."


def new_folder(parent: Folder, scan: Node, what: str) -> Path:
    """Not made yet. Two scans may have one name, so an earlier export is never replaced."""
    name = re.sub(r"[^\w-]+", "_", scan.GetName())[:80]
    places = (Path(parent, f"{name}-{what}{f'-{k}' * (k > 1)}").absolute() for k in count(1))
    return next(place for place in places if not place.exists())


def _task(function: str, scan: Node, folder: Folder, what: str, arguments: dict[str, Any]) -> Task:
    install.ensure(install.REPORTS)
    place, notes = new_folder(folder, scan, what), (_NO_SEG,) if volumes.lacks_its_dicom(scan) else ()
    arguments = arguments | {"folder": place, "name": scan.GetName(), "dicom": volumes.dicom_source(scan)}
    return Task(f"pulmoseg.scene.child_exports:{function}", arguments, lambda more: (place, (*notes, *more)))


def airway_task(ct: Node, node: Node, settings: AirwaySettings, notes: tuple[str, ...], folder: Folder) -> Task:
    scan, known, entries = volumes.volume_of(ct), {entry.name: entry for entry in SEGMENTS}, {}
    extra = count(len(SEGMENTS) + 1)
    for key in segments.counted(node):
        segment = node.GetSegmentation().GetSegment(key)
        if entry := known.pop(segments.written_name(segment), None):
            entries[key] = replace(entry, name=segment.GetName())
        elif not segments.written_name(segment):
            entries[key] = replace(SEGMENTS[2], label=next(extra), name=segment.GetName(), colour=segment.GetColor())
    labels, _ = regions.label_map(node, {key: entry.label for key, entry in entries.items()}, ct)
    if not labels.any():
        raise PulmoSegError(f"{node.GetName()} is empty. Press Apply first.")
    filled = Volume(tree_case.filled_in(ct, node, labels), scan.geometry)
    result = AirwayResult(Volume(labels, scan.geometry), tuple(entries.values()), notes, filled)
    arguments = {"ct": scan, "result": result, "used": settings, "names": tree_case.record(ct).names}
    return _task("airways", ct, folder, "airways", arguments)


def pet_task(pet: Node, node: Node, keys: tuple[str, ...], inputs: dict[str, Any], folder: Folder) -> Task:
    """`inputs` are those of `analyse_pet`, as the scene does not hold all of a result."""
    written = [segments.written_name(node.GetSegmentation().GetSegment(key)) for key in keys]
    labels, _ = regions.label_map(node, {key: value for value, key in enumerate(keys, 1)}, pet)
    shown = Volume(labels, volumes.geometry_of(pet))
    return _task("pet", pet, folder, "lesions", {"inputs": inputs, "shown": shown, "written": written})
