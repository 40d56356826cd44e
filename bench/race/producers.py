"""One workload, for each producer in turn, round after round."""

import math
import statistics
import sys
from dataclasses import dataclass, field, replace
from typing import Any

from . import ends
from .clients import CLIENTS, Void, is_peer
from .workload import Figures, Settings, Workload

# A peer that is this much worse than the best on every count is not run again.
OUT_OF_REACH = 1.3
# A run that was too short is stretched this much more than it needs, so that the next is not too short again.
MARGIN = 1.3


@dataclass
class Entry:
    """A client under one of its settings."""

    name: str
    settings: Settings = field(default_factory=dict)
    runs: list[Figures] = field(default_factory=list)
    stretch: int = 1  # times the workload's records

    def run(self, end: ends.End, w: Workload) -> None:
        """Adds a run that was long enough to time."""
        while True:
            sized = replace(w, records=w.records * self.stretch)
            figures = end(self.name, self.settings, sized)
            seconds = sized.records / figures["records_per_s"] if "records_per_s" in figures else math.inf
            if seconds >= w.least_s:
                return self.runs.append(figures | {"records": sized.records})
            needed = self.stretch * MARGIN * w.least_s / seconds
            # Each size of input is a file of its own, so there are only a few.
            self.stretch = 2 ** math.ceil(math.log2(needed)) if w.input else math.ceil(needed)

    def medians(self) -> Figures:
        return {figure: statistics.median(run[figure] for run in self.runs) for figure in self.runs[0]}

    def costs(self) -> list[float]:
        """What entries are ranked by, lowest first. The first decides between a client's settings."""
        medians = self.medians()
        if "first_ms" in medians:
            return [medians["first_ms"]]
        if "p99_ms" in medians:
            return [medians[figure] for figure in ("p99_ms", "send_p99_us", "cpu_ns_per_record")]
        return [1 / medians["records_per_s"], medians["cpu_ns_per_record"]]

    def summary(self) -> dict[str, Any]:
        rounded = {figure: round(value, 3) for figure, value in self.medians().items()}
        return rounded | {"rounds": len(self.runs), "settings": self.settings}


def takes_part(name: str, w: Workload) -> bool:
    """The floor only sends plain bytes, as fast as it can, over a plain socket."""
    plain = w.way in ("plain", "bulk", "round-trip") and w.end != "tls" and "compression.type" not in w.config
    return name != "floor" or plain and not w.delay_ms and not w.headers and w.topics == 1


def contenders(entries: list[Entry]) -> list[Entry]:
    """All but the peers that are out of reach."""
    peers = [entry.costs() for entry in entries if is_peer(entry.name)]

    def in_reach(entry: Entry) -> bool:
        return any(cost < min(peer[i] for peer in peers) * OUT_OF_REACH for i, cost in enumerate(entry.costs()))

    return [entry for entry in entries if not is_peer(entry.name) or in_reach(entry)]


def race(w: Workload, names: list[str], rounds: int) -> dict[str, dict[str, Any]]:
    """Each client's median figures under its best settings. A client with a run that does not count has none."""
    entries = [Entry(name, settings) for name in names if takes_part(name, w) for settings in CLIENTS[name].settings]
    with (ends.kafka if w.end == "kafka" else ends.sink)(w) as end:
        due = entries.copy()
        while due:
            for entry in due:
                try:
                    entry.run(end, w)
                except Void as cause:
                    print(f"{w.name}: {entry.name} {entry.settings} does not count: {cause}", file=sys.stderr)
                    entries.remove(entry)
            due = [entry for entry in contenders(entries) if len(entry.runs) < rounds]
    best: dict[str, dict[str, Any]] = {}
    for entry in sorted(entries, key=Entry.costs):
        summary = best.setdefault(entry.name, entry.summary())
        if cpu := entry.medians().get("cpu_ns_per_record"):
            summary["cpu_ns_per_record"] = min(summary["cpu_ns_per_record"], round(cpu, 3))
    return best
