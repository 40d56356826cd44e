"""Child processes of worker threads, which a signal to the main thread would leave running."""

import os
import subprocess
import threading
import time
from pathlib import Path

from ..clients import Command

# Twice the longest default timeout of any client.
LIMIT_S = 600

stopping = threading.Event()


def run(command: Command, stdin: Path = Path(os.devnull)) -> subprocess.CompletedProcess[str]:
    """Kills the child after LIMIT_S. Once `stopping` is set, kills it and raises."""
    deadline, pipe = time.monotonic() + LIMIT_S, subprocess.PIPE
    with stdin.open() as file, subprocess.Popen(command, stdin=file, stdout=pipe, stderr=pipe, text=True) as child:
        while not stopping.is_set():
            try:
                printed, complaints = child.communicate(timeout=0.5)
                return subprocess.CompletedProcess(command, child.returncode, printed, complaints)
            except subprocess.TimeoutExpired:
                if time.monotonic() > deadline:
                    child.kill()
        child.kill()
    raise InterruptedError("the run was stopped")


def output(command: Command) -> str:
    done = run(command)
    if done.returncode:
        raise RuntimeError(f"{command} failed: {done.stderr}")
    return done.stdout
