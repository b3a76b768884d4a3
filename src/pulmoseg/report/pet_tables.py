"""PET measurements as plain rows, for files, the terminal and Slicer's tables."""

from collections.abc import Sequence

from pulmoseg.image.suv.facts import SUV_UNITS
from pulmoseg.pet.follow_up import FollowUp
from pulmoseg.pet.measure import PetTable, Row
from pulmoseg.report.files import Record, shown


def uptake_headings(unit: str | None) -> tuple[str, ...]:
    """For the maximum, mean, peak and total uptake. Only an SUV is called one, or gives a glycolysis."""
    name = unit or "stored value"
    total = f"TLG ({name} x ml)" if unit in SUV_UNITS else f"Total uptake ({name} x ml)"
    return f"Max ({name})", f"Mean ({name})", f"Peak ({name})", total


def _figures(row: Row, unit: str | None) -> Record:
    uptake = zip(uptake_headings(unit), (row.max, row.mean, row.peak, row.total_uptake), strict=True)
    return {"Volume (ml)": row.volume_ml, **dict(uptake)}


def records(rows: Sequence[Row], unit: str | None) -> list[Record]:
    return [
        {
            "Label": row.label,
            "Name": row.name,
            **_figures(row, unit),
            **{
                f"{name} {axis} (mm)": point and point[k]
                for name, point in (("Centre", row.centre_lps_mm), ("Hottest", row.hottest_lps_mm))
                for k, axis in enumerate("LPS")
            },
        }
        for row in rows
    ]


def lesion_records(table: PetTable) -> list[Record]:
    """The lesions and candidates, then the total if there is one."""
    return records([*table.lesions, *([table.total] if table.total else [])], table.unit)


def visit_records(course: FollowUp) -> list[Record]:
    return [
        {
            f"Time ({course.time_unit})": visit.time,
            "Lesions": visit.lesions,
            **_figures(visit.total, course.unit),
            "Volume change (%)": visit.volume_change_percent,
            "Total uptake change (%)": visit.total_uptake_change_percent,
        }
        for visit in course.visits
    ]


def as_text(rows: Sequence[Record]) -> str:
    lines = [list(rows[0]), *([shown(value) for value in row.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.rjust, line, widths)).rstrip() for line in lines)
