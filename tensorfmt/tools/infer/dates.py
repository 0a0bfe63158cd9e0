"""Turns date folders, such as ``dt=2026-12-01/`` or ``2026/12/01/09/``, into a window."""

import datetime
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from tensorfmt import storage
from tensorfmt.formats.sourcing.opening import NamedFile
from tensorfmt.spec.variables import escape_braces, fill_period
from tensorfmt.spec.window import MOST_PERIODS, Window
from tensorfmt.tools.infer.draft import Draft, Key, guess
from tensorfmt.tools.infer.layout import DataFiles, common_start
from tensorfmt.wording import listed

READY = "_SUCCESS"
_NEXT = r"/(?:\w+=)?"
_DATED = re.compile(
    r"(?P<above>(?:[^/]*/)*?)(?P<key>\w+[=_-])??(?P<year>(?:19|20)\d\d)"
    rf"(?P<to_month>[-_.]?|{_NEXT})(?P<month>\d\d|(?<=[/=])\d)"
    rf"(?P<to_day>[-_.]?|{_NEXT})(?P<day>\d\d|(?<=[/=])\d)"
    r"(?:(?P<to_hour>[-_T ]?|/(?:(?:h|hh|hr|hour)=)?)(?P<hour>\d\d|(?<=[/=])\d))?/",
    re.I,
)


class Dated(NamedTuple):
    """A window's source."""

    files: list[NamedFile]  # of the periods that are ready
    keys: list[Key]
    folder_keys: set[str]  # the key=value folders that spell the date


def find_window(data: DataFiles, draft: Draft) -> Dated | None:
    """If every file lies in a date folder. The window spans them all, and names absent days."""
    found = [match for _, name in data.files if (match := _DATED.match(name))]
    if len(found) < len(data.files):
        return None
    try:
        times = list(map(_time_of, found))
    except ValueError:
        return None
    markers = _markers(data)
    hourly = all(match["hour"] for match in found)
    if hourly and found[0]["to_hour"].startswith("/"):
        hourly = not any(m.string[: m.end("day") + 1] in markers for m in found)  # whole days
    window = Window(hours=1) if hourly else Window(days=1)
    ends = [match.end() if hourly else match.end("day") + 1 for match in found]
    periods = defaultdict[str, list[tuple[NamedFile, str]]](list)
    for entry, time, end in zip(data.files, times, ends, strict=True):
        periods[window.label(time)].append((entry, entry[1][:end]))
    template = _template(data, found, hourly, periods)
    if template is None:
        return None

    def is_ready(period: str) -> bool:
        own = {name.rpartition("/")[0] + "/" for (_, name), _ in periods[period]}
        return own <= markers or {folder for _, folder in periods[period]} <= markers

    ready = [period for period in sorted(periods) if is_ready(period)]
    uses_markers = len(ready) * 2 >= len(periods)
    ready = ready if uses_markers else sorted(periods)
    step = datetime.timedelta(hours=1 if hourly else 24)
    first, last = (datetime.datetime.fromisoformat(period) for period in (min(periods), ready[-1]))
    if (count := (last - first) // step + 1) > MOST_PERIODS:
        return None
    unit, spanned = window.unit, [window.label(first + n * step) for n in range(count)]
    draft.leave_out(
        sorted(periods.keys() - set(ready)), f"no {READY} file marks the {unit} as ready"
    )
    draft.tables["window"] = [guess(f"{unit}s", count, f"all from {spanned[0]} to {spanned[-1]}")]
    if absent := sorted(set(spanned) - set(ready)):
        why = f"no data is ready for {listed(absent, 50)}"
        draft.tables["window"].append(guess("missing", len(absent), why))
    draft.variables["date"] = window.label(last + step)
    draft.notes.append(
        f"the window ends the {unit} before the variable `date`, which is now unless it is given"
    )
    keys = [Key("paths", template)]
    keys += [Key("ready", READY, f"a {unit} counts once it has this file")] * uses_markers
    spelled = found[0].string[found[0].end("above") : found[0].end()]
    files = [entry for period in ready for entry, _ in periods[period]]
    return Dated(files, keys, set(re.findall(r"(\w+)=", spelled)))


def _time_of(folders: re.Match[str]) -> datetime.datetime:
    year, month, day, hour = (int(folders[part] or 0) for part in ("year", "month", "day", "hour"))
    return datetime.datetime(year, month, day, hour)


def _markers(data: DataFiles) -> set[str]:
    """The folders that have one."""
    files = storage.list_files(data.root.rstrip("/"))
    suffix = f"/{READY}"
    return {f.url[len(data.root) : -len(READY)] for f in files if f.url.endswith(suffix)}


def _template(
    data: DataFiles,
    found: Sequence[re.Match[str]],
    hourly: bool,
    periods: dict[str, list[tuple[NamedFile, str]]],
) -> str | None:
    """The pattern for `paths`, if one gives exactly the files that were found."""

    def code(part: str, letter: str) -> str:
        return f"%-{letter}" if any(len(m[part] or "00") == 1 for m in found) else f"%{letter}"

    first = found[0]
    levels = zip(*{tuple(match["above"].split("/")) for match in found}, strict=False)
    above = "/".join(names[0] if len(set(names)) == 1 else "*" for names in levels)
    style = f"%Y{first['to_month']}{code('month', 'm')}{first['to_day']}{code('day', 'd')}"
    dated = (first["key"] or "") + ("{day}" if style == "%Y-%m-%d" else f"{{day:{style}}}")
    if hourly:
        hour = code("hour", "H")
        dated += first["to_hour"] + ("{hour}" if hour == "%H" else f"{{hour:{hour}}}")
    names = [name.rpartition("/")[2] for _, name in data.files]
    start = common_start(names)
    suffix = os.path.splitext(names[0])[1]
    for rest in ("/**", f"/**/*{suffix}", f"/**/{start}*", f"/**/{start}*{suffix}"):
        template = escape_braces(above) + dated + rest
        if data.finds([fill_period(template, period) for period in periods], data.files):
            root = data.as_written(data.root.rstrip("/"))
            return f"{root}/{template}".removeprefix("./")
    return None
