"""Runs a block of each language as a reader would, against an installed copy, and writes only in scratch folders."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from .pages import BlockError

BLOCK_SECONDS = 300

# Stands in for sudo: make installs under DESTDIR, and apt-get only checks that CI installs those packages too.
SUDO = """#!/bin/sh
case $1 in
  make) DESTDIR=$HOME/root exec "$@" ;;
  apt | apt-get)
    for word; do
      case $word in apt | apt-get | update | install | -*) continue ;; esac
      tr -s ' ()' '\\n' < tools/packages | grep -qFx "$word" || { echo "tools/packages lacks $word"; exit 1; }
    done ;;
  *) echo "sudo $1 cannot be run here; give it a note" && exit 1 ;;
esac
"""


def call(command: list[str], folder: Path, environment: dict[str, str]) -> str:
    """Gives what the command printed. At the time limit its children end with it."""
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        child = subprocess.Popen(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=0
        )
        try:
            ending = f"exit status {status}" if (status := child.wait(BLOCK_SECONDS)) else None
        except subprocess.TimeoutExpired:
            os.killpg(child.pid, signal.SIGKILL)
            ending = f"no end after {BLOCK_SECONDS} s"
        log.seek(0)
        output = log.read()
    if ending:
        raise BlockError(f"{ending}\n{output}")
    return output


def install(prefix: Path) -> dict[str, str]:
    """Installs the build, and gives the environment of a machine that has it in /usr/local."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "MFLAGS"))}
    call(["tools/install", "all", "build/release", str(prefix), f"{prefix}/lib", ""], Path.cwd(), environment)
    (prefix / "bin/sudo").write_text(SUDO)
    (prefix / "bin/sudo").chmod(0o755)
    return environment | {
        "PATH": f"{prefix}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "LUA_PATH": f"{prefix}/share/lua/5.1/?.lua;{prefix}/share/lua/5.1/?/init.lua;;",
        "LUA_CPATH": ";;",
        "LD_LIBRARY_PATH": f"{prefix}/lib",
        "PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig",
        "PYTHON": sys.executable,
        "PERIGEE_DEVICE": "cpu",
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
        "OMPI_MCA_mpi_yield_when_idle": "1",
        # Shared memory and the loopback interface only.
        "OMPI_MCA_plm": "isolated",
        "OMPI_MCA_pml": "ob1",
        "OMPI_MCA_btl": "self,vader",
        "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
        "OMPI_MCA_osc": "^ucx",
        "OMPI_MCA_oob_tcp_if_include": "lo",
    }


class Reader:
    """Goes through one page. Its shell blocks share a home folder and a copy of the checkout."""

    def __init__(self, home: Path, environment: dict[str, str]) -> None:
        self.home = home
        self.environment = environment | {"HOME": str(home), "PREFIX": f"{home}/prefix"}

    @cached_property
    def checkout(self) -> Path:
        """It has the objects and their time stamps, so that make finds little to do."""
        copy = self.home / "perigee"
        shutil.copytree(".", copy, ignore=lambda folder, _: [".git", "build", "scratch"] if folder == "." else [])
        call(["tools/copy-build", str(copy)], Path.cwd(), self.environment)
        commit = "git -c user.name=reader -c user.email= commit -q -m copy"
        call(["sh", "-c", f"git init -q && git add -A && {commit}"], copy, self.environment)
        return copy

    def save(self, name: str, text: str) -> None:
        (self.checkout / name).parent.mkdir(parents=True, exist_ok=True)
        (self.checkout / name).write_text(text)

    def alone(self, name: str, text: str, command: str) -> str:
        folder = Path(tempfile.mkdtemp(dir=self.home))
        (folder / name).write_text(text)
        return call(["sh", "-c", command], folder, self.environment)

    def lua(self, text: str) -> None:
        opening = 'gpu = require("perigee"); '
        if re.search(r"^(describe|it)\(", text, re.MULTILINE):
            self.alone("block_spec.lua", opening + text, "busted --lua=luajit block_spec.lua")
            return
        printed = " ".join(self.alone("block.lua", opening + text, "perigee block.lua").split())
        for promised in re.findall(r"--> (.*)", text):
            if f" {' '.join(promised.split())} " not in f" {printed} ":
                raise BlockError(f"it does not print '{promised}', but: {printed}")

    def cuda(self, text: str) -> None:
        self.alone("block.cu", text, """luajit -e 'require("perigee").module(io.read("*a"))' < block.cu""")

    def c(self, text: str) -> None:
        flags = "-Wall -Werror block.c $(pkg-config --cflags --libs perigee luajit)"
        whole = re.search(r"\bmain\(", text)
        self.alone("block.c", text, f"cc {flags} && ./a.out" if whole else f"cc -shared -fPIC {flags}")

    def python(self, text: str) -> None:
        self.alone("block.py", text, "$PYTHON block.py")

    def sh(self, text: str) -> None:
        call(["bash", "-e", "-o", "pipefail", "-c", text], self.checkout, self.environment)

    def json(self, text: str) -> None:
        try:
            json.loads(text)
        except ValueError as problem:
            raise BlockError(str(problem)) from None

    def runner(self, language: str) -> Callable[[str], None]:
        known = {run.__name__: run for run in (self.lua, self.cuda, self.c, self.python, self.sh, self.json)}
        if language not in known:
            raise BlockError(f"the language must be {', '.join(known)}, or text for output; got '{language}'")
        return known[language]

    def parse(self, language: str, text: str) -> None:
        """All that can be done for a block that is not run whole."""
        if language == "lua":
            self.alone("block.lua", text, "luajit -b block.lua block.raw")
        elif language == "sh":
            self.alone("block.sh", text, "bash -n block.sh")
        elif language == "json":
            self.json(text)
