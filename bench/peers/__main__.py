"""One peer's side of the benchmarks. It answers each line of JSON on its input with one on its output; run.py asks."""

import gc
import importlib
import json
import os
import sys
from typing import Any

from . import function_timing, network_timing, step_timing, timing
from .base import Peer


def answer(peer: Peer, request: dict[str, Any]) -> dict[str, Any]:
    if request["action"] == "describe":
        return {"versions": peer.versions}
    if "network" in request:
        return network_timing.answer(peer, request)
    if "call" in request:
        return function_timing.answer(peer, request)
    if "step" in request:
        return step_timing.answer(peer, request)
    name, shape, memory = request["operation"], tuple(request["shape"]), request.get("memory", "device")
    if not peer.attempts(name, shape, memory):
        return {}
    peer.begin(name, memory)
    arguments = timing.make_arguments(peer, name, shape)
    if request["action"] == "time":
        return {"us": timing.measure(peer, name, arguments)}
    timing.run_once(peer, name, arguments)
    return {}


def main(module: str, class_name: str, device: str) -> None:
    # Libraries and their compilers print, so the answers get a descriptor of their own.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    peer = getattr(importlib.import_module(f"bench.peers.{module}"), class_name)(device == "gpu")
    # As in timeit: a garbage collection of the library's own heap is no part of an operation.
    gc.disable()
    for line in sys.stdin:
        try:
            reply = answer(peer, json.loads(line))
        except Exception as problem:
            reply = {"error": f"{type(problem).__name__}: {problem}"}
        gc.collect(0)
        peer.release()
        print(json.dumps(reply), file=answers, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
