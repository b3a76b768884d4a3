"""What the speed benchmarks share: two clocks, and the rows of one Markdown table. Linux only."""

import os
import shlex
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

HEADER = "| What | Interface | Seconds | Range | CPU s | Peak GB |\n|---|---|---|---|---|---|"
PULMOSEG = [sys.executable, "-m", "pulmoseg"]


def row(what: str, interface: str, walls: list[float], cpus: list[float], gigabytes: float | None = None) -> float:
    """Prints the medians, and returns the wall time's."""
    wall, memory = statistics.median(walls), "" if gigabytes is None else f"{gigabytes:.2f}"
    spread = f"{min(walls):.3g} to {max(walls):.3g}" if len(walls) > 1 else "one run"
    print(f"| {what} | {interface} | {wall:.3g} | {spread} | {statistics.median(cpus):.3g} | {memory} |", flush=True)
    return wall


def time_call(what: str, interface: str, work: Callable[[], object], runs: int = 3) -> float:
    """Its CPU time is this process's alone."""
    walls, cpus = [], []
    for _ in range(runs):
        wall, cpu = time.perf_counter(), time.process_time()
        work()
        walls.append(time.perf_counter() - wall)
        cpus.append(time.process_time() - cpu)
    return row(what, interface, walls, cpus)


def time_command(what: str, interface: str, command: list[str | Path], runs: int = 3) -> float:
    """A whole process. Its peak memory starts from the caller's, so call this from a small one."""
    walls, usages = [], []
    for _ in range(runs):
        began = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        walls.append(time.perf_counter() - began)
        usages.append(usage)
        if status:
            raise SystemExit(f"{shlex.join(map(str, command))} failed")
    cpus = [usage.ru_utime + usage.ru_stime for usage in usages]
    return row(what, interface, walls, cpus, max(usage.ru_maxrss for usage in usages) * 1024 / 1e9)
