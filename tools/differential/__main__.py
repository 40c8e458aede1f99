"""The command line: spreads cases over worker processes, and reports those that fail."""

import argparse
import collections
import multiprocessing
import os
import sys
import time
import traceback

import numpy as np

from . import judge
from .case import OPERATIONS, Identity

QUICK_CASES, LONG_CASES = 1, 150
REPORTS_PER_OPERATION = 3

simplified: set[str] = set()


def work(task: tuple[Identity, float]) -> tuple[Identity, str | None] | None:
    identity, deadline = task
    if time.time() > deadline:
        return None
    try:
        report = judge.judge(identity, simplify=identity.operation not in simplified)
    except Exception:
        report = f"FAILED {identity.operation}:{identity.seed}: the test itself raised\n{traceback.format_exc()}"
    if report:
        simplified.add(identity.operation)
    return identity, report


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m tools.differential", description="Compares Perigee with NumPy.")
    parser.add_argument("only", nargs="*", metavar="NAME[:SEED]", help="an operation, or one case of it")
    parser.add_argument("--cases", type=int, default=LONG_CASES, help="for each operation (%(default)s)")
    parser.add_argument("--quick", dest="cases", action="store_const", const=QUICK_CASES, help="CI's slice")
    parser.add_argument("--seed", type=int, default=0, help="the first; the others follow it (%(default)s)")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="worker processes (%(default)s)")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no case after this long")
    options = parser.parse_args()
    for word in options.only:
        name, colon, seed = word.partition(":")
        if name not in OPERATIONS or (colon and not seed.isdigit()):
            parser.error(f"expected an operation, or one with a seed as in sum:12, got '{word}'")
    return options


def plan(options: argparse.Namespace) -> list[Identity]:
    """Seed by seed, so that a run that is cut short has covered the operations evenly."""
    words = [word.partition(":") for word in options.only or OPERATIONS]
    seeds = range(options.seed, options.seed + options.cases)
    single = [Identity(name, int(seed)) for name, _, seed in words if seed]
    return single + [Identity(name, seed) for seed in seeds for name, _, given in words if not given]


def main() -> int:
    options = parse()
    deadline = time.time() + options.seconds
    (device,) = judge.session.run("return gpu.zeros(0).device")
    os.environ["PERIGEE_DEVICE"] = device
    print(f"Comparing {device} with NumPy {np.__version__}", flush=True)
    passed, failures = 0, collections.Counter[str]()
    for name in [] if options.only else judge.uncovered():
        print(f"FAILED {name}: this public function has no cases")
        failures[name] += 1
    judge.session.close()

    tasks = [(identity, deadline) for identity in plan(options)]
    with multiprocessing.get_context("fork").Pool(max(1, min(options.jobs, len(tasks)))) as pool:
        for identity, report in filter(None, pool.imap_unordered(work, tasks)):
            if not report:
                passed += 1
                continue
            failures[identity.operation] += 1
            shown = failures[identity.operation] <= REPORTS_PER_OPERATION
            print(report if shown else report.partition("\n")[0], flush=True)

    if failures:
        print("Failures:", ", ".join(f"{name} {count}" for name, count in sorted(failures.items())))
    print(f"{passed} successes / {failures.total()} failures / 0 errors in {len(tasks)} planned cases")
    return 1 if failures or not passed else 0


if __name__ == "__main__":
    sys.exit(main())
