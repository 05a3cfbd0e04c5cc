"""What every benchmark's report is made of."""

import os
import platform
import re
import statistics
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tests.support import stock


def machine() -> dict[str, Any]:
    model = re.search(r"^model name\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    java = subprocess.run(
        [stock.java_home() / "bin" / "java", "--version"], capture_output=True, text=True, check=True
    )
    return {
        "cpu": model[1] if model else platform.machine(),
        "cpu_count": os.cpu_count(),
        "memory_bytes": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        "kernel": platform.release(),
        "java": java.stdout.splitlines()[0],
        "load_average_at_start": os.getloadavg()[0],
    }


def spread(values: Iterable[float]) -> dict[str, float]:
    ordered = sorted(values)
    return {"median": statistics.median(ordered), "min": ordered[0], "max": ordered[-1]}


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def cell(figures: Mapping[str, float]) -> str:
    """Shows a spread."""
    return f"{number(figures['median'])} [{number(figures['min'])}-{number(figures['max'])}]"


def align(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the longest."""
    widths = [max(len(row[i]) for row in rows if i < len(row)) for i in range(len(rows[0]))]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
