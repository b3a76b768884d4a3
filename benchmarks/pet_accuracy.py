"""Compare the PET methods on a scorer's cases, as a Markdown table: python benchmarks/pet_accuracy.py score_pet.py"""

import argparse
import runpy
from collections import defaultdict
from pathlib import Path

import numpy as np

from pulmoseg import Geometry, PetSettings, Volume, segment_pet
from pulmoseg.pet.settings import AFFINITIES, COMPARATORS
from pulmoseg.simulate.pet import spheres

METHODS = {
    "default": PetSettings(),
    "default, `--no-fill`": PetSettings(fill_cores=False),
    "default, `2d`": PetSettings(mode="2d"),
    **{f"default, `{name}`": PetSettings(affinity=name) for name in AFFINITIES[1:]},
    "`paper`": PetSettings(method="paper"),
    **{f"`paper`, `{name}`": PetSettings(method="paper", affinity=name) for name in AFFINITIES[1:]},
    **{f"`{name}`": PetSettings(method=name) for name in COMPARATORS},
}


def compare(scorer_path: Path, seeds: list[int], names: list[str]) -> None:
    scorer, cases = runpy.run_path(str(scorer_path)), []
    for rng in map(np.random.default_rng, seeds):
        cases += [*scorer["phantoms"](rng), *scorer["lungs"](rng)]
    cases += scorer["real"](scorer_path.resolve().parents[1] / "data/pet")
    sets = list(dict.fromkeys(case.set for case in cases))
    print("| Method | " + " | ".join(sets) + " |\n" + "|---" * (len(sets) + 1) + "|")
    for name in names:
        figures = defaultdict(list)
        for case in cases:
            grid = Geometry.axial(case.pet.shape, case.spacing)
            pet = Volume(case.pet.astype(np.float32), grid, "SUVbw")
            found = segment_pet(pet, METHODS[name], region=Volume(case.roi, grid)).labels.voxels > 0
            figures[case.set].append(scorer["figure"](case, found))
        print(f"| {name} | " + " | ".join(f"{np.mean(figures[key]):.3f}" for key in sets) + " |", flush=True)


def repeatability() -> None:
    print("\n| Contrast | Mean volume over true | Standard deviation | Range |\n|---|---|---|---|")
    for contrast in (4, 6, 8, 30, 100):
        draws = (spheres(seed, (22,), contrast, voxel_mm=2, fwhm_mm=6, noise=0.12) for seed in range(20))
        ml = np.array([np.count_nonzero(segment_pet(draw.pet).labels.voxels) * 0.008 for draw in draws])
        true, mean = np.pi * 2.2**3 / 6, ml.mean()
        print(f"| {contrast}:1 | {mean / true:.2f} | {ml.std(ddof=1) / mean:.1%} | {np.ptp(ml) / mean:.1%} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scorer", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--default-only", action="store_true")
    args = parser.parse_args()
    compare(args.scorer, args.seeds, list(METHODS)[: 1 if args.default_only else None])
    repeatability()
