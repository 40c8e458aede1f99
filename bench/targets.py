"""Works out the ratio of each row to each of its goals, and whether each target is met. goals.lua lists them."""

import statistics
from dataclasses import dataclass

from .process import Message

EAGER = ("cupy", "torch")


@dataclass(frozen=True)
class Target:
    """`figure` is the mean or the worst of the rows that could be judged, which `ratios` holds."""

    goal: Message
    ratios: dict[str, float]
    figure: float | None
    worst: str | None
    missed: list[str]
    verdict: str


def fastest(times: dict[str, float]) -> tuple[str, float] | None:
    return min(times.items(), key=lambda side: side[1], default=None)


def ratio(row: Message, goal: Message, rows: dict[str, Message]) -> float | None:
    """Our speed over the other's for a goal with `least`, and our time over the other's for one with `most`."""
    if goal["against"] == "live":
        return float(row["memory"]) if "memory" in row else None
    if goal["against"] == "peak":
        peaks = row.get("peer_peaks")
        return float(row["peak"] / min(peaks.values())) if peaks and "peak" in row else None
    if goal["against"] == "row":
        other = rows.get(goal["row"], {})
        times = {"row": other["us"] * row["bytes"] / other["bytes"]} if "us" in other else {}
    else:
        eager = {peer: us for peer, us in row["peers"].items() if peer in EAGER}
        sides = {"peer": row["peers"], "eager": eager, "floor": row["floors"], "millisecond": {"clock": 1000}}
        times = sides[goal["against"]]
    if not times or "us" not in row:
        return None
    relative = float(max(row["us"] - goal.get("slack", 0), 0) / min(times.values()))
    return relative if "most" in goal else 1 / relative


def meets(goal: Message, figure: float) -> bool:
    return bool(figure <= goal["most"] if "most" in goal else figure >= goal["least"])


def judge(goal: Message, members: list[tuple[Message, Message]], rows: dict[str, Message], total: int) -> Target:
    ratios = {row["name"]: r for row, own in members if (r := ratio(row, own, rows)) is not None}
    failed = any("perigee" in row["errors"] for row, _ in members)
    if not ratios:
        return Target(goal, {}, None, None, [], "FAILED" if failed else "not measured")
    worst = (max if "most" in goal else min)(ratios, key=ratios.__getitem__)
    figure = statistics.geometric_mean(ratios.values()) if goal.get("mean") else ratios[worst]
    missed = [] if goal.get("mean") else [name for name in ratios if not meets(goal, ratios[name])]
    verdict = "FAILED" if failed else "met" if meets(goal, figure) else "missed"
    if len(ratios) < total:
        verdict += f" ({len(ratios)} of {total} rows)"
    return Target(goal, ratios, figure, worst, missed, verdict)


def targets(result: Message) -> list[Target]:
    """One for each goal that some row of the result has."""
    rows = {row["name"]: row for row in result["rows"]}
    members: dict[str, list[tuple[Message, Message]]] = {}
    for row in result["rows"]:
        for goal in row["goals"]:
            members.setdefault(goal["title"], []).append((row, goal))
    judged = [judge(some[0][1], some, rows, result["rows_in_target"][title]) for title, some in members.items()]
    return sorted(judged, key=lambda target: int(target.goal["order"]))


def speedup(row: Message) -> float | None:
    """Over the fastest peer."""
    return ratio(row, {"against": "peer"}, {})
