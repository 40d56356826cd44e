"""Brokers as child processes on loopback."""

import contextlib
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from . import build
from .workload import CACHE, PROJECT, Settings

API_VERSIONS_REQUEST = bytes.fromhex("0000000a 0012 0000 00000001 ffff")


@dataclass(frozen=True)
class Server:
    address: str
    pid: int
    ready_ms: float

    def cpu_ns(self) -> int:
        # The id that clock_getcpuclockid(3) returns on Linux. /proc counts in steps of 10 ms.
        return time.clock_gettime_ns(~self.pid << 3 | 2)

    def rss_mib(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split("VmRSS:")[1].split()[0]) / 1024


@contextlib.contextmanager
def running(*command: str | Path) -> Iterator[tuple[int, Iterator[str]]]:
    """Yields a process's id and the lines that it prints, and ends it afterwards."""
    with subprocess.Popen(command, cwd=PROJECT, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.pid, map(str.strip, process.stdout or [])
        finally:
            process.terminate()


def ms_until_answer(address: str, start: float) -> float:
    host, port = address.split(":")
    with socket.create_connection((host, int(port)), timeout=60) as connection:
        connection.sendall(API_VERSIONS_REQUEST)
        if not connection.recv(1):
            raise ConnectionError(f"{address} did not answer")
    return (time.perf_counter() - start) * 1e3


@contextlib.contextmanager
def apache_kafka(partitions: int, under: Path, settings: Settings) -> Iterator[Server]:
    flags = [f"--set={key}={value}" for key, value in ({"num.partitions": str(partitions)} | settings).items()]
    with running(build.xtask(), "kafka", f"--under={under}", *flags) as (_, lines):
        address, pid = next(lines), int(next(lines).split()[1])
        yield Server(address, pid, ms_until_answer(address, time.perf_counter() - age_s(pid)))


def age_s(pid: int) -> float:
    """Since the process started, which leaves out what its launcher did before."""
    start_ticks = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19])
    return time.clock_gettime(time.CLOCK_BOOTTIME) - start_ticks / 100


@contextlib.contextmanager
def eilbote_broker(partitions: int, synced: bool) -> Iterator[Server]:
    program, flags = build.command_line(), ["--listen=127.0.0.1:0", f"--partitions={partitions}"]
    flags += [] if synced else ["--no-sync"]
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        start = time.perf_counter()
        with running(program, "broker", f"--dir={folder}", *flags) as (pid, lines):
            address = next(lines)
            yield Server(address, pid, ms_until_answer(address, start))
