"""What becomes of airways that do not join the tree: a label, a note, or nothing."""

from pulmoseg.airway.assemble import LARGE_SUBTREE_MM, Subtree
from pulmoseg.airway.tree.branches import Tree

_SEGMENT_SHARE = 0.04
"""About a small lung segment's share of the tree. Mucus closes lesser branches even in healthy people."""


def blocked(tree: Tree, subtrees: list[Subtree]) -> list[Subtree]:
    """Those that get a label of their own."""
    least_mm = max(_SEGMENT_SHARE * tree.length_mm, LARGE_SUBTREE_MM)
    return [subtree for subtree in subtrees if subtree.length_mm >= least_mm]


def _place(subtree: Subtree) -> str:
    return "LPS {:.0f}, {:.0f}, {:.0f} mm".format(*subtree.inlet_lps_mm)


def notes_on(subtrees: list[Subtree], labelled: list[Subtree]) -> list[str]:
    """One for each large subtree, and one for all the small ones."""
    notes = [
        f"{subtree.length_mm / 10:.0f} cm of airways do not join the tree. "
        f"{'They have a label of their own' if subtree in labelled else 'They are left out'}; "
        f"look for a blockage or a narrowing near {_place(subtree)}."
        for subtree in subtrees
        if subtree.length_mm >= LARGE_SUBTREE_MM
    ]
    if small := [subtree for subtree in subtrees if subtree.length_mm < LARGE_SUBTREE_MM]:
        notes.append(
            "Small airways that do not join the tree are left out. Mucus or a lumen too narrow to show can cause that, "
            f"near {'; '.join(map(_place, small))}."
        )
    return notes
