"""Apache Kafka, slowed in one of three ways. Each client's name is also its topic and its client id."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from .. import build, servers
from ..clients import JVM
from ..workload import CACHE, Workload
from . import children
from .link import Link

# Kafka lowers a fetch's minimum to its maxima, so one client's burst could end the wait for all unless those rise too.
FETCH_SIZES = ("replica.fetch.min.bytes", "replica.fetch.response.max.bytes", "fetch.max.bytes")


@dataclass(frozen=True)
class Cluster:
    direct: str  # the address to read from
    addresses: dict[str, str]  # to write to, by client


@contextlib.contextmanager
def start(w: Workload) -> Iterator[Cluster]:
    nodes, flags = 1, []
    if w.end == "slow-follower":
        nodes = 2
        flags += [f"--nodes={nodes}", f"--set=replica.fetch.wait.max.ms={w.delay_ms}"]
        flags += [f"--set={size}={1 << 30}" for size in FETCH_SIZES]
    with contextlib.ExitStack() as stack:
        linked = w.clients if w.end == "thin-link" else []
        links = {name: stack.enter_context(contextlib.closing(Link(w.bytes_per_s))) for name in linked}
        flags += [f"--proxied=LINK{i}={link.address}" for i, link in enumerate(links.values())]
        _, lines = stack.enter_context(servers.running(build.xtask(), "kafka", f"--under={CACHE}", *flags))
        direct = next(lines, "")
        if not direct:
            raise RuntimeError(f"{w.name}: Kafka did not start")
        for _ in range(nodes):
            next(lines)  # a process id
        for link in links.values():
            link.lead_to(next(lines).split()[1])
        numbers = nodes, w.partitions, w.bytes_per_s if w.end == "quota" else 0
        children.output([*JVM, "-cp", build.java(), "Prepare", direct, *map(str, numbers), *w.clients])
        yield Cluster(direct, {name: links[name].address if links else direct for name in w.clients})
