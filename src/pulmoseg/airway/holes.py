"""Closes the cavities of a mask."""

import cc3d
import numpy as np


def filled(mask: np.ndarray) -> np.ndarray:
    """As `binary_fill_holes`, in one pass instead of one for each voxel of depth."""
    return (cc3d.connected_components(~np.pad(mask, 1), connectivity=6) != 1)[1:-1, 1:-1, 1:-1]
