"""Airway segmentation and connection. Usage: python benchmarks/speed_airway.py CT LABELS"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from timing import PULMOSEG, time_call, time_command

SLICES = 1000


def write_long_scans(ct_path: str, labels_path: str, folder: Path) -> None:
    """The same lungs in 1,000 slices, once with more body below and once cut thinner; and a mask with gaps."""
    import numpy as np
    from airway_gaps import with_gaps

    from pulmoseg import Geometry, Volume, analyse_tree, read_volume
    from pulmoseg.image.cubic import sample_grid
    from pulmoseg.image.write import write_volume

    ct, labels = read_volume(ct_path).upright(), read_volume(labels_path)
    count, plane = len(ct.voxels), ct.voxels.shape[1:]
    belly = np.pad(ct.voxels[: count // 20], ((SLICES - count, 0), (0, 0), (0, 0)), "symmetric")[: SLICES - count]
    write_volume(
        Volume(np.vstack([belly, ct.voxels]), Geometry((SLICES, *plane), ct.geometry.affine)), folder / "long.nii.gz"
    )
    step = np.array([(count - 1) / (SLICES - 1), 1, 1])
    thin = sample_grid(ct.voxels, np.zeros(3), step, (SLICES, *plane), -1024).round_().short().numpy()
    write_volume(Volume(thin, Geometry(thin.shape, ct.geometry.affine * [*step, 1])), folder / "thin.nii.gz")
    write_volume(with_gaps(labels, analyse_tree(labels).tree, np.random.default_rng(0))[0], folder / "gaps.nii.gz")


def commands(ct: str, labels: str, folder: Path) -> None:
    def once(what: str, *arguments: str | Path, output: str = "out.nii.gz") -> None:
        time_command(what, "command", [*PULMOSEG, *arguments, "-o", folder / output, "-q"], runs=1)

    with ProcessPoolExecutor(1) as pool:  # A child's peak memory starts from its parent's.
        pool.submit(write_long_scans, ct, labels, folder).result()
    once("Airways, with a report", "airway", ct, "--report", folder / "report")
    once("Airways, `--fine`", "airway", ct, "--fine")
    once(f"Airways, the same lungs in a body of {SLICES} slices, .nii.gz", "airway", folder / "long.nii.gz")
    once(f"Airways, the same chest cut into {SLICES} slices, .nii.gz", "airway", folder / "thin.nii.gz")
    once("Connect a mask with 25 gaps", "connect", ct, folder / "gaps.nii.gz")
    once("Demo", "demo", output="demo")


def calls(ct_path: str, folder: Path) -> None:
    from pulmoseg import connect_airways, read_volume, segment_airways

    ct, gaps = read_volume(ct_path), read_volume(folder / "gaps.nii.gz")
    time_call("Airways, array to labels", "Python", lambda: segment_airways(ct), runs=2)
    time_call("Connect a mask with 25 gaps", "Python", lambda: connect_airways(ct, gaps), runs=2)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        commands(*sys.argv[1:], Path(scratch))
        calls(sys.argv[1], Path(scratch))
