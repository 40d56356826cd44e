"""The producers, and one timed run of each kind."""

import contextlib
import json
import resource
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from . import build, inputs
from .workload import TOPIC, Figures, Settings, Workload

Command = Sequence[str | Path]
PATIENCE_S = 60


class Void(Exception):
    """A run that does not count, and why."""


def execute(command: Command, stdin: IO[bytes] | int | None = subprocess.DEVNULL) -> str:
    try:
        done = subprocess.run(command, stdin=stdin, capture_output=True, text=True, timeout=PATIENCE_S)
    except subprocess.TimeoutExpired:
        raise Void(f"it took over {PATIENCE_S} s") from None
    if done.returncode:
        raise Void(f"it failed: {done.stderr.strip()[:400]}")
    return done.stdout


@dataclass(frozen=True)
class Library:
    """A driver that times itself."""

    command: Callable[[], Command]
    settings: tuple[Settings, ...] = ({},)  # each is tried
    warmups: int = 1  # untimed passes of half the records
    way: str = ""  # instead of the workload's

    def records_sent(self, w: Workload) -> int:
        return w.records + w.records // 2 * self.warmups

    def run(self, w: Workload, config: Settings, topic: str = TOPIC) -> Figures:
        job = {name: getattr(w, name) for name in ("records", "keys", "threads", "topics", "headers", "group")}
        job |= {"way": self.way or w.way, "topic": topic, "payload": inputs.payload(w.size), "warmups": self.warmups}
        options = [f"--{name}={value}" for name, value in job.items()]
        settings = [f"{key}={value}" for key, value in config.items()]
        figures: Figures = json.loads(execute([*self.command(), *options, *settings]))
        return figures


@dataclass(frozen=True)
class CommandLine:
    """A program that is timed from its start to its end."""

    command: Callable[[], Command]
    file_flags: tuple[str, ...] = ()
    settings: tuple[Settings, ...] = ({},)

    def records_sent(self, w: Workload) -> int:
        return 0 if "--dry-run" in w.flags else w.records

    def run(self, w: Workload, config: Settings, topic: str = TOPIC) -> Figures:
        path = inputs.input_file(w)
        inputs.bring_into_cache(path)
        command = [*self.command(), "-b", config["bootstrap.servers"], "-t", topic]
        command += [f"-X{key}={value}" for key, value in config.items() if key != "bootstrap.servers"]
        command += {"lines": [], "keyed": ["-K", "\t"]}.get(w.input, ["--format", w.input]) + w.flags
        with contextlib.ExitStack() as stack:
            start, cpu_before = time.perf_counter(), children_cpu_s()
            if feeder := {"pipe": ["cat"], "zstd-dc": ["zstd", "-dc"]}.get(w.way):
                pipe = stack.enter_context(subprocess.Popen([*feeder, path], stdout=subprocess.PIPE))
                execute(command, stdin=pipe.stdout)
            else:
                execute([*command, *self.file_flags, path])
            # The feeder is not waited for yet, so its CPU is not in this.
            wall, cpu = time.perf_counter() - start, children_cpu_s() - cpu_before
        return {"records_per_s": w.records / wall, "cpu_ns_per_record": cpu * 1e9 / w.records}


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


Client = Library | CommandLine

BATCH_SIZES: tuple[Settings, ...] = ({}, {"batch.size": "262144"})
JVM = ["java", "-XX:+UseParallelGC", "-Xms1g", "-Xmx1g", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"]
KCAT = ["kcat", "-P", "-Xenable.idempotence=true", "-Xpartitioner=murmur2_random"]

LIBRARIES = {
    "eilbote": Library(lambda: [build.rust("ours", "ours")]),
    "floor": Library(lambda: [build.rust("tools", "floor")]),
    # Several passes, so that the JIT has compiled the loop and the heap has been touched.
    "java": Library(lambda: [*JVM, "-cp", build.java(), "Peer"], BATCH_SIZES, warmups=3),
    "franz-go": Library(lambda: ["env", "GOGC=400", build.go()], ({}, {"max.buffered.records": "1000000"})),
    "librdkafka": Library(lambda: [build.rust("peers", "librdkafka")]),
    "confluent-kafka": Library(lambda: [build.rust("peers", "confluent")], BATCH_SIZES),
    "kacrab": Library(lambda: [build.rust("peers", "kacrab")], BATCH_SIZES),
    "partitionline": Library(lambda: [build.rust("peers", "partitionline")]),
}
CLIENTS: dict[str, Client] = {
    "eilbote-spool": Library(LIBRARIES["eilbote"].command, way="spool"),
    "eilbote-produce": CommandLine(lambda: [build.command_line(), "produce"]),
    **LIBRARIES,
    "kcat": CommandLine(lambda: KCAT, ("-l",), ({}, {"queue.buffering.max.messages": "1000000"})),
}


def is_ours(name: str) -> bool:
    return name.startswith("eilbote")


def is_peer(name: str) -> bool:
    return name != "floor" and not is_ours(name)
