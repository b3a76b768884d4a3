"""Pictures of a PET result."""

import os
from typing import Any

import numpy as np
from contourpy import contour_generator
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from scipy import ndimage

from pulmoseg.image.volume import Volume
from pulmoseg.pet.explore import Sensitivity
from pulmoseg.pet.follow_up import FollowUp
from pulmoseg.pet.result import PetResult
from pulmoseg.report.figures import save_figure
from pulmoseg.report.pet_tables import uptake_headings, visit_records

_OUTLINED = 40
# The axis that is looked along, and the patient's sides at the picture's left and right.
_VIEWS = (("From the front", 1, "R", "L"), ("From the left", 2, "A", "P"), ("From below", 0, "R", "L"))


def draw_pet(pet: Volume, result: PetResult, sensitivity: Sensitivity | None, path: str | os.PathLike[str]) -> None:
    """Three maximum-intensity projections with the lesions' outlines, the histogram, and volume against threshold."""
    figure = Figure(figsize=(13, 9))
    views = figure.subplots(1, 3, gridspec_kw={"left": 0.02, "right": 0.9, "bottom": 0.41, "top": 0.96, "wspace": 0.06})
    margins = {"left": 0.06, "right": 0.98, "bottom": 0.06, "top": 0.34, "wspace": 0.16}
    histogram, curve = figure.subplots(1, 2, width_ratios=(2, 1), gridspec_kw=margins)
    _projections(views, figure.add_axes((0.915, 0.52, 0.012, 0.33)), pet, result)
    _histogram(histogram, pet, result)
    _sensitivity(curve, sensitivity)
    save_figure(figure, path, dpi=110)


def draw_follow_up(course: FollowUp, path: str | os.PathLike[str]) -> None:
    """Volume, total uptake, and maximum and mean uptake over time."""
    figure = Figure(figsize=(13, 4))
    figure.subplots_adjust(0.06, 0.13, 0.98, 0.95)
    rows, times = visit_records(course), [visit.time for visit in course.visits]
    highest, mean, _, total = uptake_headings(course.unit)
    for panel, headings in zip(figure.subplots(1, 3), (["Volume (ml)"], [total], [highest, mean]), strict=True):
        for heading in headings:
            panel.plot(times, np.array([row[heading] for row in rows], float), "o-", label=heading, clip_on=False)
        panel.set(xlabel=f"Time ({course.time_unit})", ylim=(0, None))
        panel.legend()
    save_figure(figure, path, dpi=110)


def _projections(panels: list[Axes], scale: Axes, pet: Volume, result: PetResult) -> None:
    upright, labels = pet.upright(), result.labels.upright().voxels
    pictures = [upright.voxels.max(axis) for _, axis, _, _ in _VIEWS]
    # The faintest lesion stays visible beside the hottest.
    top = 2.5 * np.median([lesion.threshold for lesion in result.lesions]) if result.lesions else np.max(pictures[0])
    segments = result.segments[:_OUTLINED]
    boxes = ndimage.find_objects(labels, max(segment.label for segment in segments)) if segments else []
    for panel, picture, (title, axis, left, right) in zip(panels, pictures, _VIEWS, strict=True):
        rows, columns = np.delete(upright.geometry.spacing_mm, axis)
        origin = "upper" if axis == 0 else "lower"
        image = panel.imshow(picture, cmap="gray_r", vmin=0, vmax=top or 1, aspect=rows / columns, origin=origin)  # type: ignore[arg-type]
        for segment in segments:
            box = boxes[segment.label - 1]
            shadow = np.pad((labels[box] == segment.label).any(axis), 1)
            y, x = (np.arange(part.start - 1, part.stop + 1) for k, part in enumerate(box) if k != axis)
            lines: Any = contour_generator(x, y, shadow, line_type="Separate").lines(0.5)
            panel.add_collection(LineCollection(lines, colors=[segment.colour], linewidths=1.3), autolim=False)
            panel.text(x[-1] + 0.5, y.mean(), str(segment.label), color=segment.colour, weight="bold", va="center")
        panel.set(title=title, xticks=[0, picture.shape[1] - 1], xticklabels=[left, right], yticks=[])
    scale.figure.colorbar(image, cax=scale, extend="max", label=pet.unit or "Stored value")
    if len(result.lesions) > _OUTLINED:
        panels[1].set_xlabel(f"The hottest {_OUTLINED} of {len(result.lesions)} are outlined")


def _histogram(panel: Axes, pet: Volume, result: PetResult) -> None:
    histogram = result.histogram
    edges = histogram.axis.value_at(np.arange(histogram.axis.bins + 1))
    panel.stairs(histogram.counts, edges, fill=True, color="0.85", label="Histogram")
    panel.plot(histogram.values, histogram.curve, color="black", label="Smoothed")
    panel.plot(histogram.exemplars, histogram.curve[histogram.exemplar_bins], "o", color="C0", label="Exemplars")
    across = panel.get_xaxis_transform()
    panel.vlines(histogram.thresholds, 0, 1, transform=across, colors="0.5", linestyles=":", label="Groups")
    if shown := result.lesions[:_OUTLINED]:
        colours = [lesion.segment.colour for lesion in shown]
        panel.vlines([lesion.threshold for lesion in shown], 0, 1, transform=across, colors=colours, label="Lesions")
    panel.set_yscale("symlog", linthresh=1)
    panel.set(xlabel=pet.unit or "Stored value", ylabel="Voxels", xlim=(edges[0], edges[-1]), ylim=(0, None))
    panel.legend(loc="upper right", ncols=2)


def _sensitivity(panel: Axes, sensitivity: Sensitivity | None) -> None:
    if sensitivity:
        panel.plot(sensitivity.percents, sensitivity.volumes_ml, "o-")
        panel.set(xlabel="Thresholds moved by (%)", ylabel="Total volume (ml)")
        panel.set_ylim(0, 1.1 * max(sensitivity.volumes_ml) or 1)
    else:
        panel.text(0.5, 0.5, "Candidates only:\nno total without a region or a choice", ha="center", va="center")
        panel.set_axis_off()
