"""Runs conditions together, and within each its clients, since all of them mostly wait."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from .. import build, inputs
from ..tables import Results
from ..workload import Workload
from . import children, clusters
from .loaders import LOADERS, load


def prepare(w: Workload) -> None:
    """Makes all that the threads will share."""
    inputs.distinct_lines(w)
    build.xtask()
    build.java()
    for name in w.clients:
        LOADERS[name].program()


def count(w: Workload, address: str, topic: str) -> dict[str, int]:
    sent = set(inputs.distinct_lines(w).read_text().splitlines())
    found = children.output(["kcat", "-C", "-e", "-q", "-b", address, "-t", topic, "-f", r"%k\t%s\n"]).splitlines()
    return {"lines": len(sent), "stored": len(sent.intersection(found)), "duplicates": len(found) - len(set(found))}


def race(w: Workload) -> Results:
    with clusters.start(w) as cluster, ThreadPoolExecutor(len(w.clients)) as pool:
        loads = {name: pool.submit(load, w, name, address) for name, address in cluster.addresses.items()}
        results = {name: future.result() for name, future in loads.items()}
        # What a client gave up on can be read only once the follower has it.
        children.stopping.wait(1 + 2 * w.delay_ms / 1000)
        return {name: figures | count(w, cluster.direct, name) for name, figures in results.items()}


def race_all(workloads: list[Workload], at_once: int, report: Callable[[Workload, Results], None]) -> None:
    """Reports in the order given."""
    with ThreadPoolExecutor(at_once) as pool:
        try:
            for w, results in zip(workloads, pool.map(race, workloads)):
                report(w, results)
        except BaseException:
            children.stopping.set()
            pool.shutdown(cancel_futures=True)
            raise
