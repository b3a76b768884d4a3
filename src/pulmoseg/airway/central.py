"""What anatomy settles about the trachea and main bronchi, where a network that sees one tile can err."""

import cc3d
import numpy as np

from pulmoseg.image.volume import Volume, bounding_box

_AIR_HU = -750
_MARGIN_MM = 20
_GLOTTIS_MM = (130, 200)
"""How far above the lower end of the main bronchi the vocal cords can lie."""


def fill_pockets(labels: Volume, hu: np.ndarray) -> None:
    """Air that is open to class 1 and walled in on all other sides is lumen. A dent would look like a narrowing."""
    central = bounding_box(labels.voxels == 1)
    if central is None:
        return
    margins = np.ceil(_MARGIN_MM / labels.geometry.spacing_mm).astype(int)
    box = tuple(slice(max(part.start - m, 0), part.stop + m) for part, m in zip(central, margins, strict=True))
    box = (slice(box[0].start, None), *box[1:])  # the trachea may go on to the top of the scan
    label = labels.voxels[box]
    air = cc3d.connected_components((hu[box] < _AIR_HU) & (label == 0), connectivity=6)
    pocket = np.zeros(air.max() + 1, bool)
    for axis in range(3):
        numbers, inside = np.moveaxis(air, axis, 0), np.moveaxis(label == 1, axis, 0)
        pocket[numbers[1:][inside[:-1]]] = pocket[numbers[:-1][inside[1:]]] = True
    pocket[0] = pocket[air[0]] = pocket[air[:, [0, -1]]] = pocket[air[:, :, [0, -1]]] = False
    label[pocket[air]] = 1


def cut_at_glottis(labels: Volume) -> None:
    """In a scan of the head as well, drop all above the narrowest place where the vocal cords can be."""
    areas = np.array([np.count_nonzero(plane == 1) for plane in labels.voxels])
    low, high = np.argmax(areas > 0) + (np.array(_GLOTTIS_MM) / labels.geometry.spacing_mm[0]).astype(int)
    if areas[high:].any():
        labels.voxels[low + areas[low:high].argmin() :] = 0
        # Recesses of the throat hang down below the cut.
        central = labels.voxels[bounding_box(labels.voxels == 1) or ()]
        central[(central == 1) & (cc3d.largest_k(central > 0, 1, connectivity=6) == 0)] = 0
