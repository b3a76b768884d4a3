"""What a DICOM file's header says about each 2-D image in it."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset, dcmread
from pydicom.filereader import read_dataset
from pydicom.uid import UID, DeflatedExplicitVRLittleEndian, ExplicitVRLittleEndian, ImplicitVRLittleEndian

from pulmoseg.errors import PulmoSegError
from pulmoseg.image.checks import check_size, damaged

# pydicom's remarks on untidy headers come once a file and quote values, which may identify the patient.
warnings.filterwarnings("ignore", module="pydicom")
logging.getLogger("pydicom").setLevel(logging.ERROR)

_NOT_SCANS = {"SEG", "RTDOSE", "RTIMAGE"}


@dataclass(frozen=True, eq=False)
class Frame:
    file: Path
    header: Dataset
    """The whole file's, without the pixels."""
    pixel_offset: int
    """Where in the file the pixel data element starts."""
    index: int
    """Within the file, from 0."""
    position_lps_mm: np.ndarray
    """Of the first pixel."""
    steps_lps_mm: np.ndarray
    """2 x 3: to the next row, and to the next column."""
    slope: float
    intercept: float

    @property
    def shape(self) -> tuple[int, int]:
        return self.header.Rows, self.header.Columns

    @cached_property
    def syntax(self) -> UID:
        return self.header.file_meta.get("TransferSyntaxUID") or (
            ImplicitVRLittleEndian if self.header.original_encoding[0] else ExplicitVRLittleEndian
        )

    @cached_property
    def dtype(self) -> np.dtype:
        with blaming(self.file):
            kind = {0: "u", 1: "i", None: "f"}[self.header.get("PixelRepresentation")]
            return np.dtype(f"{kind}{self.header.BitsAllocated // 8}")

    def pixel_data(self) -> bytes:
        """The whole file's, as it is stored."""
        if self.syntax.is_deflated:
            return dcmread(self.file).PixelData
        with self.file.open("rb") as file:
            file.seek(self.pixel_offset)
            (element,) = read_dataset(file, self.syntax.is_implicit_VR, self.syntax.is_little_endian, 1).values()
        return element.value or b""

    def stored_bits(self, pixels: np.ndarray) -> np.ndarray:
        """The bits beyond BitsStored may hold an overlay, or lack the sign."""
        spare = self.header.BitsAllocated - (self.header.get("BitsStored") or self.header.BitsAllocated)
        return pixels << spare >> spare if spare else pixels


def read_frames(path: Path) -> list[Frame]:
    """Empty for a file that is no part of a scan, such as a report or a screenshot.

    A damaged file raises whatever pydicom or its missing values lead to.
    """
    with path.open("rb") as file:
        header = dcmread(file, stop_before_pixels=True, force=True)
        offset = file.tell()
        at_end = not file.read(1) and header.file_meta.get("TransferSyntaxUID") != DeflatedExplicitVRLittleEndian
    if at_end:
        kind = UID(header.file_meta.get("MediaStorageSOPClassUID") or header.SOPClassUID)
        if "Image Storage" in kind.name or len(header) == 0:
            raise EOFError("no pixel data")
        return []
    is_grey = str(header.get("PhotometricInterpretation")).startswith("MONOCHROME")
    if not is_grey or header.get("Modality") in _NOT_SCANS:
        return []

    groups = header.get("PerFrameFunctionalGroupsSequence")
    count = frame_count(header)
    check_size((header.Columns, header.Rows, count), path)
    frames = []
    for index in range(count):
        places = [groups[index], *header.get("SharedFunctionalGroupsSequence", [])] if groups else []
        position = _value(header, places, "PlanePositionSequence", "ImagePositionPatient")
        cosines = _value(header, places, "PlaneOrientationSequence", "ImageOrientationPatient")
        spacing = _value(header, places, "PixelMeasuresSequence", "PixelSpacing")
        if not (position and cosines and spacing):
            return []
        axes = np.array(cosines, float).reshape(2, 3)[::-1]
        position = np.array(position, float).reshape(3)
        if index and not groups:  # Older multi-frame files place only their first frame.
            position += index * float(header.get("SpacingBetweenSlices") or 0) * np.cross(axes[1], axes[0])
        steps = axes * np.array(spacing, float).reshape(2, 1)
        if not np.isfinite([position, *steps]).all() or np.linalg.matrix_rank(steps) < 2:
            return []
        slope, intercept = (
            _value(header, places, "PixelValueTransformationSequence", keyword)
            for keyword in ("RescaleSlope", "RescaleIntercept")
        )
        slope = 1 if slope is None else slope
        frames.append(Frame(path, header, offset, index, position, steps, float(slope), float(intercept or 0)))
    return frames


def frame_count(header: Dataset) -> int:
    return int(header.get("NumberOfFrames") or 1)


@contextmanager
def blaming(file: Path) -> Iterator[None]:
    try:
        yield
    except (MemoryError, PulmoSegError):
        raise
    except Exception as error:  # Neither pydicom nor GDCM has one error for a damaged file.
        raise damaged(file) from error


def _value(header: Dataset, groups: list[Dataset], sequence: str, keyword: str) -> Any:
    """From the frame's functional groups, or else from the top of the header."""
    for group in groups:
        for item in group.get(sequence) or ():
            if keyword in item:
                return item.get(keyword)
    return header.get(keyword)
