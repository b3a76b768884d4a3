"""Reading scans and writing label maps. Usage: python benchmarks/speed_files.py CT LABELS"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
from timing import time_call

from pulmoseg import Geometry, Volume, read_volume
from pulmoseg.image.dicom.series import choose_series
from pulmoseg.image.write import write_volume

LONG_SLICES = 1000


def save_uncompressed(dicom: Path, ct: Volume, folder: Path) -> Path:
    folder.mkdir()
    for frame, plane in zip(choose_series(dicom, "CT").frames, ct.voxels, strict=True):
        dataset = pydicom.dcmread(frame.file)
        dataset.set_pixel_data(plane - int(frame.intercept), "MONOCHROME2", 16)
        dataset.save_as(folder / frame.file.name)
    return folder


def lengthened(volume: Volume) -> Volume:
    voxels = volume.voxels[np.arange(LONG_SLICES) % len(volume.voxels)]
    return Volume(voxels, Geometry(voxels.shape, volume.geometry.affine))


def main(dicom: Path, labels: Volume, folder: Path) -> None:
    def read(what: str, path: Path) -> None:
        time_call(f"Read {what}", "Python", lambda: read_volume(path, modality="CT"))

    ct = read_volume(dicom, modality="CT")
    read("the DICOM folder", dicom)
    time_call(
        "Read the DICOM folder",
        "SimpleITK's series reader",
        lambda: sitk.GetArrayFromImage(sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(dicom)))),
        runs=1,
    )
    read("it as uncompressed DICOM", save_uncompressed(dicom, ct, folder / "plain"))
    for ending in (".nii.gz", ".nrrd"):
        write_volume(ct, folder / f"ct{ending}")
        read(f"it as {ending}", folder / f"ct{ending}")
    write_volume(lengthened(ct), folder / "long.nii")
    read(f"{LONG_SLICES} slices as .nii", folder / "long.nii")

    time_call("Write the label map as .nii.gz", "Python", lambda: write_volume(labels, folder / "labels.nii.gz"))
    long = lengthened(labels)
    time_call(f"Write {LONG_SLICES} slices as .seg.nrrd", "Python", lambda: write_volume(long, folder / "a.seg.nrrd"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), read_volume(sys.argv[2]), Path(scratch))
