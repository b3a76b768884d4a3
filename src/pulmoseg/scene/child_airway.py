"""The child process's airway steps. They return no class whose unpickling would load torch into Slicer."""

from pulmoseg.image.volume import Volume
from pulmoseg.progress import Progress


def simulated_chest() -> Volume:
    from pulmoseg.simulate.chest import simulate_chest

    return simulate_chest().ct


def connect(ct: Volume, mask: Volume, device: str, progress: Progress) -> tuple[Volume, int, int]:
    """What was added, and how many pieces were joined and still stand apart."""
    from pulmoseg.airway.connect import connect_airways

    found = connect_airways(ct, mask, device=device, progress=progress)
    return found.added, found.joined, found.loose
