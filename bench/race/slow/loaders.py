"""The programs that load keyed lines from standard input, and one timed run."""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .. import build, inputs
from ..clients import CLIENTS, JVM, Command
from ..workload import Workload
from . import children


@dataclass(frozen=True)
class Loader:
    program: Callable[[], Command]
    is_driver: bool = False  # takes the arguments of ours/src/bin/load.rs and times itself; otherwise takes kcat's

    def command(self, w: Workload, name: str, address: str) -> Command:
        settings = [f"{key}={value}" for key, value in ({"client.id": name} | w.config).items()]
        if self.is_driver:
            return [*self.program(), name, f"bootstrap.servers={address}", *settings]
        return [*self.program(), "-b", address, "-t", name, "-K", "\t", *(f"-X{setting}" for setting in settings)]


LOADERS = {
    "eilbote-produce": Loader(CLIENTS["eilbote-produce"].command),
    "eilbote": Loader(lambda: [build.rust("ours", "load")], is_driver=True),
    "kcat": Loader(CLIENTS["kcat"].command),
    "java": Loader(lambda: [*JVM, "-cp", build.java(), "Load"], is_driver=True),
}


def load(w: Workload, name: str, address: str) -> dict[str, Any]:
    """A failure is a result too, since what matters is how much was stored before it."""
    loader, start = LOADERS[name], time.perf_counter()
    done = children.run(loader.command(w, name, address), stdin=inputs.distinct_lines(w))
    seconds = float(done.stdout) if loader.is_driver and done.stdout else time.perf_counter() - start
    if done.returncode:
        print(f"{w.name}: {name} ended with {done.returncode}: {done.stderr.strip()[-400:]}", file=sys.stderr)
    return {"seconds": round(seconds, 3), "succeeded": done.returncode == 0}
