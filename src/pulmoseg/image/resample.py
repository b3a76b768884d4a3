"""Masks that come on another grid."""

from itertools import product

import numpy as np

from pulmoseg.image.volume import Geometry, Volume, bounding_box


def mask_on(mask: Volume, geometry: Geometry) -> np.ndarray:
    """Whether each voxel centre of `geometry` lies in a non-zero voxel of `mask`."""
    mask = mask.oriented_like(geometry)
    inside = mask.voxels != 0
    if mask.geometry.matches(geometry):
        return np.ascontiguousarray(inside)
    result, used = np.zeros(geometry.shape, bool), bounding_box(inside)
    if used is None:
        return result

    # Regions are small beside the scan, so only the box around the mask is resampled.
    corners = geometry.to_index(mask.geometry.to_lps(list(product(*((u.start - 1, u.stop) for u in used)))))
    starts, stops = np.clip(np.ceil([corners.min(axis=0), corners.max(axis=0)]), 0, geometry.shape).astype(int)
    box = tuple(map(slice, starts, stops))
    if result[box].size:
        from scipy import ndimage

        to_mask = np.linalg.inv(mask.geometry.affine) @ geometry.sliced(box).affine
        to_mask[:3, 3] += 1e-4  # Centres on a voxel's face all fall to one side, whatever the rounding.
        # "grid-constant" keeps the outer half of the edge voxels.
        result[box] = ndimage.affine_transform(
            inside, to_mask[:3], output_shape=result[box].shape, order=0, mode="grid-constant"
        )
    return result
