"""Talks to one LuaJIT process, which runs server.lua."""

import contextlib
import json
import math
import subprocess
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

HERE = Path(__file__).resolve().parent
COMMAND = [HERE.parent.parent / "bin" / "perigee", HERE / "server.lua"]
PATIENCE_SECONDS = 120


class LuaError(Exception):
    """The program raised."""


class CrashError(Exception):
    """The process died, or hung and was killed."""


def read_reply(stream: IO[bytes]) -> list[Any]:
    results: list[Any] = []
    while True:
        kind, _, rest = stream.readline().decode(errors="replace").strip().partition(" ")
        if kind == "array":
            name, *extents = rest.split()
            dtype, shape = np.dtype(name), [int(extent) for extent in extents]
            results.append(np.frombuffer(stream.read(math.prod(shape) * dtype.itemsize), dtype).reshape(shape))
        elif kind == "value":
            results.append(json.loads(rest, object_hook=lambda parts: complex(**parts)))
        elif kind == "done":
            return results
        elif kind == "error":
            raise LuaError(rest)
        else:
            raise EOFError


class Session:
    """Starts the process when it is first needed, and again after `close` or a crash."""

    def __init__(self) -> None:
        self.process: subprocess.Popen[bytes] | None = None

    def run(self, program: str, inputs: Sequence[bytes] = ()) -> list[Any]:
        self.process = process = self.process or subprocess.Popen(
            COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert process.stdin
        assert process.stdout
        parts = [program.encode(), *inputs]
        watchdog = threading.Timer(PATIENCE_SECONDS, process.kill)
        watchdog.start()
        try:
            process.stdin.write(b" ".join(b"%d" % len(part) for part in parts) + b"\n" + b"".join(parts))
            process.stdin.flush()
            return read_reply(process.stdout)
        except (EOFError, BrokenPipeError):
            self.close()
            raise CrashError(f"LuaJIT ended with status {process.returncode}") from None
        finally:
            watchdog.cancel()

    def close(self) -> None:
        if self.process:
            with contextlib.suppress(BrokenPipeError):
                self.process.communicate()
        self.process = None
