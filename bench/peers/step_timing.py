"""Makes the arguments of a peer's whole step, and checks or times it."""

import time
from typing import Any

import numpy as np

from .. import check
from ..process import Message
from . import timing
from .base import Function, Peer
from .steps import UPDATED

# As in steps/rows.lua.
QUEUED_CALLS, QUEUED_ROUNDS = 40, 21
# torch.compile runs a function once, captures it in the next call, and replays it in the third.
CALLS_TO_CAPTURE = 3


def make_argument(peer: Peer, described: Message, size: str) -> Any:
    """As steps/arguments.lua does. Small arguments all come from the host, which compiles nothing."""
    shape, low, high = tuple(map(int, described["shape"])), described.get("low", 0), described.get("high", 1)
    if "values" in described:
        return peer.upload(np.array(described["values"], np.float32).reshape(shape))
    if "indices" in described:
        return peer.upload(np.random.default_rng().integers(described["indices"], size=shape))
    if size == "small":
        return peer.upload(np.random.default_rng().uniform(low, high, shape).astype(np.float32))
    return peer.random("floats", shape) * (high - low) + (high + low) / 2


class Trial:
    """One step with its arguments, which are on the device when this has been made."""

    def __init__(self, peer: Peer, request: Message, function: Function) -> None:
        self.peer, self.name, self.size = peer, request["step"], request["size"]
        self.updated = UPDATED.get(self.name, 0)
        self.function = function
        self.arguments: list[Any] = []
        for each in request["arguments"]:
            same = each.get("same_as")
            self.arguments.append(self.arguments[same - 1] if same else make_argument(peer, each, self.size))
            peer.wait(self.arguments[-1])

    def sample(self, calls: int) -> float:
        """Gives the seconds for one call."""
        function, arguments, updated, wait = self.function, self.arguments, self.updated, self.peer.wait
        queues = self.size == "large"
        calls = QUEUED_CALLS if queues else calls
        start = time.perf_counter()
        for call in range(1, calls + 1):
            result = function(*arguments)
            if updated:
                # JAX has taken the old arrays.
                arguments[:updated] = result
            if not queues or call == calls:
                wait(result)
        return (time.perf_counter() - start) / calls

    def run_once(self) -> None:
        """Raises if a small result differs from NumPy's."""
        if self.size != "small":
            self.sample(1)
            return
        expected = check.reference(self.name, [self.peer.to_numpy(each) for each in self.arguments])
        results = check.as_tuple(self.function(*self.arguments))
        self.arguments[: self.updated] = results[: self.updated]
        check.compare([self.peer.to_numpy(each) for each in results], expected)


# The trial whose first call is the next to be timed.
staged: list[Trial] = []


def answer(peer: Peer, request: Message) -> Message:
    peer.begin(request["step"], "device")
    if staged:
        trial = staged.pop()
        seconds = trial.sample(1)
        trial.run_once()
        return {"us": 1e6 * seconds}
    trials = (Trial(peer, request, function) for function in peer.steps(request["step"], request["captured"]))
    if request["action"] == "time":
        rounds = QUEUED_ROUNDS if request["size"] == "large" else timing.ROUNDS
        return {"us": min(timing.typical(trial.sample, rounds=rounds) for trial in trials)}
    if request["action"] == "stage":
        staged.append(next(trials))
        return {}
    for trial in trials:
        for _ in range(CALLS_TO_CAPTURE if request["captured"] else 1):
            trial.run_once()
    return {}
