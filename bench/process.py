"""A child process that answers requests, each a line of JSON."""

import json
import os
import subprocess
import tempfile
import threading
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
# Longer than the slowest import and compile on a busy machine.
PATIENCE_SECONDS = 180

Message = dict[str, Any]


class Worker:
    """It starts at the first request, and again at the next one after it has ended."""

    def __init__(self, command: list[str], environment: dict[str, str] | None = None) -> None:
        self.command, self.environment = command, os.environ | (environment or {})
        self.process: subprocess.Popen[str] | None = None
        self.log = tempfile.TemporaryFile()  # noqa: SIM115

    def ask(self, **request: Any) -> Message:
        """What goes wrong comes back as {"error": ...}."""
        try:
            line = self.exchange(json.dumps(request))
        except BrokenPipeError:
            line = ""
        except OSError as problem:
            return {"error": str(problem)}
        if line.startswith("{"):
            reply: Message = json.loads(line)
            return reply
        status = self.close()
        self.log.seek(0)
        said = [text for text in self.log.read().decode(errors="replace").splitlines() if text[:1].strip()]
        return {"error": f"the process ended with status {status}: {' '.join(said[-2:])}"}

    def exchange(self, line: str) -> str:
        if self.process is None:
            pipe = subprocess.PIPE
            self.process = subprocess.Popen(
                self.command, stdin=pipe, stdout=pipe, stderr=self.log, text=True, cwd=ROOT, env=self.environment
            )
        assert self.process.stdin and self.process.stdout
        watchdog = threading.Timer(PATIENCE_SECONDS, self.process.kill)
        watchdog.start()
        try:
            print(line, file=self.process.stdin, flush=True)
            return str(self.process.stdout.readline())
        finally:
            watchdog.cancel()

    def close(self) -> int | None:
        """Ends the process, and gives its status. It holds nothing worth the time that a clean exit takes."""
        process, self.process = self.process, None
        if process is None:
            return None
        process.kill()
        return process.wait()
