"""Runs rows: first every side compiles and checks its rows, all at once, and then one process at a time is timed."""

import importlib.util
import os
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from .peers.base import SMALL_ELEMENTS
from .process import ROOT, Message, Worker


@dataclass(frozen=True)
class Library:
    package: str
    class_name: str
    # How many of sixteen cores compile for it.
    share: int
    environment: dict[str, str] = field(default_factory=dict)


PEERS = {
    "cupy": Library("cupy", "CuPy", 2),
    "torch": Library("torch", "PyTorch", 1),
    "torch.compile": Library("torch", "Compiled", 9, {"TORCHINDUCTOR_COMPILE_THREADS": "1"}),
    "jax": Library("jax", "Jax", 1, {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}),
    "numpy": Library("numpy", "NumPy", 1),
}
OUR_SHARE = 4
# Fewer rows than this are not worth another process.
ROWS_FOR_A_PROCESS = 3
CORES = sorted(os.sched_getaffinity(0))
ON_ONE_CORE = ["taskset", "-c", str(CORES[-1])]


def is_installed(peer: str) -> bool:
    return importlib.util.find_spec(PEERS[peer].package) is not None


def our_worker(one_core: bool = False) -> Worker:
    command = [os.environ.get("LUAJIT", "luajit"), str(ROOT / "bench/worker.lua")]
    return Worker(ON_ONE_CORE + command, {"PERIGEE_DEVICE": "cpu"}) if one_core else Worker(command)


def peer_worker(peer: str, on_gpu: bool) -> Worker:
    library = PEERS[peer]
    command = [sys.executable, "-B", "-m", "bench.peers", f"with_{library.package}", library.class_name]
    command.append("gpu" if on_gpu else "cpu")
    return Worker(ON_ONE_CORE + command if peer == "numpy" else command, library.environment)


def is_small(row: Message) -> bool:
    return bool(row["peer"]["shape"][0] * row["peer"]["shape"][1] <= SMALL_ELEMENTS)


def families(rows: list[Message]) -> list[list[Message]]:
    """The rows of each operation, which share kernels."""
    found: dict[str, list[Message]] = {}
    for row in rows:
        found.setdefault(row["name"].partition("/")[0], []).append(row)
    return list(found.values())


def processes(rows: list[Message], share: int) -> int:
    return max(1, min(share * min(len(CORES), 16) // 16, len(rows) // ROWS_FOR_A_PROCESS))


def deal(rows: list[Message], share: int) -> list[list[Message]]:
    count = processes(rows, share)
    hands = [[row for family in families(rows)[i::count] for row in family] for i in range(count)]
    return [sorted(hand, key=rows.index) for hand in hands if hand]


def hands_of(peer: str, rows: list[Message]) -> list[list[Message]]:
    rows = [row for row in rows if "peer" in row and row.get("one_core", False) == (peer == "numpy")]
    if peer != "cupy":
        rows = [row for row in rows if "memory" not in row["peer"]]
    if peer != "jax":
        return deal(rows, PEERS[peer].share)
    # JAX never gives memory back, so one process takes all of the large rows.
    return deal([row for row in rows if is_small(row)], 1) + deal([row for row in rows if not is_small(row)], 1)


class Run:
    def __init__(self, ours: Worker, rows: list[Message], peers: list[str], on_gpu: bool) -> None:
        self.rows, self.ours = rows, {False: ours, True: our_worker(one_core=True)}
        self.hands = [(peer, peer_worker(peer, on_gpu), hand) for peer in peers for hand in hands_of(peer, rows)]
        self.versions: dict[str, str] = {}
        self.ready_at: dict[str, float] = {}
        self.broken: dict[str, str] = {}
        self.checked: set[tuple[str, str]] = set()

    def warm_ours(self, queue: Iterator[list[Message]], one_core: bool = False) -> None:
        """Only fills the cache: a row that fails here will fail again when it is timed."""
        worker = our_worker(one_core)
        for family in queue:
            for row in family:
                worker.ask(action="warm", name=row["name"])
        worker.close()
        self.ready_at["perigee"] = time.monotonic()

    def warm_peer(self, peer: str, worker: Worker, rows: list[Message]) -> None:
        about = worker.ask(action="describe")
        if "error" in about:
            self.broken[peer] = about["error"]
            return
        self.versions |= about["versions"]
        for row in rows:
            if "error" not in worker.ask(action="warm", **row["peer"]):
                self.checked.add((peer, row["name"]))
        self.ready_at[peer] = time.monotonic()

    def warm(self) -> None:
        rows = [row for row in self.rows if not row.get("unwarmed")]
        count, queue = processes(rows, OUR_SHARE), iter(families([row for row in rows if not row.get("one_core")]))
        with ThreadPoolExecutor(len(self.hands) + count + 1) as pool:
            jobs = [pool.submit(self.warm_peer, *hand) for hand in self.hands]
            # With one process there is nothing to overlap, and the timed run may as well do the compiling.
            if count > 1:
                jobs += [pool.submit(self.warm_ours, queue) for _ in range(count)]
                jobs.append(pool.submit(self.warm_ours, iter([[row for row in rows if row.get("one_core")]]), True))
        for job in jobs:
            job.result()

    def time_peer(self, peer: str, worker: Worker, row: Message) -> Message:
        if peer in self.broken:
            return {"error": self.broken[peer]}
        # What failed while the card was crowded gets a second chance.
        reply = {} if (peer, row["name"]) in self.checked else worker.ask(action="warm", **row["peer"])
        return reply or worker.ask(action="time", **row["peer"])

    def time_row(self, row: Message) -> Message:
        worker, steps = our_worker() if row.get("alone") else self.ours[row.get("one_core", False)], row.get("steps", 1)
        reply = worker.ask(action="time", name=row["name"])
        result: Message = {key: row[key] for key in ("name", "bytes", "goals") if key in row}
        result |= {"floors": reply.get("floors", {}), "peers": {}, "errors": {}, "note": reply.get("note", "")}
        # After an error the process may have a fault, which would fail every later row too.
        if row.get("alone") or "error" in reply:
            worker.close()
        if "error" in reply:
            result["errors"]["perigee"] = reply["error"]
        else:
            result["us"] = reply["us"] / steps
        for peer, worker, hand in self.hands:
            if row in hand:
                reply = self.time_peer(peer, worker, row)
                if "error" in reply:
                    result["errors"][peer] = reply["error"]
                elif reply:
                    result["peers"][peer] = reply["us"] / steps
                if row is hand[-1]:
                    worker.close()
        return result

    def results(self) -> Iterator[Message]:
        try:
            self.warm()
            yield from map(self.time_row, self.rows)
        finally:
            for worker in [*self.ours.values(), *(worker for _, worker, _ in self.hands)]:
                worker.close()
