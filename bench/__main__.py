"""The command line of the benchmarks."""

import argparse
import datetime
import fnmatch
import functools
import os
import shlex
import sys
import time
from collections import Counter
from pathlib import Path

from . import results, text
from .process import ROOT, Message
from .publish import publish
from .results import UsageError
from .run import PEERS, Run, is_installed, our_worker


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m bench", description="Times Perigee, its peers and its floors.")
    add = parser.add_argument
    add("words", nargs="*", metavar="ROW", help="a part of a row's name, a pattern with *, or else a group's name")
    add("--peers", metavar="LIST", help=f"none, or some of {','.join(PEERS)}; by default those that are installed")
    add("--output", type=Path, default=ROOT / "build/bench.json", metavar="FILE", help="default: build/bench.json")
    add("--compare", type=Path, metavar="FILE", help="an earlier result file to compare with")
    add("--load", type=Path, action="append", metavar="FILE", help="show this result file, or several, and run nothing")
    add("--publish", type=Path, metavar="PAGE", help="rewrite the figures in this page, and the chart beside it")
    add("--list", action="store_true", help="list the rows, and run nothing")
    return parser.parse_intermixed_args()


def choose_rows(rows: list[Message], words: list[str]) -> list[Message]:
    """Those that match, and those that their goals compare them with."""
    names, wanted = [row["name"] for row in rows], set()
    for word in words or ["*"]:
        matches = fnmatch.filter(names, word if "*" in word else f"*{word}*")
        matches = matches or [row["name"] for row in rows if row["group"] == word]
        if not matches:
            raise UsageError(f"no row matches '{word}'; --list shows the rows")
        wanted.update(matches)
    wanted |= {goal.get("row") for row in rows if row["name"] in wanted for goal in row["goals"]}
    return [row for row in rows if row["name"] in wanted]


def choose_peers(listed: str | None, on_gpu: bool) -> list[str]:
    peers = list(PEERS) if on_gpu else ["numpy"]
    if listed is not None:
        peers = [] if listed == "none" else list(dict.fromkeys(listed.split(",")))
    for peer in peers:
        if peer not in PEERS:
            raise UsageError(f"--peers: expected none, or some of {','.join(PEERS)}, got '{peer}'")
    if missing := [peer for peer in peers if not is_installed(peer)]:
        print(f"Not installed, and so skipped: {', '.join(missing)}")
    return [peer for peer in peers if peer not in missing]


def measure(options: argparse.Namespace) -> Message | None:
    if options.output.is_dir() or not os.access(options.output.parent, os.W_OK):
        raise UsageError(f"cannot write {options.output}: --output needs a file in a folder that can be written")
    began, ours = time.monotonic(), our_worker()
    about = ours.ask(action="describe")
    if "error" in about:
        raise UsageError(f"Perigee did not start: {about['error']}")
    rows = choose_rows(about["rows"], options.words)
    if options.list:
        print("\n".join(row["name"] for row in rows))
        return None
    run = Run(ours, rows, choose_peers(options.peers, about["on_gpu"]), about["on_gpu"])
    arguments = " ".join(options.words + ([f"--peers={options.peers}"] if options.peers else []))
    result: Message = {
        "format": results.FORMAT,
        "date": datetime.date.today().isoformat(),
        "command": f"make bench ROWS={shlex.quote(arguments)}" if arguments else "make bench",
        "hardware": results.hardware(about["device"], about["on_gpu"]),
        "versions": about["versions"],
        "rows_in_target": Counter(goal["title"] for row in about["rows"] for goal in row["goals"]),
        "complete": False,
        "rows": [],
    }
    print(text.machine(result))
    if not about["on_gpu"]:
        print("No GPU is in use: the sizes are small, and most targets do not apply.")
    print(text.HEADER.rstrip(), flush=True)
    for row in run.results():
        result["rows"].append(row)
        result["versions"] |= run.versions
        result["ready_at_second"] = {side: round(moment - began, 1) for side, moment in run.ready_at.items()}
        result |= {"complete": len(result["rows"]) == len(rows), "seconds": round(time.monotonic() - began)}
        row["at_second"] = round(time.monotonic() - began, 1)
        print(text.row_line(row, {row["name"]: row for row in result["rows"]}), flush=True)
        results.save(result, options.output)
    print(f"The run took {result['seconds']} s, and its results are in {options.output}")
    return result


def show(paths: list[Path]) -> Message:
    result = functools.reduce(results.joined, map(results.load, paths))
    print(text.table(result))
    return result


def main() -> int:
    options = parse()
    # Read first: it may be the file that this run replaces.
    previous = options.compare and results.load(options.compare)
    result = show(options.load) if options.load else measure(options)
    if result is None:
        return 0
    if any(row["goals"] for row in result["rows"]):
        print("\n" + text.summary(result))
    if previous:
        print("\n" + text.comparison(result, previous))
    if options.publish:
        publish(result, options.publish)
    return int(any("perigee" in row["errors"] for row in result["rows"]))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except UsageError as problem:
        print(f"bench: {problem}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
