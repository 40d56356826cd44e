"""What the figures were measured on."""

import datetime
import os
import platform
import subprocess
from pathlib import Path

from .workload import PROJECT


def first_value(path: str, key: str) -> str:
    lines = Path(path).read_text().splitlines()
    return next((line.partition(":")[2].strip() for line in lines if line.startswith(key)), "")


def describe() -> str:
    processor = first_value("/proc/cpuinfo", "model name") or platform.machine()
    gib = int(first_value("/proc/meminfo", "MemTotal").split()[0]) / 2**20
    rust = subprocess.run(["rustc", "-V"], cwd=PROJECT, capture_output=True, text=True).stdout.split()[1]
    hardware = f"{len(os.sched_getaffinity(0))} cores ({processor}) with {gib:.0f} GiB of memory"
    return f"{hardware}, Linux {platform.release().partition('-')[0]}, Rust {rust}, on {datetime.date.today()}"
