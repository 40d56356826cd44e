"""eilbote's broker against Apache Kafka, with eilbote producing and a reader that does not open batches."""

import contextlib
import dataclasses
import json
from typing import Any

from . import build, servers
from .clients import LIBRARIES, execute
from .ends import expect
from .producers import Entry
from .servers import Server
from .workload import CACHE, Figures, Workload

# One pass over the log is too short to time.
READ_PASSES = 4


def start(name: str, w: Workload) -> contextlib.AbstractContextManager[Server]:
    synced = w.end == "synced-broker"
    if name == "eilbote-broker":
        return servers.eilbote_broker(w.partitions, synced)
    return servers.apache_kafka(w.partitions, CACHE, {"log.flush.interval.messages": "1"} if synced else {})


def write_and_read(server: Server, w: Workload, topic: str) -> Figures:
    producer, fetch = LIBRARIES["eilbote"], build.rust("tools", "fetch")
    stored, cpu_at_start = producer.records_sent(w), server.cpu_ns()
    written = producer.run(w, {"bootstrap.servers": server.address} | w.config, topic)
    cpu_after_writing = server.cpu_ns()
    read = json.loads(execute([fetch, server.address, topic, str(w.partitions), str(READ_PASSES)]))
    expect("records", read["records"], stored * READ_PASSES)
    return {
        "records_per_s": written["records_per_s"],
        "cpu_ns_per_record": (cpu_after_writing - cpu_at_start) / stored,
        "served_per_s": read["records"] / read["seconds"],
        "cpu_ns_per_served": (server.cpu_ns() - cpu_after_writing) / read["records"],
    }


def race(w: Workload, names: list[str], rounds: int) -> dict[str, dict[str, Any]]:
    results = {}
    for name in names:
        with start(name, w) as server:
            idle = {"ready_ms": server.ready_ms, "idle_mib": server.rss_mib()}
            write_and_read(server, dataclasses.replace(w, records=w.records * 2), "warm-up")
            runs = [write_and_read(server, w, f"round-{i}") | idle for i in range(rounds)]
        results[name] = Entry(name, runs=runs).summary()
    return results
