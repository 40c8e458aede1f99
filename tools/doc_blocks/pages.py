"""Finds a page's code blocks, and the notes that stand before them."""

import re
from dataclasses import dataclass, field
from pathlib import Path

FENCE = re.compile(r"(?P<indent> *)(?P<mark>```+|~~~+)(?P<language>.*)")
SAVE = re.compile(r"<!-- save as (?P<name>\w[\w./-]*|\.\w[\w.-]*) -->")
EXCUSE = re.compile(r"<!-- (?:`(?P<command>[^`]+)` is )?not run: (?P<reason>[^;]+); covered by (?P<cover>\S+) -->")
# Each reason, with a pattern that the covering file must hold.
REASONS = {"needs a GPU": r"#gpu", "needs root": r"\bit\(", "needs other machines": r"\bit\(", "CI runs it": None}


class BlockError(Exception):
    """A block that does not work, or a note that does not hold."""


@dataclass
class Block:
    page: Path
    line: int
    language: str
    notes: list[str]
    lines: list[str] = field(default_factory=list)
    closed: bool = False

    @property
    def text(self) -> str:
        return "".join(line + "\n" for line in self.lines)


@dataclass
class Plan:
    """What a block's notes leave to do."""

    runs: str
    save_as: str | None = None
    excused: list[str] = field(default_factory=list)


def read(page: Path) -> list[Block]:
    blocks: list[Block] = []
    notes: list[str] = []
    opening = None
    for number, line in enumerate(page.read_text().splitlines(), 1):
        if opening and line.strip() == opening["mark"]:
            blocks[-1].closed, opening = True, None
        elif opening:
            blocks[-1].lines.append(line.removeprefix(opening["indent"]))
        elif opening := FENCE.fullmatch(line):
            blocks.append(Block(page, number, opening["language"].strip(), notes))
            notes = []
        elif line.lstrip().startswith("<!--"):
            notes.append(line.strip())
        elif line.strip():
            notes = []
    return blocks


def check_cover(reason: str, cover: Path, commands: list[str]) -> None:
    if reason not in REASONS:
        raise BlockError(f"'{reason}' is no reason; those are: {', '.join(REASONS)}")
    if not cover.is_file():
        raise BlockError(f"there is no {cover}")
    text = cover.read_text()
    if pattern := REASONS[reason]:
        if cover.parts[0] != "spec" or not re.search(pattern, text):
            raise BlockError(f"{cover} is not a spec that covers what {reason}")
        return
    for command in commands:
        start = " ".join(command.split()[:2])
        if cover.parts[0] not in (".ci", "spec") or not re.search(re.escape(start) + r"(?![\w-])", text):
            raise BlockError(f"CI does not run '{start}' in {cover}")


def plan(block: Block) -> Plan:
    if not block.closed:
        raise BlockError("the block has no end")
    result = Plan(block.text)
    for note in block.notes:
        if save := SAVE.fullmatch(note):
            result.save_as = save["name"]
            continue
        excuse = EXCUSE.fullmatch(note)
        if not excuse:
            raise BlockError(f"cannot read the note {note}")
        lines = result.runs.splitlines(keepends=True)
        left_out = [line for line in lines if line.startswith(excuse["command"] or "")]
        if not left_out:
            raise BlockError(f"no line starts with '{excuse['command']}'")
        check_cover(excuse["reason"], Path(excuse["cover"]), [line for line in left_out if line.strip()])
        # Blank lines keep the numbers in error messages right.
        result.runs = "".join("\n" if line in left_out else line for line in lines)
        result.excused.append(note.removeprefix("<!-- ").removesuffix(" -->"))
    return result
