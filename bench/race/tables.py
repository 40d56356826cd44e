"""Results as text: Markdown for the manual, and lines for the terminal."""

from collections.abc import Callable, Iterable
from typing import Any

from .clients import CLIENTS, is_ours, is_peer

Results = dict[str, dict[str, Any]]  # by client
Part = dict[str, Results]  # by workload

RATE, CPU = "records_per_s", "cpu_ns_per_record"
NOTES = {"records", "rounds", "settings", "succeeded"}
DASH = "–"
SCALING_HEAD = ["Ten times the", "Thousand records/s before", "After", "CPU per record, after / before"]
INPUTS_HEAD = ["Input", "Thousand records/s, small", "Ten times as large", "CPU per record, large / small"]


def number(value: float | None) -> str:
    if value is None:
        return DASH
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def ours(results: Results) -> dict[str, Any]:
    return next((figures for name, figures in results.items() if is_ours(name)), {})


def best_peer(results: Results, figure: str) -> str | None:
    peers = [name for name, figures in results.items() if is_peer(name) and figure in figures]
    return (max if figure == RATE else min)(peers, key=lambda name: results[name][figure], default=None)


def over_best_peer(results: Results, figure: str) -> float | None:
    peer = best_peer(results, figure)
    return ratio(ours(results), results[peer], figure) if peer else None


def ratio(figures: dict[str, Any], base: dict[str, Any], figure: str) -> float | None:
    return figures[figure] / base[figure] if figure in figures and figure in base else None


def thousands(figures: dict[str, Any]) -> str:
    return number(figures[RATE] / 1000 if RATE in figures else None)


def progress(workload: str, results: Results) -> str:
    lines = []
    for name, figures in results.items():
        shown = [f"{figure} {number(figures[figure])}" for figure in sorted(figures.keys() - NOTES, reverse=True)]
        lines.append(f"{workload:<22}{name:<17}{'  '.join(shown)}")
    leads = [(figure, over_best_peer(results, figure)) for figure in (RATE, CPU, "p99_ms", "send_p99_us", "first_ms")]
    if shown := [f"{figure} {lead:.2f}x" for figure, lead in leads if lead]:
        lines.append(f"{workload:<22}over the best peer: {'  '.join(shown)}")
    return "\n".join(lines)


def table(head: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---", *["--:"] * (len(head) - 1)], *rows])


def by_client(part: Part, figure: str, unit: float = 1) -> str:
    """One figure for every client, and eilbote's over the best peer's."""
    names = [name for name in CLIENTS if any(name in results for results in part.values())]

    def cell(results: Results, name: str) -> str:
        if figure not in results.get(name, {}):
            return DASH
        text = number(results[name][figure] / unit) + "†" * (results[name]["rounds"] < 3)
        return f"**{text}**" if name == best_peer(results, figure) else text

    rows = ([w, *(cell(r, name) for name in names), number(over_best_peer(r, figure))] for w, r in part.items())
    return table(["Workload", *names, "eilbote / best peer"], rows)


def wire_bytes(part: Part) -> str:
    rows = []
    for codec in ("lz4", "snappy", "zstd", "gzip"):
        results = part.get(codec, {})
        if ours(results) and (peer := best_peer(results, RATE)):
            sizes = [ours(results)["wire_bytes"], results[peer]["wire_bytes"]]
            rows.append([codec, *map(number, sizes), peer, number(sizes[0] / sizes[1])])
    return table(["Codec", "eilbote", "Fastest peer", "Which is", "eilbote / that peer"], rows)


def against(part: Part, base: dict[str, Any], base_name: str) -> str:
    """eilbote on each workload, beside one rate."""
    own = {workload: ours(results) for workload, results in part.items()}
    rows = ([w, thousands(f), number(f.get(CPU)), number(ratio(f, base, RATE))] for w, f in own.items())
    return table(["Workload", "Thousand records/s", "CPU ns/record", f"Rate / {base_name}"], rows)


def formats(part: Part) -> str:
    alone = {workload: results for workload, results in part.items() if "kcat" not in results}
    return against(alone, part.get("lines-file", {}).get("kcat", {}), "kcat's on lines-file")


def scaling(part: Part, head: list[str]) -> str:
    rows = []
    for what in (name.removesuffix("-x10") for name in part if name.endswith("-x10")):
        few, many = ours(part.get(f"{what}-x1", {})), ours(part[f"{what}-x10"])
        rows.append([what, thousands(few), thousands(many), number(ratio(many, few, CPU))])
    return table(head, rows)


def brokers(part: Part) -> str:
    columns = {
        "Ready after, ms": ("ready_ms", 1),
        "Idle, MiB": ("idle_mib", 1),
        "Takes, thousand records/s": (RATE, 1000),
        "CPU ns/record taken": (CPU, 1),
        "Serves, thousand records/s": ("served_per_s", 1000),
        "CPU ns/record served": ("cpu_ns_per_served", 1),
    }
    rows = (
        [f"{name}, {workload}", *(number(figures[figure] / unit) for figure, unit in columns.values())]
        for workload, results in part.items()
        for name, figures in results.items()
    )
    return table(["Broker", *columns], rows)


def slow_clusters(part: Part) -> str:
    """Only a client that stored every line, and knew it, has a time to compare."""
    names = [name for name in CLIENTS if any(name in results for results in part.values())]
    own = [name for name in names if is_ours(name)]

    def row(condition: str, results: Results) -> list[str]:
        finished = {name: f for name, f in results.items() if f["succeeded"] and f["stored"] == f["lines"]}
        best = best_peer(finished, "seconds")

        def cell(name: str) -> str:
            if name not in finished:
                return f"{results[name]['stored']:,} lines" if name in results else DASH
            text = f"{number(finished[name]['seconds'])} s"
            return f"**{text}**" if name == best else text

        ratios = (ratio(finished.get(name, {}), finished[best], "seconds") if best else None for name in own)
        lines = max(figures["lines"] for figures in results.values())
        return [condition, f"{lines:,}", *map(cell, names), *map(number, ratios)]

    head = ["Condition", "Lines", *names, *(f"{name} / best peer" for name in own)]
    return table(head, (row(condition, results) for condition, results in part.items()))


# The parts in which eilbote and its peers send as fast as they can.
SHAPES = ("race", "production", "services", "tasks")

# Each place in the manual, with the parts that it shows and how.
PLACES: dict[str, tuple[tuple[str, ...], Callable[[Part], str]]] = {
    "rates": (SHAPES, lambda part: by_client(part, RATE, 1000)),
    "cpu": (SHAPES, lambda part: by_client(part, CPU)),
    "wire": (("race",), wire_bytes),
    "latency": (("latency",), lambda part: by_client(part, "p99_ms")),
    "send_latency": (("latency",), lambda part: by_client(part, "send_p99_us")),
    "paced_cpu": (("latency",), lambda part: by_client(part, CPU)),
    "start": (("start",), lambda part: by_client(part, "first_ms")),
    "ways": (("ways",), lambda part: against(part, ours(part.get("plain", {})), "plain")),
    "scaling": (("scaling",), lambda part: scaling(part, SCALING_HEAD)),
    "cli": (("cli",), lambda part: by_client({w: r for w, r in part.items() if "kcat" in r}, RATE, 1000)),
    "formats": (("cli",), formats),
    "inputs": (("inputs",), lambda part: scaling(part, INPUTS_HEAD)),
    "broker": (("broker",), brokers),
    "spool": (("spool",), lambda part: by_client(part, RATE, 1000)),
    "slow": (("slow",), slow_clusters),
}
