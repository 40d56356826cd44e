"""What workloads.toml describes, and where things live."""

import tomllib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, get_args

BENCH = Path(__file__).resolve().parent.parent
PROJECT = BENCH.parent
CACHE = BENCH / "target"
BIN = CACHE / "release"
TOPIC = "race"

Figures = dict[str, float]
Settings = dict[str, str]
SlowEnd = Literal["slow-follower", "quota", "thin-link"]  # see slow/clusters.py


@dataclass(frozen=True)
class Workload:
    """One shape of traffic. Producers are idempotent, with acks=all and a linger of 5 ms unless `config` differs."""

    part: str
    name: str
    records: int
    size: int = 100  # of a value, in bytes
    keys: int = 1000  # distinct ones; 0 for none
    threads: int = 1  # or tasks
    topics: int = 1
    headers: int = 0  # up to three
    partitions: int = 12  # of each topic
    way: str = "plain"  # see job/src/lib.rs and ours/src/main.rs; a command line knows "pipe" and "zstd-dc"
    group: int = 0  # records in a transaction or a bulk send, or in each millisecond of a paced run
    input: str = ""  # a command line's format
    stored: str = ""  # how that input is saved: see inputs.py
    flags: list[str] = field(default_factory=list)  # more of them for a command line
    end: Literal["sink", "tls", "kafka", "broker", "synced-broker"] | SlowEnd = "sink"  # "…broker" times the broker
    delay_ms: int = 0  # by which the sink holds back each reply, or a slow follower each fetch
    bytes_per_s: int = 0  # of each client's quota or thin link
    clients: list[str] = field(default_factory=list)  # none means every library
    config: Settings = field(default_factory=dict)
    least_s: float = 1  # a client that is done sooner runs again with more records
    twice: bool = False  # also run it with ten times the records

    def at_two_sizes(self) -> list["Workload"]:
        return [replace(self, name=f"{self.name}-x{factor}", records=self.records * factor) for factor in (1, 10)]

    @property
    def is_slow(self) -> bool:
        return self.end in get_args(SlowEnd)


def load(path: Path) -> list[Workload]:
    workloads = []
    for part, table in tomllib.loads(path.read_text()).items():
        defaults = {key: value for key, value in table.items() if key in Workload.__annotations__}
        listed = [Workload(part, name, **defaults | table[name]) for name in table if name not in defaults]
        workloads += [sized for w in listed for sized in (w.at_two_sizes() if w.twice else [w])]
    return workloads
