from html.parser import HTMLParser

import numpy as np
from batch.cohorts import batch, pet, table

from pulmoseg import (
    AirwayResult,
    PetSettings,
    Volume,
    __version__,
    analyse_tree,
    export_airways,
    export_pet,
    read_volume,
    segment_pet,
)
from pulmoseg.airway.result import SEGMENTS
from pulmoseg.image.write import write_volume
from pulmoseg.simulate.pet import spheres
from pulmoseg.simulate.tubes import simulate_tube


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data.strip())

    def values(self, attribute):
        return [attrs[attribute] for _, attrs in self.tags if attribute in attrs]


def test_an_export_is_a_page_that_needs_no_other_file(tmp_path):
    scan, name = pet(), "<b>Müller & {{ 1 }}</b>"
    result = segment_pet(scan, PetSettings(method="max41"))
    export_pet(scan, result, tmp_path, name=name)
    page = Page(tmp_path / "pet.html")
    assert {f"PET lesions: {name}", f"PulmoSeg {__version__}", "max41", "Lesion 1", "Total"} <= set(page.texts)
    assert [source[:15] for source in page.values("src")] == ["data:image/png;"] and not page.values("href")
    assert (read_volume(tmp_path / "lesions.seg.nrrd").voxels == result.labels.voxels).all()


def test_an_airway_report_keeps_a_corrected_name(tmp_path):
    tube = simulate_tube(6, 1)
    labels = Volume(tube.mask.voxels.astype(np.uint8), tube.mask.geometry)
    result = AirwayResult(labels, SEGMENTS[:1], (), Volume(0 * labels.voxels, labels.geometry))
    export_airways(tube.ct, result, tmp_path, analysis=analyse_tree(labels, tube.ct).renamed(0, "Stump"))
    assert "Stump" in Page(tmp_path / "airways.html").texts and ",Stump," in (tmp_path / "branches.csv").read_text()


def test_the_cohort_page_has_doubtful_cases_first_and_text_stays_text(tmp_path):
    write_volume(pet(), tmp_path / "a b.nii")
    write_volume(spheres(diameters_mm=()).pet, tmp_path / "even.nii")
    (tmp_path / "list.csv").write_text("case,path\n,a b.nii\n,even.nii\n../../z,=1+<i>.nii\n")
    command = ("pet", tmp_path / "list.csv", "--unit", "SUVbw", "-o", out := tmp_path / "out")
    assert batch(*command) == 1 and not (out / "cohort.html").exists()
    assert batch(*command, "--report") == 1
    page = Page(out / "cohort.html")
    assert [text for text in page.texts if text in table(out)] == ["_.._z", "even", "a b"]
    assert page.values("href") == ["cases/even/pet.html", "cases/a%20b/pet.html"] and len(page.values("src")) == 2
    assert "i" not in dict(page.tags) and any("=1+<i>.nii does not exist" in text for text in page.texts)
    assert table(out)["_.._z"]["Scan"] == "'=1+<i>.nii"
