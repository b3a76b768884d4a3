"""What a PET's values are, and the factors that turn them into another unit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from pulmoseg.errors import PulmoSegError
from pulmoseg.image.suv.decay import seconds_of_decay
from pulmoseg.image.suv.facts import BECQUERELS, TARGET_UNITS, Facts, MissingFacts, body_size, needs
from pulmoseg.image.suv.tags import item, number, private, text
from pulmoseg.image.volume import Volume

if TYPE_CHECKING:
    from pydicom import Dataset

_SUV_TYPES = {
    "": "SUVbw",
    "BW": "SUVbw",
    "LBM": "SUVlbm-james",
    "LBMJAMES128": "SUVlbm-james128",
    "LBMJANMA": "SUVlbm",
    "IBW": "SUVibw",
    "BSA": "SUVbsa",
}
_COUNTS = {"CNTS": "counts", "CPS": "counts/s"}
UNCORRECTED = "uncorrected values"
# By mass number, which tells the usual positron emitters apart.
_HALF_LIVES_S = {11: 1221.8, 13: 597.9, 15: 122.2, 18: 6586.2, 64: 45724, 68: 4062.6, 82: 75.5, 89: 282276, 124: 360806}


@dataclass(frozen=True, eq=False)
class Calibration:
    unit: str | None
    """Of the values once they are multiplied by `scale`."""
    scale: np.ndarray | float = 1.0
    """One in all, or one a slice."""
    headers: Sequence["Dataset"] = ()
    """One a slice, if the image is DICOM."""

    @classmethod
    def of_dicom(cls, headers: Sequence["Dataset"], voxel_ml: float) -> "Calibration":
        header = headers[0]
        units, corrections = text(header, "Units").upper(), text(header, "CorrectedImage")
        if (corrections and "ATTN" not in corrections) or text(header, "AttenuationCorrected") == "NO":
            return cls(UNCORRECTED, 1, headers)
        if units in ("GML", "CM2ML"):
            return cls(_SUV_TYPES.get("BSA" if units == "CM2ML" else text(header, "SUVType").upper()), 1, headers)
        if units not in _COUNTS:
            return cls("Bq/ml" if units == "BQML" else None, 1, headers)
        if units == "CNTS":
            for tag, unit in ((0x70531000, "SUVbw"), (0x70531009, "Bq/ml")):
                if (factors := _positive([private(h, tag, "PHILIPS") for h in headers])) is not None:
                    return cls(unit, factors, headers)
        durations = _positive([text(h, "ActualFrameDuration") if units == "CNTS" else "1000" for h in headers])
        factors = _positive(["1" if "DCAL" in corrections else text(h, "DoseCalibrationFactor") for h in headers])
        if durations is None or factors is None or not corrections:
            return cls(_COUNTS[units], 1, headers)
        return cls("Bq/ml", factors / (durations / 1000) / voxel_ml, headers)

    @property
    def facts(self) -> Facts:
        """The scan's own."""
        if not self.headers:
            return Facts()
        header = self.headers[0]
        tracer = item(header, "RadiopharmaceuticalInformationSequence")
        weight, height = (number(text(header, keyword)) or 0 for keyword in ("PatientWeight", "PatientSize"))
        dose = number(text(tracer, "RadionuclideTotalDose")) or 0
        nuclide = text(item(tracer, "RadionuclideCodeSequence"), "CodeMeaning")
        mass_number = None if "germanium" in nuclide.lower() else re.search(r"\d+", nuclide)
        known_half_life = _HALF_LIVES_S.get(int(mass_number[0])) if mass_number else None
        # These are typed in at the scanner, in whichever unit came to mind.
        return Facts.plausible(
            sex=text(header, "PatientSex").upper(),
            weight_kg=weight / 1000 if weight > 1000 else weight,
            height_cm=height if height > 3 else height * 100,
            dose_mbq=dose / 1e6 if dose > 1e4 else dose,
            half_life_s=number(text(tracer, "RadionuclideHalfLife")) or known_half_life,
        )

    def converted(self, stored: Volume, to: str, typed: Facts) -> Volume:
        """`stored` in one of `TARGET_UNITS`, or an error that says why it cannot be."""
        facts, unit = typed.over(self.facts), str(self.unit)
        if unit in BECQUERELS:
            share = self.scale * BECQUERELS[unit] / self._doses_bq(facts, typed, also=needs(to))
            if (stored.voxels.sum((1, 2), dtype=float) * share).sum() * stored.geometry.voxel_ml > 2:
                raise PulmoSegError(
                    "The image holds more than twice the injected activity, so the dose, its time or the image's unit "
                    "is wrong. Type in the right one."
                )
            return scaled(stored, share * body_size(to, facts), to)
        if unit == UNCORRECTED:
            raise PulmoSegError("The PET is not corrected for attenuation. Choose the corrected series.")
        if unit in _COUNTS.values():
            raise PulmoSegError(f"The PET is in {unit}, without a calibration factor. Export it in Bq/ml.")
        if unit not in TARGET_UNITS:
            raise PulmoSegError("The image does not give a unit from which an SUV follows. State its unit.")
        # The scanner used its own facts, so typed ones correct them.
        own = self.facts.over(typed)
        scale = self.scale * (own.dose_mbq / facts.dose_mbq if own.dose_mbq and facts.dose_mbq else 1)
        if unit != to or any(getattr(own, name) != getattr(facts, name) for name in needs(to)):
            facts.need(*dict.fromkeys(needs(unit) + needs(to)))
            scale = scale * body_size(to, facts) / body_size(unit, own)
        return scaled(stored, scale, to)

    def unconverted(self, stored: Volume) -> Volume:
        return scaled(stored, self.scale, self.unit)

    def _doses_bq(self, facts: Facts, typed: Facts, also: tuple[str, ...]) -> np.ndarray:
        """What was left of the dose for each slice. All that is missing is named at once."""
        at_injection = text(self.headers[0], "DecayCorrection").upper() == "ADMIN" if self.headers else False
        if at_injection or (typed.uptake_min == 0 and not self.headers):
            return np.array([1e6 * facts.need("dose_mbq", *also)[0]])
        missing = [name for name in (*also, "dose_mbq", "half_life_s") if getattr(facts, name) is None]
        half_life = facts.half_life_s or _HALF_LIVES_S[18]  # Only to learn whether the times are missing too.
        try:
            if self.headers:
                seconds = seconds_of_decay(self.headers, half_life, typed.uptake_min)
            else:
                seconds = np.array([60 * typed.need("uptake_min")[0]])
        except MissingFacts as error:
            missing += error.names
        if missing:
            raise MissingFacts(*missing)
        if seconds.max() > 20 * half_life:
            raise PulmoSegError(
                "Next to nothing of the dose would be left by the scan. Check the time and the half-life."
            )
        return 1e6 * facts.need("dose_mbq")[0] * 0.5 ** (seconds / half_life)


def _positive(values: Sequence[str]) -> np.ndarray | None:
    numbers = np.array([number(value) or 0 for value in values])
    return numbers if numbers.min() > 0 else None


def scaled(volume: Volume, factors: ArrayLike, unit: str | None) -> Volume:
    """By one factor in all, or one a slice."""
    each = np.asarray(factors, np.float32).reshape(-1, 1, 1)
    voxels = volume.voxels if (each == 1).all() else np.multiply(volume.voxels, each, dtype=np.float32)
    return replace(volume, voxels=voxels, unit=unit)
