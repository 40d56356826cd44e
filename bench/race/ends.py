"""What producers race against. An end times one client, and checks that every record arrived exactly once."""

import contextlib
import json
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

from . import build, inputs, servers
from .clients import CLIENTS, Void, execute
from .workload import TOPIC, Figures, Settings, Workload

End = Callable[[str, Settings, Workload], Figures]

# Segments are deleted as soon as they are full, so that the log fits in memory.
SHORT_LOG = {
    "log.segment.bytes": str(32 << 20),
    "log.retention.bytes": "0",
    "log.retention.check.interval.ms": "2000",
    "log.initial.task.delay.ms": "0",
    "log.segment.delete.delay.ms": "0",
}


def expect(what: str, found: int, wanted: int) -> None:
    if found != wanted:
        raise Void(f"{what}: {found}, not {wanted}")


@contextlib.contextmanager
def sink(w: Workload) -> Iterator[End]:
    """A fresh sink for each run."""
    command: list[str | Path] = [build.rust("tools", "sink"), str(w.partitions), str(w.delay_ms)]
    config = w.config
    if w.end == "tls":
        public, identity = inputs.certificate()
        command.append(identity)
        config = config | {"security.protocol": "SSL", "ssl.truststore.type": "PEM"}
        config["ssl.truststore.location"] = str(public)

    def run(name: str, settings: Settings, w: Workload) -> Figures:
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
            assert process.stdout
            address = process.stdout.readline().strip()
            try:
                figures = CLIENTS[name].run(w, {"bootstrap.servers": address} | settings | config)
            finally:
                report = process.communicate()[0]
        counts = json.loads(report)
        check(w, name, counts)
        if not counts["records"]:
            return figures
        per_record, per_batch = counts["bytes"] / counts["records"], counts["bytes"] / counts["batches"]
        return figures | {"wire_bytes": per_record, "batch_bytes": per_batch}

    yield run


def check(w: Workload, name: str, counts: dict[str, int]) -> None:
    expect("records", counts["records"], CLIENTS[name].records_sent(w))
    expect("bad checksums", counts["bad_crc"], 0)
    expect("bad sequence numbers", counts["bad_sequence"], 0)
    if name != "floor":
        expect("batches without idempotence", counts["not_idempotent"], 0)
    if "compression.type" in w.config and counts["bytes"] >= counts["records"] * w.size:
        raise Void("it did not compress")
    if w.way == "transactions" and counts["commits"] * w.group < counts["records"]:
        raise Void("it committed too seldom")


@contextlib.contextmanager
def kafka(w: Workload) -> Iterator[End]:
    """One broker for all runs, with its log in memory. Its end offsets tell what arrived."""
    with servers.apache_kafka(w.partitions, Path("/dev/shm"), SHORT_LOG) as server:
        config = {"bootstrap.servers": server.address} | w.config

        def stored() -> int:
            answer = execute(["kcat", "-Q", "-b", server.address, *(f"-t{TOPIC}:{p}:-1" for p in range(w.partitions))])
            return sum(int(line.split()[-1]) for line in answer.splitlines())

        def run(name: str, settings: Settings, w: Workload) -> Figures:
            before = stored()
            figures = CLIENTS[name].run(w, settings | config)
            expect("records", stored() - before, CLIENTS[name].records_sent(w))
            return figures

        # Creates the topic, and warms the broker's JIT with small batches and with large ones.
        for name in ("librdkafka", "franz-go"):
            CLIENTS[name].run(w, config)
        yield run
