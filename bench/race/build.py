"""Builds each program when it is first needed."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

from .workload import BENCH, BIN, CACHE, PROJECT


def call(*command: str | Path, cwd: Path) -> None:
    subprocess.run(command, cwd=cwd, check=True, stdout=sys.stderr)


@functools.cache
def rust(package: str, binary: str) -> Path:
    # One package at a time, so that the peers' features do not reach eilbote's dependencies.
    call("cargo", "build", "-q", "--release", "--target-dir", CACHE, "-p", package, "--bin", binary, cwd=BENCH)
    return BIN / binary


@functools.cache
def command_line() -> Path:
    if other := os.environ.get("BENCH_EILBOTE"):
        return Path(other).resolve(strict=True)
    call("cargo", "build", "-q", "--release", "--target-dir", "target", "-p", "eilbote-cli", cwd=PROJECT)
    return PROJECT / "target/release/eilbote"


@functools.cache
def xtask() -> Path:
    call("cargo", "build", "-q", "--target-dir", "target", "-p", "xtask", cwd=PROJECT)
    return PROJECT / "target/debug/xtask"


@functools.cache
def go() -> Path:
    call("go", "build", "-buildvcs=false", "-o", BIN / "franz-go", cwd=BENCH / "go")
    return BIN / "franz-go"


@functools.cache
def java() -> str:
    """Returns the class path."""
    source, classes = BENCH / "java", CACHE / "java"
    classpath, built = f"{classes}:{classes}/jars/*", classes / "Peer.class"
    if not built.exists() or any(file.stat().st_mtime > built.stat().st_mtime for file in source.iterdir()):
        copy_jars = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
        shutil.rmtree(classes, ignore_errors=True)
        call("mvn", "--quiet", "--batch-mode", copy_jars, f"-DoutputDirectory={classes}/jars", cwd=source)
        call("javac", "-cp", classpath, "-d", classes, *source.glob("*.java"), cwd=source)
    return classpath
