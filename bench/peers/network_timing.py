"""Times a peer's network by the rules of groups/networks.lua."""

import time
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from ..process import Message
from . import timing
from .base import Peer

WARM_UP_CALLS, ROUNDS = 6, 21


def sample(peer: Peer, call: Callable[[], Any], calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        peer.wait(call())
    return (time.perf_counter() - start) / calls


@cache
def prepared(peer: Peer, name: str) -> list[Callable[[], Any]]:
    ways = peer.networks(name)
    for call in ways:
        sample(peer, call, WARM_UP_CALLS)
    return ways


def answer(peer: Peer, request: Message) -> Message:
    ways = prepared(peer, request["network"])
    if request["action"] != "time":
        return {}
    reply = {"us": min(timing.typical(partial(sample, peer, call), rounds=ROUNDS) for call in ways)}
    return reply | ({"peak": peak} if (peak := peer.peak_bytes()) else {})
