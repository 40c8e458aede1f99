"""Writes a result's figures into a Markdown page, between its markers, and the chart beside that page."""

import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path

from .chart import chart
from .process import Message
from .results import UsageError
from .targets import fastest, ratio, speedup, targets
from .text import COLUMNS, bandwidth, bound, machine, number, side

BEGIN, END = "<!-- Figures made by the benchmark: begin -->", "<!-- Figures made by the benchmark: end -->"
NAMES = {"cupy": "CuPy", "torch": "PyTorch", "torch.compile": "torch.compile", "jax": "JAX", "numpy": "NumPy"}
AWKWARD = {"odd": "10,007×9,973", "offset": "Off by one", "float64": "float64", "float16": "float16"}  # noqa: RUF001
# How the names of the whole steps' rows begin.
STEP, FIRST_CALL, GRAPH, FIRST_GRAPH_CALL = "step-", "first-call-", "graph-", "first-graph-call-"
NETWORK, FUNCTION = "network/", "function/"
STEP_LEAD = "Each step is written in plain operators. The lead is Perigee's speed over the faster peer's."
GRAPH_LEAD = (
    "The same functions under `gpu.graph`. At the small size, `torch.compile` has the better of its times with and\n"
    "without CUDA graphs."
)
FIRST_CALL_LEAD = (
    "The first call of each small step, in a new process with an empty kernel cache. The device is already open,\n"
    "and the arguments have been uploaded from the host, which compiles nothing on either side."
)

Rows = dict[str, Message]


def section(title: str, lead: str, header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    """Empty if the result has no rows for it."""
    body = ["| " + " | ".join(cells) + " |" for cells in lines]
    head = [f"## {title}", "", lead, "", "| " + " | ".join(header) + " |", "|" + "---|" * len(header)]
    return "\n".join(head + body) if body else ""


def ours(row: Message | None) -> str:
    return "-" if row is None else "failed" if "perigee" in row["errors"] else number(row["us"])


def share(row: Message | None, rows: Rows, other: str) -> str:
    figure = ratio(row, {"against": "row", "row": other}, rows) if row and "bytes" in row else None
    return "-" if figure is None else f"{figure:.0%}"


def mean_lead(rows: Iterable[Message]) -> str | None:
    leads = [lead for row in rows if (lead := speedup(row))]
    return number(statistics.geometric_mean(leads)) if leads else None


def target_table(result: Message) -> str:
    lines = []
    for target in targets(result):
        which = target.missed or ([str(target.worst)] if len(target.ratios) > 1 and not target.goal.get("mean") else [])
        verdict = target.verdict if target.verdict == "met" else f"**{target.verdict}**"
        wanted = bound(target.goal).replace("<=", "≤").replace(">=", "≥")
        named = ", ".join(f"`{name}`" for name in which)
        lines.append([target.goal["title"], wanted, number(target.figure), verdict, named])
    lead = (
        "A figure with ≥ is Perigee's speed over the other side's, and one with ≤ its time over the other side's.\n"
        "It is the worst row's, unless it is a mean, which is geometric."
    )
    return section("Targets", lead, ["Target", "Wanted", "Measured", "", "Rows that miss, or the worst"], lines)


def losses(rows: Rows) -> str:
    lines = []
    for row in sorted(rows.values(), key=lambda row: speedup(row) or 1):
        best, lead = fastest(row["peers"]), speedup(row)
        if best and lead and lead < 1:
            lines.append([f"`{row['name']}`", ours(row), NAMES[best[0]], number(best[1]), f"{1 / lead:.3f}"])
    header = ["Row", "Perigee", "Peer", "Its time", "Its lead"]
    return section("Where a peer still wins", "Every such row, however small the gap.", header, lines)


def against_peers(title: str, lead: str, chosen: list[Message], rows: Rows, with_share: bool) -> str:
    header = ["Row", "Perigee", *(NAMES[peer] for peer in COLUMNS), "Lead"] + ["Of a copy"] * with_share
    lines = [
        [f"`{row['name']}`", ours(row), *(side(row, peer) for peer in COLUMNS), number(speedup(row))]
        + [share(row, rows, "bandwidth/copy") if not row["floors"] else "-"] * with_share
        for row in chosen
    ]
    return section(title, lead, header, lines)


def whole_steps(title: str, lead: str, prefix: str, rows: Rows) -> str:
    lines, means = [], []
    for name, row in rows.items():
        if name.startswith(prefix):
            cost = number(ratio(row, {"against": "floor", "most": 1}, rows))
            sides = [ours(row), side(row, "torch.compile"), side(row, "jax")]
            lines.append([f"`{name}`", *sides, number(speedup(row)), cost, row["note"]])
    for size in ("small", "large"):
        if mean := mean_lead(row for name, row in rows.items() if name.startswith(prefix) and name.endswith(size)):
            means.append(f"{mean} at the {size} size")
    lead += f"\nIts geometric mean is {' and '.join(means)}." if means else ""
    header = ["Row", "Perigee", "torch.compile", "JAX", "Lead", "Time over a floor's", "Note"]
    return section(title, lead, header, lines)


def first_calls(title: str, lead: str, prefix: str, rows: Rows) -> str:
    chosen = [row for name, row in rows.items() if name.startswith(prefix)]
    lead += f"\nThe geometric mean of the lead is {mean}." if (mean := mean_lead(chosen)) else ""
    lines = [[f"`{row['name']}`", ours(row), side(row, "jax"), number(speedup(row)), row["note"]] for row in chosen]
    return section(title, lead, ["Row", "Perigee", "JAX", "Lead", "Note"], lines)


def networks(rows: Rows) -> str:
    lines = []
    for name, row in rows.items():
        if name.startswith(NETWORK):
            peaks = [row.get("peak"), min(row.get("peer_peaks", {}).values(), default=None)]
            sides = [ours(row), *(side(row, peer) for peer in ("torch", "torch.compile", "jax"))]
            lines.append([f"`{name}`", *sides, number(speedup(row)), *(number(peak and peak / 1e6) for peak in peaks)])
    header = ["Row", "Perigee", "PyTorch", "torch.compile", "JAX", "Lead", "Peak, MB", "PyTorch's least"]
    return section("Networks", "The lead is Perigee's speed over the fastest peer's.", header, lines)


def memory_kinds(rows: Rows) -> str:
    lines = []
    for family in (name.removesuffix("/unified") for name in rows if name.endswith("/unified")):
        if family + "/small" not in rows:
            continue
        small, unified, host = (rows.get(f"{family}/{kind}") for kind in ("small", "unified", "host"))
        lines.append([f"`{family}`", ours(small), ours(unified), side(rows[family + "/unified"], "cupy"), ours(host)])
    header = ["Row", "Device", "Unified", "CuPy, unified", "Host"]
    return section("Kinds of memory", "The small size, with the inputs in each kind.", header, lines)


def generality(rows: Rows) -> str:
    lines = [
        [f"`{family}`", number(bandwidth(rows.get(family + "/large", {})))]
        + [share(rows.get(f"{family}/{variant}"), rows, family + "/large") for variant in AWKWARD]
        for family in dict.fromkeys(name.partition("/")[0] for name in rows if name.partition("/")[2] in AWKWARD)
    ]
    lead = "Each one's bandwidth, as a share of the large float32 row's."
    return section("Other sizes, offsets and dtypes", lead, ["Row", "Large, GB/s", *AWKWARD.values()], lines)


def against_floors(rows: Rows) -> str:
    lines = []
    for name, row in rows.items():
        floor = fastest(row["floors"])
        if (floor or name.startswith(("startup/", "bandwidth/", "graph/"))) and not name.startswith("visible/"):
            cost = number(ratio(row, {"against": "floor", "most": 1}, rows))
            lines.append(
                [f"`{name}`", ours(row), f"{floor[0]}: {number(floor[1])}" if floor else "-", cost, row["note"]]
            )
    lead = "The cost is Perigee's time over the floor's."
    return section("Against floors", lead, ["Row", "Perigee", "Floor", "Cost", "Note"], lines)


def visible_copies(rows: Rows) -> str:
    cells: dict[str, dict[str, str]] = {}
    for name, row in rows.items():
        if name.startswith("visible/"):
            case, _, size = name.rpartition("-")
            cells.setdefault(case, {})[size] = f"{ours(row)} / {number(min(row['floors'].values(), default=None))}"
    sizes = list(dict.fromkeys(size for by_size in cells.values() for size in by_size))
    lead = (
        "Each cell has Perigee's time, and then that of the better of `memcpy` and the driver. `on-host` includes the\n"
        "host's next read of the target, and `on-device` a kernel on each unified array before the copy."
    )
    lines = [[f"`{case}`", *(by_size.get(size, "-") for size in sizes)] for case, by_size in cells.items()]
    return section("Copies that the CPU can reach", lead, ["Row", *sizes], lines)


def figures(result: Message, chart_name: str) -> str:
    rows = {row["name"]: row for row in result["rows"]}
    versions = ", ".join(f"{name} {version}" for name, version in sorted(result["versions"].items()))
    apart = (STEP, FIRST_CALL, GRAPH, FIRST_GRAPH_CALL, NETWORK, FUNCTION)
    operations = [row for name, row in rows.items() if not name.startswith(apart)]
    contested = [row for row in operations if row["peers"].keys() & COLUMNS]
    small, large = ([row for row in contested if row["name"].endswith(size)] for size in ("/small", "/large"))
    scatter = [row for row in contested if row["name"].endswith(("/ordered", "/atomic"))]
    rest = [row for row in contested if row not in small + large + scatter and not row["name"].endswith("/unified")]
    one_core = [[f"`{name}`", ours(row), side(row, "numpy")] for name, row in rows.items() if name.endswith("/cpu")]
    files = [
        [f"`{name}`", ours(row), side(row, "numpy"), number(speedup(row)), row["note"]]
        for name, row in rows.items()
        if "-structs-" in name or "-csv-" in name
    ]
    failures = [
        [f"`{name}`", NAMES[peer], " ".join(error.replace("|", " ").split())[:100]]
        for name, row in rows.items()
        for peer, error in row["errors"].items()
        if peer in NAMES
    ]
    parts = [
        f"From `{result['command']}` on {result['date']}: {machine(result)}.\n{versions}.\nTimes are in microseconds.",
        f"![Perigee's speed over the fastest peer's, row by row]({chart_name})",
        target_table(result),
        losses(rows),
        against_peers("Small arrays", "The lead is Perigee's speed over the fastest peer's.", small, rows, False),
        against_peers("Large arrays", "The last column is the share of a copy's bandwidth.", large, rows, True),
        whole_steps("Whole steps", STEP_LEAD, STEP, rows),
        first_calls("First calls", FIRST_CALL_LEAD, FIRST_CALL, rows),
        whole_steps("Whole steps as graphs", GRAPH_LEAD, GRAPH, rows),
        first_calls("First calls of graphs", "The same under `gpu.graph`, with its tracing.", FIRST_GRAPH_CALL, rows),
        networks(rows),
        against_peers(
            "Statistics, signals and sparse matrices",
            "The lead is Perigee's speed over the fastest peer's.",
            [row for name, row in rows.items() if name.startswith(FUNCTION)],
            rows,
            False,
        ),
        against_peers(
            "Programs, launches and waits",
            "A launch is the host's time alone, and a sync has nothing to wait for.",
            rest,
            rows,
            False,
        ),
        against_peers(
            "Adding at repeated indices",
            "The peers are in their deterministic modes in the `ordered` rows, and their default ones in the others.",
            scatter,
            rows,
            False,
        ),
        memory_kinds(rows),
        generality(rows),
        section("The CPU back end", "On one core, with 2^24 elements.", ["Row", "Perigee", "NumPy"], one_core),
        section("Files", "The peer is NumPy.", ["Row", "Perigee", "NumPy", "Lead", "Note"], files),
        against_floors(rows),
        visible_copies(rows),
        section("Where a peer failed", "It has no time in these.", ["Row", "Peer", "Error"], failures),
    ]
    return "\n\n".join(filter(None, parts))


def publish(result: Message, page: Path) -> None:
    if not result["complete"]:
        raise UsageError("that run was cut short, so its figures are not published")
    picture = page.with_suffix(".svg")
    try:
        head, _, rest = page.read_text().partition(BEGIN)
        _, found, tail = rest.partition(END)
        if not found:
            raise UsageError(f"{page} needs the line {BEGIN} and then the line {END}")
        new_page, new_picture = f"{head}{BEGIN}\n\n{figures(result, picture.name)}\n\n{END}{tail}", chart(result)
        picture.write_text(new_picture)
        page.write_text(new_page)
    except OSError as problem:
        raise UsageError(f"cannot update {problem.filename}: {problem.strerror}") from None
    print(f"Wrote {page} and {picture}")
