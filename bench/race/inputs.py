"""Seeded payloads, input files and the sink's certificate, each made once."""

import itertools
import json
import os
import random
import subprocess
import tempfile
import textwrap
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from .workload import CACHE, Workload

FOLDER = CACHE / "inputs"


def cached(name: str, lines: Iterable[str]) -> Path:
    path = FOLDER / name
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        with partial.open("w") as file:
            file.writelines(line + "\n" for line in lines)
        partial.rename(path)
        os.sync()  # or the next run would share the machine with the write-back
    return path


def events(size: int) -> Iterator[str]:
    """About 8 MB of JSON objects, each exactly `size` bytes."""
    rng = random.Random(size)
    words = ["".join(rng.choices("etaoinshrdlucmfwypvbg", k=rng.randint(3, 9))) for _ in range(800)]
    for i in range(max(16, 8_000_000 // size) | 1):  # odd, so that values and keys drift apart
        head = f'"ts":{1798880000000 + i * 7},"user":{rng.randrange(10**6)},"event":"{rng.choice(words[:12])}"'
        text = " ".join(rng.choices(words, k=size // 4))
        yield f'{{{head},"text":"{text}'[: size - 2] + '"}'


def payload(size: int) -> Path:
    return cached(f"payload-{size}.jsonl", events(size))


# Each format's line for a key and a value. All give records with values of about the same size.
FORMATS: dict[str, Callable[[str, str], str]] = {
    "lines": lambda key, value: value,
    "keyed": lambda key, value: f"{key}\t{value}",
    "jsonl": lambda key, value: value,
    "csv": lambda key, value: ",".join(map(str, json.loads(value).values())),
    "json": lambda key, value: textwrap.indent(json.dumps(json.loads(value), indent=2), "  ") + ",",
    "envelope": lambda key, value: json.dumps({"key": key, "value": value}, separators=(",", ":")),
}


# What turns a plain file on standard input into each way to save it. A folder has a hundred files.
SAVERS = {
    "gzip": "gzip -c >{}",
    "zstd": "zstd -c >{}",
    "xz": "xz -1 -T0 -c >{}",  # its window is then smaller than the 8 MB after which the events repeat
    "bzip2": "bzip2 -c >{}",
    "lz4": "lz4 -c >{}",
    "utf-16": "iconv -t utf-16 >{}",
    "folder": "mkdir {0} && split --number=l/100 - {0}/part-",
}


def plain_file(w: Workload) -> Path:
    def lines() -> Iterator[str]:
        yield from {"csv": ["ts,user,event,text"], "json": ["["]}.get(w.input, [])
        distinct = (FORMATS[w.input](f"user-{i % w.keys:07}", value) for i, value in enumerate(events(w.size)))
        records = itertools.cycle(distinct)
        yield from itertools.islice(records, w.records - 1)
        yield next(records).removesuffix(",") + "\n]" if w.input == "json" else next(records)

    return cached(f"{w.records}x{w.size}-{w.keys}.{w.input}", lines())


def input_file(w: Workload) -> Path:
    plain = plain_file(w)
    path = plain.with_name(f"{plain.name}.{w.stored}") if w.stored else plain
    if not path.exists():
        with tempfile.TemporaryDirectory(dir=FOLDER) as scratch, plain.open("rb") as text:
            subprocess.run(SAVERS[w.stored].format("saved"), shell=True, stdin=text, cwd=scratch, check=True)
            Path(scratch, "saved").rename(path)
    return path


def bring_into_cache(path: Path) -> None:
    """Reads a file or folder, so that a run does not time the disk."""
    files = path.iterdir() if path.is_dir() else [path]
    subprocess.run(["cat", *files], stdout=subprocess.DEVNULL, check=True)


def distinct_lines(w: Workload) -> Path:
    """Keyed lines, each with a key of its own."""
    values = itertools.islice(itertools.cycle(events(w.size)), w.records)
    return cached(f"{w.records}x{w.size}.distinct", (f"{i}\t{value}" for i, value in enumerate(values)))


def certificate() -> tuple[Path, Path]:
    """A self-signed certificate for loopback: alone, and together with its key."""
    public, both = FOLDER / "certificate.pem", FOLDER / "identity.pem"
    if not both.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        request = "openssl req -x509 -newkey rsa:2048 -nodes -days 3650 -subj /CN=sink -keyout -".split()
        extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
        key = subprocess.run([*request, *extensions, "-out", public], capture_output=True, check=True).stdout
        both.write_bytes(public.read_bytes() + key)
    return public, both
