"""The result file, and the facts about the machine that go into it."""

import json
import math
import os
import subprocess
from pathlib import Path
from typing import Any

from .process import ROOT, Message
from .targets import targets
from .text import summary, table

FORMAT = "perigee-bench-1"


class UsageError(Exception):
    """Something that the user can put right."""


def output_of(*command: str) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True, cwd=ROOT).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return ""


def hardware(device: str, on_gpu: bool) -> Message:
    models = [line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name")]
    driver = output_of("nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader") if on_gpu else ""
    return {
        "gpu": device if on_gpu else "",
        "driver": driver.partition("\n")[0],
        "cpu": models[0].partition(": ")[2] if models else os.uname().machine,
        "cores": len(os.sched_getaffinity(0)),
    }


def save(result: Message, path: Path) -> None:
    """Replaces the file in one step, so that a run that is cut short leaves a whole one."""
    verdicts = [
        {"title": target.goal["title"], "figure": target.figure, "verdict": target.verdict, "ratios": target.ratios}
        for target in targets(result)
    ]
    draft = path.with_name(path.name + ".new")
    try:
        draft.write_text(json.dumps(result | {"targets": verdicts}) + "\n")
        draft.replace(path)
    except OSError as problem:
        if draft.is_file():
            draft.unlink()
        raise UsageError(f"cannot write {path}: {problem.strerror}") from None


def is_time(value: Any) -> bool:
    return type(value) in (int, float) and 0 < value < math.inf


def is_whole(result: Message) -> bool:
    """Whether every time is a valid number, so that the tables can be made."""
    try:
        for row in result["rows"]:
            if not all(map(is_time, [row.get("us", 1), *row["floors"].values(), *row["peers"].values()])):
                return False
        return bool(table(result) and summary(result)) and result.keys() >= {"date", "command", "versions", "complete"}
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        return False


def load(path: Path) -> Message:
    try:
        result = json.loads(path.read_bytes())
    except OSError as problem:
        raise UsageError(f"cannot read {path}: {problem.strerror}") from None
    except ValueError as problem:
        raise UsageError(f"{path} is not JSON: {problem}") from None
    if not isinstance(result, dict) or result.get("format") != FORMAT:
        raise UsageError(f'{path} is not a result file of these benchmarks: it lacks "format": "{FORMAT}"')
    if not is_whole(result):
        raise UsageError(f"{path} is damaged: a field is missing, or a time is not a positive number")
    return result


def joined(first: Message, second: Message) -> Message:
    """Two parts of the benchmarks as one result. Each row's sides were timed in one run."""
    if first["hardware"] != second["hardware"]:
        raise UsageError("those results are from different hardware, so they cannot be joined")
    if shared := {row["name"] for row in first["rows"]} & {row["name"] for row in second["rows"]}:
        raise UsageError(f"two of those results have the row {min(shared)}")
    return first | {
        "command": f"{first['command']}; {second['command']}",
        "versions": first["versions"] | second["versions"],
        "complete": first["complete"] and second["complete"],
        "rows": first["rows"] + second["rows"],
    }
