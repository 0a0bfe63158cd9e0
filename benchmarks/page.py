"""Keeps each module's latest rows in results/, and writes the docs' tables and chart from them."""

import ast
import json
import re
from pathlib import Path

from benchmarks.harness import Figure, Result

HERE = Path(__file__).parent
DOCS = HERE.parent / "docs"
HEADER = "| Work | tensorfmt | Compared with | Its time | Ratio | Target |\n" + "| --- " * 6 + "|"
FIRST = ["builds", "long_builds", "cores", "nightly", "startup"]
INTRODUCTION = """# Benchmark tables

`make bench` writes this page. [Benchmarks](benchmarks.md) gives the method and the machine.
"""


def save(name: str, rows: list[Result | Figure], release: str) -> None:
    plain = {"release": release, "rows": [row._asdict() for row in rows]}
    (HERE / "results" / f"{name}.json").write_text(json.dumps(plain, indent=1) + "\n")


def load(name: str) -> tuple[str, list[Result | Figure]]:
    plain = json.loads((HERE / "results" / f"{name}.json").read_text())
    return plain["release"], [(Result if "peer" in row else Figure)(**row) for row in plain["rows"]]


def _section(name: str) -> str:
    """A module's docstring is its title and its method."""
    docstring = ast.get_docstring(ast.parse((HERE / f"bench_{name}.py").read_text())) or ""
    title, _, method = docstring.replace("``", "`").partition("\n\n")
    release, rows = load(name)
    origin = f"`make bench ONLY={name}`; measured on {release}."
    title = " ".join(title.split()).removesuffix(".")
    parts = [f"## {title}", f"{method}\n{origin}".strip(), "\n".join([HEADER, *map(str, rows)])]
    return "\n\n".join(parts) + "\n"


def _builds() -> dict[str, dict[str, Result]]:
    """By workload, and then by the way of running."""
    builds: dict[str, dict[str, Result]] = {}
    for row in load("builds")[1]:
        if isinstance(row, Result):
            workload, _, way = row.work.rpartition(", ")
            builds.setdefault(workload, {})[way] = row
    return builds


def _headline() -> str:
    builds = _builds()
    ways = list(next(iter(builds.values())))
    lines = [f"| Workload | The script | {' | '.join(ways)} |", "| --- " * (len(ways) + 2) + "|"]
    for workload, rows in builds.items():
        cells = [f"{row.ours:.1f} s, {row.theirs / row.ours:.2f}x" for row in rows.values()]
        lines.append(f"| {workload} | {rows[ways[0]].theirs:.1f} s | {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


def _draw_chart() -> None:
    from matplotlib.figure import Figure as Chart

    builds, chart = _builds(), Chart((8, 3), layout="constrained")
    axes, ways = chart.subplots(), list(next(iter(builds.values())))
    for number, way in enumerate(ways):
        ratios = [rows[way].theirs / rows[way].ours for rows in builds.values()]
        places = [place + (number - 1) * 0.27 for place in range(len(builds))]
        bars = axes.bar(places, ratios, 0.25, label=way.replace("`", ""))
        axes.bar_label(bars, fmt="%.1f", fontsize=8)
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set_xticks(range(len(builds)), [workload.replace("`", "") for workload in builds])
    axes.set_ylabel("times as fast as the script")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    chart.savefig(DOCS / "benchmarks.png", dpi=100)


def write_pages() -> None:
    others = sorted(
        path.stem for path in (HERE / "results").glob("*.json") if path.stem not in FIRST
    )
    sections = map(_section, [*FIRST, *others])
    (DOCS / "benchmark-tables.md").write_text("\n".join([INTRODUCTION, *sections]))
    page = DOCS / "benchmarks.md"
    page.write_text(
        re.sub(r"^\| Workload .*?\n(?=\n)", _headline(), page.read_text(), flags=re.M | re.S)
    )
    _draw_chart()
