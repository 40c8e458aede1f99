"""The tables that a run prints."""

from .process import Message
from .targets import Target, fastest, meets, ratio, speedup, targets

COLUMNS = ("cupy", "torch", "torch.compile", "jax")
ROW = "{:34}{:>10}{:>7}{:>10}{:>10}{:>10}{:>10}{:>7}{:>10}{:>7}  {}"
HEADER = ROW.format(
    "row (microseconds)", "Perigee", "GB/s", "CuPy", "PyTorch", "compiled", "JAX", "lead", "floor", "cost", ""
)
# A smaller change than this is as likely to be the machine's.
NOISE = 1.1


def number(value: float | None) -> str:
    """At least three digits."""
    if value is None:
        return "-"
    return f"{value:,.{0 if value >= 99.95 else 1 if value >= 9.995 else 2 if value >= 0.1 else 3}f}"


def bandwidth(row: Message) -> float | None:
    return float(row["bytes"] / row["us"] / 1e3) if "bytes" in row and "us" in row else None


def side(row: Message, peer: str) -> str:
    return "failed" if peer in row["errors"] else number(row["peers"].get(peer))


def bound(goal: Message) -> str:
    unit = " ms" if goal["against"] == "millisecond" else ""
    return f"<= {goal['most']:.3g}{unit}" if "most" in goal else f">= {goal['least']:.3g}"


def row_line(row: Message, rows: dict[str, Message]) -> str:
    """`lead` is our speed over the fastest peer's, and `cost` our time over the best floor's."""
    floor = fastest(row["floors"])
    notes = [f"NumPy {side(row, 'numpy')}"] if "numpy" in row["peers"] else []
    for goal in row["goals"]:
        figure = ratio(row, goal, rows)
        if figure is not None and goal["against"] == "row":
            notes.append(f"{figure:.0%} of {goal['row']}")
        if figure is not None and not goal.get("mean") and not meets(goal, figure):
            notes.append(f"MISSED {bound(goal)}")
    notes += [row["note"]] if row["note"] else []
    notes += [f"{name} FAILED: {' '.join(error.split())[:300]}" for name, error in row["errors"].items()]
    ours = number(row.get("us")), number(bandwidth(row))
    floors = number(floor and floor[1]), number(ratio(row, {"against": "floor", "most": 1}, rows))
    peers = [side(row, peer) for peer in COLUMNS]
    return ROW.format(row["name"], *ours, *peers, number(speedup(row)), *floors, "; ".join(notes)).rstrip()


def worst_rows(target: Target) -> str:
    if len(target.ratios) < 2 or target.goal.get("mean"):
        return ""
    missed = sorted(target.missed, key=target.ratios.__getitem__, reverse="most" in target.goal)
    return ", ".join(f"{name} {target.ratios[name]:.2f}" for name in missed) or str(target.worst)


def summary(result: Message) -> str:
    line = "{:52}{:>10}{:>8}  {:8} {}"
    lines = [line.format("target", "wanted", "got", "", "the rows that miss, or the worst")]
    for t in targets(result):
        lines.append(line.format(t.goal["title"], bound(t.goal), number(t.figure), t.verdict, worst_rows(t)).rstrip())
    return "\n".join(lines)


def machine(result: Message) -> str:
    about = result["hardware"]
    card = f"{about['gpu']} with driver {about['driver']}, and " if about["gpu"] else ""
    return f"{card}{about['cores']} cores of {about['cpu']}"


def table(result: Message) -> str:
    rows = {row["name"]: row for row in result["rows"]}
    return "\n".join([machine(result), HEADER.rstrip(), *(row_line(row, rows) for row in rows.values())])


def comparison(current: Message, previous: Message) -> str:
    before = {row["name"]: row.get("us") for row in previous["rows"]}
    line = "{:34}{:>10}{:>10}{:>7}  {}"
    lines, regressions = [line.format("row (microseconds)", "current", "previous", "ratio", "").rstrip()], 0
    for row in current["rows"]:
        now, then = row.get("us"), before.get(row["name"])
        change = now / then if now and then else None
        worse = bool(then) and (change is None or change > NOISE)
        regressions += worse
        flag = "REGRESSION" if worse else "faster" if change and change < 1 / NOISE else ""
        lines.append(line.format(row["name"], number(now), number(then), number(change), flag).rstrip())
    lines.append(f"Regressions, which fail or take over {NOISE} times as long: {regressions}")
    if machine(current) != machine(previous):
        lines.append(f"The previous run was on other hardware: {machine(previous)}")
    return "\n".join(lines)
