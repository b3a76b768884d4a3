"""Stores one CT in all 48 axis orders and flips, padded and as floats, and compares the trees.

python benchmarks/orientations.py CT [--around MASK]

With --around, the CT is first cut to a box about the trachea and main bronchi of that airway mask.
"""

import argparse
import sys
import tempfile
from itertools import permutations, product
from pathlib import Path

import numpy as np

from pulmoseg import Geometry, Volume, read_volume, segment_airways
from pulmoseg.airway.tree.classes import classify
from pulmoseg.image.resample import mask_on
from pulmoseg.image.volume import bounding_box
from pulmoseg.image.write import write_volume

MARGIN_MM = 20
LEAST_DICE = 0.97


def central(ct, mask):
    classes = classify(Volume(mask_on(mask, ct.geometry), ct.geometry))
    margins = (MARGIN_MM / ct.geometry.spacing_mm).astype(int)
    box = bounding_box(classes.voxels == 1)
    return ct[tuple(slice(max(part.start - m, 0), part.stop + m) for part, m in zip(box, margins, strict=True))]


def copies(ct):
    for value in (-2000, -3024):
        voxels = np.pad(ct.voxels, ((0, 0), (13, 30), (21, 8)), constant_values=value)
        affine = ct.geometry.affine.copy()
        affine[:3, 3] = ct.geometry.to_lps((0, -13, -21))
        yield f"padded with {value}", Volume(voxels, Geometry(voxels.shape, affine))
    for kind in ("float32", "float64"):
        yield kind, Volume(ct.voxels.astype(kind), ct.geometry)
    for order, signs in product(permutations(range(3)), product((1, -1), repeat=3)):
        voxels = ct.voxels.transpose(order)
        swapped = Volume(voxels, Geometry(voxels.shape, ct.geometry.affine[:, [*order, 3]]))
        yield f"axes {order}, directions {signs}", swapped[tuple(slice(None, None, sign) for sign in signs)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ct")
    parser.add_argument("--around", metavar="MASK")
    args = parser.parse_args()
    ct = read_volume(args.ct).upright()
    if args.around:
        ct = central(ct, read_volume(args.around))
    first = segment_airways(ct).labels.voxels > 0
    print(f"{ct.voxels.shape} voxels, {first.sum() * ct.geometry.voxel_ml:.1f} ml of airway", flush=True)
    scores = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "ct.nii")
        for name, copy in copies(ct):
            write_volume(copy, path)
            labels = segment_airways(path).labels
            if not labels.geometry.matches(copy.geometry):
                sys.exit(f"{name}: the labels are not on the input's grid")
            shared = (mask_on(labels, ct.geometry) & first).sum()
            scores.append(2 * shared / (np.count_nonzero(labels.voxels) + first.sum()))
            print(f"{name}: Dice {scores[-1]:.4f}", flush=True)
    print(f"Lowest Dice of {len(scores)}: {min(scores):.4f}")
    sys.exit(int(min(scores) < LEAST_DICE))


if __name__ == "__main__":
    main()
