"""Runs rows: first every side compiles and checks its rows, all at once, and then one process at a time is timed."""

import importlib.util
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from itertools import groupby

from .peers.base import NETWORK_PEERS, SMALL_ELEMENTS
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
# The peers of the whole steps.
COMPILERS = ("torch.compile", "jax")
# The peers of the functions, and how many of sixteen cores compile for each.
FUNCTION_PEERS = {"cupy": 5, "torch": 1, "jax": 6}
# Without this, NVRTC and the driver would answer from the driver's own cache.
NO_DRIVER_CACHE = {"CUDA_CACHE_DISABLE": "1"}
FRESH_JAX = Library(
    "jax", "FreshJax", 1, PEERS["jax"].environment | NO_DRIVER_CACHE | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
)
OUR_SHARE = 4
# Fewer rows than this are not worth another process.
ROWS_FOR_A_PROCESS = 3
CORES = sorted(os.sched_getaffinity(0))
OUR_COMMAND = [os.environ.get("LUAJIT", "luajit"), str(ROOT / "bench/worker.lua")]
ON_ONE_CORE = ["taskset", "-c", str(CORES[-1])]
# How many rows of first calls have their processes started together. Each process holds a context on the card.
FIRST_CALLS_AT_ONCE = max(1, min(len(CORES), 16) // 2)


def is_installed(peer: str) -> bool:
    return importlib.util.find_spec(PEERS[peer].package) is not None


def our_worker(one_core: bool = False) -> Worker:
    return Worker(ON_ONE_CORE + OUR_COMMAND, {"PERIGEE_DEVICE": "cpu"}) if one_core else Worker(OUR_COMMAND)


def fresh_worker(row: Message, folder: str) -> Worker:
    """It has an empty kernel cache in the folder, and loads only the row's group, since others open NVRTC."""
    return Worker([*OUR_COMMAND, row["group"]], NO_DRIVER_CACHE | {"PERIGEE_CACHE_DIR": tempfile.mkdtemp(dir=folder)})


def peer_worker(library: Library, on_gpu: bool) -> Worker:
    command = [sys.executable, "-B", "-m", "bench.peers", f"with_{library.package}", library.class_name]
    command.append("gpu" if on_gpu else "cpu")
    return Worker(ON_ONE_CORE + command if library.package == "numpy" else command, library.environment)


def is_step(row: Message) -> bool:
    return "step" in row.get("peer", {})


def is_function(row: Message) -> bool:
    return "call" in row.get("peer", {})


def is_for_numpy(row: Message) -> bool:
    return bool(row.get("one_core") or row["group"] in ("files", "csv"))


def is_small(row: Message) -> bool:
    if is_step(row):
        return bool(row["peer"]["size"] == "small")
    return bool(row["peer"]["shape"][0] * row["peer"]["shape"][1] <= SMALL_ELEMENTS)


def families(rows: list[Message]) -> list[list[Message]]:
    """The rows of each operation, which share kernels."""
    found: dict[str, list[Message]] = {}
    for row in rows:
        operation = row["name"].partition("-" if is_network(row) or is_function(row) else "/")[0]
        found.setdefault(row["peer"]["step"] if is_step(row) else operation, []).append(row)
    return list(found.values())


def processes(rows: list[Message], share: int) -> int:
    return max(1, min(share * min(len(CORES), 16) // 16, len(rows) // ROWS_FOR_A_PROCESS))


def deal(rows: list[Message], share: int) -> list[list[Message]]:
    count = processes(rows, share)
    hands = [[row for family in families(rows)[i::count] for row in family] for i in range(count)]
    return [sorted(hand, key=rows.index) for hand in hands if hand]


def is_network(row: Message) -> bool:
    return "network" in row.get("peer", {})


def hands_of(peer: str, rows: list[Message]) -> list[list[Message]]:
    """A network has a process to itself, so that its peak memory is its own."""
    networks = [[row] for row in rows if is_network(row) and peer in NETWORK_PEERS[row["peer"]["network"]]]
    functions = [row for row in rows if is_function(row) and peer in FUNCTION_PEERS]
    operations = [row for row in rows if not is_network(row) and not is_function(row)]
    return networks + deal(functions, FUNCTION_PEERS.get(peer, 0)) + hands_of_operations(peer, operations)


def hands_of_operations(peer: str, rows: list[Message]) -> list[list[Message]]:
    rows = [row for row in rows if "peer" in row and is_for_numpy(row) == (peer == "numpy")]
    rows = [row for row in rows if not row.get("first_call") and (peer in COMPILERS or not is_step(row))]
    if peer != "cupy":
        rows = [row for row in rows if "memory" not in row["peer"]]
    if peer != "jax":
        return deal(rows, PEERS[peer].share)
    # JAX never gives memory back, so one process takes all of the large rows.
    return deal([row for row in rows if is_small(row)], 1) + deal([row for row in rows if not is_small(row)], 1)


def check_by_numpy(worker: Worker, row: Message) -> Message:
    """Has NumPy judge one of our whole steps or functions. It gives an error, a note, or nothing."""
    if not is_installed("numpy"):
        return {"note": "not checked: NumPy is missing"}
    from .check import check_evidence

    with tempfile.TemporaryDirectory() as folder:
        evidence = worker.ask(action="evidence", name=row["name"], folder=folder)
        if "error" in evidence:
            return evidence
        try:
            check_evidence(row["peer"], evidence)
        except ValueError as problem:
            return {"error": str(problem)}
    return {}


def time_ours(worker: Worker, row: Message) -> Message:
    """Gives the row's result, as yet without the peers."""
    reply = worker.ask(action="time", name=row["name"])
    checked = check_by_numpy(worker, row) if (is_step(row) or is_function(row)) and "error" not in reply else {}
    notes = [each["note"] for each in (reply, checked) if "note" in each]
    return new_result(row, reply | checked | {"note": "; ".join(notes)})


def new_result(row: Message, reply: Message) -> Message:
    result: Message = {key: row[key] for key in ("name", "bytes", "goals") if key in row}
    result |= {"floors": reply.get("floors", {}), "peers": {}, "errors": {}, "note": reply.get("note", "")}
    if "error" in reply:
        result["errors"]["perigee"] = reply["error"]
    else:
        result["us"] = reply["us"] / row.get("steps", 1)
        result |= {key: reply[key] for key in ("memory", "peak") if key in reply}
    return result


def add_peer(result: Message, peer: str, reply: Message, steps: int = 1) -> None:
    if "error" in reply:
        result["errors"][peer] = reply["error"]
    elif reply:
        result["peers"][peer] = reply["us"] / steps
        if "peak" in reply:
            result.setdefault("peer_peaks", {})[peer] = reply["peak"]


class Run:
    def __init__(self, ours: Worker, rows: list[Message], peers: list[str], on_gpu: bool) -> None:
        self.rows, self.ours = rows, {False: ours, True: our_worker(one_core=True)}
        self.peers, self.on_gpu = peers, on_gpu
        self.hands = [(peer, peer_worker(PEERS[peer], on_gpu), hand) for peer in peers for hand in hands_of(peer, rows)]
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

    def start_peer(self, peer: str, worker: Worker) -> None:
        about = worker.ask(action="describe")
        if "error" in about:
            self.broken[peer] = about["error"]
        self.versions |= about.get("versions", {})

    def warm_peer(self, peer: str, worker: Worker, rows: list[Message]) -> None:
        if peer in self.broken:
            return
        for row in rows:
            if "error" not in worker.ask(action="warm", **row["peer"]):
                self.checked.add((peer, row["name"]))
        self.ready_at[peer] = time.monotonic()

    def warm(self, turn: list[Message]) -> None:
        rows = [row for row in turn if not row.get("unwarmed")]
        hands = [(peer, worker, hand) for peer, worker, hand in self.hands if hand[0] in turn]
        count, queue = processes(rows, OUR_SHARE), iter(families([row for row in rows if not row.get("one_core")]))
        with ThreadPoolExecutor(len(hands) + count + 1) as pool:
            # The card may be too full for a new context once rows are running.
            for started in [pool.submit(self.start_peer, peer, worker) for peer, worker, _ in hands]:
                started.result()
            jobs = [pool.submit(self.warm_peer, *hand) for hand in hands]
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
        worker = our_worker() if row.get("alone") else self.ours[row.get("one_core", False)]
        result = time_ours(worker, row)
        # After an error the process may have a fault, which would fail every later row too.
        if row.get("alone") or result["errors"]:
            worker.close()
        for peer, worker, hand in self.hands:
            if row in hand:
                add_peer(result, peer, self.time_peer(peer, worker, row), row.get("steps", 1))
                if row is hand[-1]:
                    worker.close()
        return result

    def time_first_calls(self, rows: list[Message]) -> Iterator[Message]:
        """The new processes open the device and upload their arguments together, and are then timed one at a time."""
        with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(2 * len(rows)) as pool:
            ours = [fresh_worker(row, folder) for row in rows]
            theirs = [peer_worker(FRESH_JAX, self.on_gpu) for _ in rows if "jax" in self.peers]
            try:
                our_jobs = [pool.submit(each.ask, action="stage", name=rows[i]["name"]) for i, each in enumerate(ours)]
                jobs = [pool.submit(each.ask, action="stage", **rows[i]["peer"]) for i, each in enumerate(theirs)]
                wait(our_jobs + jobs)
                for i, row in enumerate(rows):
                    staged = our_jobs[i].result()
                    result = new_result(row, staged) if "error" in staged else time_ours(ours[i], row)
                    if theirs:
                        self.versions |= theirs[i].ask(action="describe").get("versions", {})
                        add_peer(result, "jax", jobs[i].result() or theirs[i].ask(action="time", **row["peer"]))
                    yield result
            finally:
                list(pool.map(Worker.close, ours + theirs))

    def take_turn(self, turn: list[Message]) -> Iterator[Message]:
        self.warm(turn)
        for first_calls, group in groupby(turn, lambda row: row.get("first_call")):
            rows = list(group)
            if first_calls:
                for start in range(0, len(rows), FIRST_CALLS_AT_ONCE):
                    yield from self.time_first_calls(rows[start : start + FIRST_CALLS_AT_ONCE])
            else:
                yield from map(self.time_row, rows)

    def results(self) -> Iterator[Message]:
        """The networks and the functions have turns of their own, as a card has no room for all the peers at once."""
        try:
            for _, turn in groupby(self.rows, lambda row: (is_network(row), is_function(row))):
                yield from self.take_turn(list(turn))
        finally:
            for worker in [*self.ours.values(), *(worker for _, worker, _ in self.hands)]:
                worker.close()
