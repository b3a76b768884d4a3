"""The one function behind `pulmoseg batch`."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pulmoseg.batch.case import Case, Outcome, without_ending
from pulmoseg.batch.case_list import read_case_list
from pulmoseg.batch.cluster import on_cluster
from pulmoseg.batch.cohort import PAGE, TABLE, write_cohort
from pulmoseg.batch.jobs import Job
from pulmoseg.batch.search import search_folder
from pulmoseg.batch.store import MARKER, tidy, with_own_names
from pulmoseg.batch.task import Plan, Task
from pulmoseg.errors import PulmoSegError
from pulmoseg.image.atomic import write_error
from pulmoseg.image.write import check_output, check_writable

_Path = str | os.PathLike[str]


def run_batch(
    job: Job,
    inputs: _Path | Sequence[_Path],
    folder: _Path,
    *,
    match: str | None = None,
    ending: str = ".nii.gz",
    report: bool = False,
    dicom_seg: bool = False,
    scheduler: str | None = None,
    on_case: Callable[[Outcome, int, int], None] | None = None,
) -> list[Outcome]:
    """Runs every case of some folders, lists or files that is not finished yet. A bad case does not raise.

    `on_case` is called with each new outcome, the number of cases settled, and the number of all.

    >>> outcomes = run_batch(PetJob(unit="SUVbw"), "cases.csv", "results", report=True)  # doctest: +SKIP
    """
    sources = [Path(path).absolute() for path in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
    folder, job = Path(folder).absolute(), job.portable()
    plan = Plan(job, job.used(), folder / "cases", ending, report, dicom_seg)
    check_output(plan.folder / f"labels{ending}")
    for name in (TABLE, PAGE):
        check_writable(folder / name, inputs=sources)
    cases = [case for source in sources for case in find_cases(source, job.modality, match)]
    tasks = [Task(plan, case, key) for case, key in with_own_names(cases, plan.folder, job.labels)]
    outcomes = {task.case.name: task.finished() or task.outcome("waiting") for task in tasks}
    waiting = [task for task in tasks if outcomes[task.case.name].status == "waiting"]
    if waiting:
        job.check()
    _prepare(plan)

    # The case that a run died on goes last, so that one which exhausts the memory cannot hold up the rest for ever.
    interrupted = {task.case.name for task in tasks if tidy(task.folder)}
    waiting.sort(key=lambda task: task.case.name in interrupted)
    settled = len(tasks) - len(waiting)
    try:
        if waiting:
            write_cohort(list(outcomes.values()), plan)
            for outcome in on_cluster(waiting, scheduler) if scheduler else _here(waiting):
                outcomes[outcome.name], settled = outcome, settled + 1
                if on_case:
                    on_case(outcome, settled, len(tasks))
        for task in waiting:
            tidy(task.folder)  # After a lost worker.
    finally:
        write_cohort(list(outcomes.values()), plan)
    return list(outcomes.values())


def find_cases(source: Path, modality: str, match: str | None = None) -> list[Case]:
    if not source.exists():
        raise PulmoSegError(f"{source} does not exist. Check the path.")
    if source.is_dir():
        cases = search_folder(source, modality, match)
    elif source.suffix.lower() in (".csv", ".tsv", ".txt"):
        cases = read_case_list(source, modality)
    elif source.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise PulmoSegError(f"{source} is a workbook. Save it as 'CSV UTF-8'.")
    else:
        cases = [Case(name=without_ending(source.name), scan=source, shown=source.name)]
    if not cases:
        raise PulmoSegError(f"{source} holds no scans{f' that match {match}' if match else ''}. Check the path.")
    return cases


def _prepare(plan: Plan) -> None:
    marker = plan.folder / MARKER
    try:
        plan.folder.mkdir(parents=True, exist_ok=True)
        if not marker.exists() and any(entry.name[0] != "." for entry in plan.folder.iterdir()):
            raise PulmoSegError(f"{plan.folder} holds files that no batch wrote. Choose another output folder.")
        marker.touch()
    except OSError as error:
        raise write_error(plan.folder, error) from error
    tidy(plan.folder.parent)


def _here(tasks: Sequence[Task]) -> Iterator[Outcome]:
    """Reads the next scan while this one computes, so two are in memory at most."""
    with ThreadPoolExecutor(1) as pool:
        readings = [pool.submit(tasks[0].read)]
        for number, task in enumerate(tasks, 1):
            if number < len(tasks):
                readings.append(pool.submit(tasks[number].read))
            yield task.run(lambda: readings.pop(0).result())
