import zipfile

import numpy as np
import pytest
from image.samples import enhanced, item, save, slices

from pulmoseg import Geometry, PulmoSegError, Volume, read_pet, read_volume, segment_pet
from pulmoseg.cli.main import main
from pulmoseg.image.resample import mask_on
from pulmoseg.image.suv.facts import Facts

HALF_LIFE = 6586.2
STORED = Volume(np.full((4, 6, 6), 2000 - 1024), Geometry.axial((4, 6, 6), (4, 4, 4)))


def suv_after(minutes, half_life=HALF_LIFE):
    return 2000 * 70_000 / (3e8 * 0.5 ** (minutes * 60 / half_life))


@pytest.fixture
def series(tmp_path):
    """2000 Bq/ml in 70 kg, an hour after 300 MBq. A list gives each slice its own value."""

    def make(tracer=None, private=(), **changes):
        dose = {
            "RadionuclideTotalDose": 3e8,
            "RadionuclideHalfLife": HALF_LIFE,
            "RadiopharmaceuticalStartTime": "100000",
        }
        tags = {
            "Modality": "PT",
            "RescaleIntercept": 0,
            "Units": "BQML",
            "CorrectedImage": "ATTN\\DECY",
            "DecayCorrection": "START",
            "PatientWeight": 70,
            "PatientSize": 1.75,
            "PatientSex": "F",
            "SeriesTime": "110000",
            "AcquisitionDate": "20240301",
            "AcquisitionTime": ["110000", "110000", "110300", "110300"],
            "RadiopharmaceuticalInformationSequence": (item(**dose | (tracer or {})),),
        } | changes
        datasets = slices(STORED)
        for k, dataset in enumerate(datasets):
            dataset.update({name: value[k] if isinstance(value, list) else value for name, value in tags.items()})
            for element in private:
                dataset.add_new(*element)
        return save(datasets, tmp_path / "series")

    return make


def value(scan):
    assert scan.volume.unit.startswith(("SUV", "%")), scan.notes
    return pytest.approx(scan.volume.voxels.mean(), rel=1e-3)


def test_the_reference_objects_give_their_values(shared_data, tmp_path):
    zipfile.ZipFile(shared_data / "pet/suv-reference-objects.zip").extractall(tmp_path)
    folders = sorted(tmp_path.glob("DRO/DRO_?_?"))
    assert len(folders) == 17
    for folder in folders:
        pet = read_pet(folder / "PT").volume
        values = pet.voxels[mask_on(read_volume(folder / "mask/DRO_mask.nii.gz"), pet.geometry)]
        # This one stores 0.05, 0.26 and 1.05, which are not as 1 to 5 to 20.
        expected = np.array([0.05, 0.26, 1.05]) * 70_000 / 18_481 if folder.name == "DRO_2_3" else [0.2, 1, 4]
        assert pet.unit == "SUVbw"
        assert [values.min(), np.median(values), values.max()] == pytest.approx(expected, abs=0.004), folder.name


FRAMES = {"ActualFrameDuration": 180_000, "FrameReferenceTime": [89_860, 89_860, 269_860, 269_860]}
GE_FRAMES = {"ActualFrameDuration": 180_000, "FrameReferenceTime": [0, 0, 180_000, 180_000]}
AN_HOUR = {
    "plain": {},
    "series time before the injection": {"SeriesTime": "080600"},
    "series time after the scan": {"SeriesTime": "150000"},
    "series time contradicted by the frames": {"SeriesTime": "102000", **FRAMES},
    "GE's frame times": {"SeriesTime": "102000", **GE_FRAMES},
    "first beds cut off": {"SeriesTime": "", "AcquisitionTime": "110300", **FRAMES, "FrameReferenceTime": 269_860},
    "GE's time on an unshifted date": {"SeriesTime": "101000", "private": [(0x0009100D, "DT", "19990707110000.00")]},
    "GE's time as bytes": {"SeriesTime": "101000", "private": [(0x0009100D, "UN", b"19990707110000.00 ")]},
    "injection on an unshifted date": {"tracer": {"RadiopharmaceuticalStartDateTime": "19990707100000"}},
    "beds on both sides of midnight": {
        "tracer": {"RadiopharmaceuticalStartTime": "225800"},
        "SeriesTime": "",
        "AcquisitionTime": ["000100", "000100", "235800", "235800"],
    },
    "grams and MBq": {"PatientWeight": 70_000, "tracer": {"RadionuclideTotalDose": 300}},
    "only the nuclide's name": {
        "tracer": {"RadionuclideHalfLife": None, "RadionuclideCodeSequence": [item(CodeMeaning="^18^Fluorine")]}
    },
    "calibrated counts": {"Units": "CNTS", "CorrectedImage": "ATTN\\DCAL", "ActualFrameDuration": 15_625},
    "counts a second": {"Units": "CPS", "DoseCalibrationFactor": 0.064},
}


@pytest.mark.parametrize("changes", AN_HOUR.values(), ids=AN_HOUR)
def test_untidy_headers_give_the_same_suv(series, changes):
    assert value(read_pet(series(**changes))) == suv_after(60)


def test_a_long_lived_tracer_needs_its_date(series):
    zirconium = {"RadionuclideHalfLife": 282_276}
    assert read_pet(series(zirconium)).missing == ("uptake_min",)
    dated = series(zirconium | {"RadiopharmaceuticalStartDateTime": "20240227100000"})
    assert value(read_pet(dated)) == suv_after(3 * 1440 + 60, 282_276)


def test_what_is_missing_is_named_and_can_be_typed_in(series):
    folder = series({"RadiopharmaceuticalStartTime": None}, PatientWeight=None)
    scan = read_pet(folder)
    assert (scan.volume.unit, scan.missing) == ("Bq/ml", ("weight_kg", "uptake_min"))
    assert "not SUVbw" in segment_pet(folder).notes[0]
    assert value(read_pet(folder, facts=Facts(weight_kg=70, uptake_min=45))) == suv_after(45)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"CorrectedImage": "DECY"}, "attenuation"),
        ({"Units": "CNTS"}, "calibration factor"),
        ({"Units": "PROPCNTS"}, "unit"),
        ({"RescaleSlope": 1e6}, "more than twice"),
        ({"tracer": {"RadiopharmaceuticalStartTime": "130000"}}, "injection"),
    ],
)
def test_what_cannot_be_suv_is_not_called_so(series, changes, cause):
    scan = read_pet(series(**changes))
    assert "SUV" not in str(scan.volume.unit) and cause in scan.notes[0]


def multi_frame(folder, code="Bq/ml", slope=0.5, **changes):
    """The fixture's patient as an enhanced PET. Its last two frames are stored at half the scale."""
    datasets = slices(STORED, Modality="PT", RescaleIntercept=0, PatientWeight=70, SeriesTime="104000")
    for dataset in datasets[2:]:
        dataset.PixelData = (dataset.pixel_array * 2).tobytes()
    whole = enhanced(datasets)
    for k, frame in enumerate(whole.PerFrameFunctionalGroupsSequence):
        unit = [item(LongCodeValue=code) if len(code) > 16 else item(CodeValue=code)]
        frame.RealWorldValueMappingSequence = [
            item(
                MeasurementUnitsCodeSequence=unit, RealWorldValueSlope=slope / (1 + k // 2), RealWorldValueIntercept=0.0
            )
        ]
        start = f"20240301113{k}00"
        frame.FrameContentSequence = [item(FrameAcquisitionDateTime=start, FrameAcquisitionDuration=60_000.0)]
    tracer = item(
        RadionuclideTotalDose=300, RadionuclideHalfLife=HALF_LIFE, RadiopharmaceuticalStartDateTime="20240301100000"
    )
    whole.RadiopharmaceuticalInformationSequence = [tracer]
    whole.update({"DecayCorrected": "YES", "DecayCorrectionDateTime": "20240301110000"} | changes)
    return save([whole], folder)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, suv_after(60) / 2),
        ({"DecayCorrectionDateTime": "20240301100000"}, suv_after(0) / 2),
        ({"DecayCorrectionDateTime": "20240301120000"}, suv_after(120) / 2),
        ({"DecayCorrected": "NO"}, [suv_after(90.5 + k) / 2 for k in range(4)]),
        ({"code": "g/ml{SUVbw}", "slope": 0.001}, 2),
        ({"code": "{SUVbw}g/ml", "slope": 0.001}, 2),
    ],
)
def test_a_multi_frame_pet_gives_its_suv(tmp_path, changes, expected):
    pet = read_pet(multi_frame(tmp_path, **changes)).volume
    assert pet.unit == "SUVbw" and pet.voxels[:, 0, 0] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"DecayCorrectionDateTime": "20240301"}, "injection"),
        ({"AttenuationCorrected": "NO"}, "attenuation"),
        ({"code": "{counts}"}, "calibration factor"),
        ({"code": "ml/min/g"}, "unit"),
        ({"code": "g/ml{SUVlbm(Janma)}"}, "height"),
    ],
)
def test_a_multi_frame_pet_that_does_not_tell_its_suv_is_not_given_one(tmp_path, changes, cause):
    scan = read_pet(multi_frame(tmp_path, **changes))
    assert scan.volume.unit != "SUVbw" and cause in scan.notes[0]


def test_suv_is_never_applied_twice(series):
    facts = Facts(weight_kg=70, dose_mbq=300)
    once = read_pet(series()).volume
    assert np.array_equal(read_pet(once, to="SUVbw", facts=facts).volume.voxels, once.voxels)
    assert value(read_pet(series(Units="GML"), facts=facts)) == 2000
    assert value(read_pet(series(Units="GML"), facts=Facts(weight_kg=77))) == 2200
    with pytest.raises(PulmoSegError, match="says that it is in SUVbw"):
        read_pet(once, unit="Bq/ml")


def test_lean_body_suv_and_share_of_the_dose(series):
    lean_kg = 9270 * 70 / (8780 + 244 * 70 / 1.75**2)
    assert value(read_pet(series(), to="SUVlbm")) == suv_after(60) * lean_kg / 70
    assert value(read_pet(series(PatientWeight=None), to="%ID/g")) == suv_after(60) / 700


def test_an_image_file_has_no_unit_until_it_is_stated():
    image = Volume(np.full((4, 6, 6), 2.0), STORED.geometry)
    facts = Facts(weight_kg=70, dose_mbq=300, uptake_min=60, half_life_s=HALF_LIFE)
    assert read_pet(image, facts=facts).volume.unit is None
    assert value(read_pet(image, unit="kBq/ml", facts=facts)) == suv_after(60)


def test_the_command_writes_suv_or_names_the_option_that_it_needs(series, tmp_path, capsys):
    command = ["suv", str(series(PatientWeight=None)), "-o", str(tmp_path / "suv.nii.gz")]
    assert main(command) == 1 and "--weight-kg" in capsys.readouterr().err
    assert not (tmp_path / "suv.nii.gz").exists()
    assert main([*command, "--weight-kg", "70"]) == 0
    assert read_volume(tmp_path / "suv.nii.gz").voxels.mean() == pytest.approx(suv_after(60), rel=1e-4)
