"""Runs a conversion job's stages in order, with or without Prefect."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence

from tensorfmt.errors import UsageError
from tensorfmt.formats import registry
from tensorfmt.pipeline.converting import ledger
from tensorfmt.pipeline.converting.planning import ConvertOptions, Item, Plan, plan
from tensorfmt.pipeline.converting.summary import Failure, JobSummary, Step
from tensorfmt.pipeline.converting.writing import Job, Share, convert_some
from tensorfmt.pipeline.runner import Runner
from tensorfmt.spec.variables import fill

SHARE_BYTES = 64 << 20  # about the most that one task converts, unless that is one file
LEAST_FILE_BYTES = 256 << 10  # what a smaller file counts as, for the cost of opening it
FILES_IN_PROCESS = 200  # a small file is nearly all Python; fewer do not pay for a process
TRIES = 3  # of a file whose store fails in a way that may pass


def _sources_by_target(
    source: str, target: str, variables: Mapping[str, str], days: int
) -> dict[str, list[str]]:
    """The paths for each of the days that end with ``{date}``, oldest first."""
    if days < 1:
        raise UsageError(f"a job cannot cover {days} days", remedy="Pass `days=1` or more")
    found = defaultdict(list)
    for back in reversed(range(days)):
        day = {**variables, "date": fill(f"{{date-{back}}}", variables)} if back else variables
        found[fill(target, day)].append(fill(source, day))
    return {place: list(dict.fromkeys(sources)) for place, sources in found.items()}


def _shares(items: Sequence[Item], workers: int) -> list[Share]:
    """Runs of files, enough of them to keep all workers busy to the end."""
    sizes = [max(item.source.size, LEAST_FILE_BYTES) for item in items]
    size = min(max(sum(sizes) // (8 * workers), SHARE_BYTES // 16), SHARE_BYTES)
    ends = zip(items, itertools.accumulate(sizes), strict=True)
    runs = itertools.groupby(ends, lambda pair: pair[1] // size)
    return [Share([item for item, _ in run]) for _, run in runs]


def _carry_out(planned: Plan, options: ConvertOptions, runner: Runner, into: JobSummary) -> None:
    layout, items, settled = planned.notes.layout, planned.items, dict(planned.done)
    job = Job(layout, options, registry.Registrations())
    records = [ledger.save(layout, planned.touched)] if planned.touched else []
    for tries_left in reversed(range(TRIES)):
        shares = _shares(items, runner.workers)
        urls = [layout.root, *(item.source.url for item in items)]
        with runner.spread(len(items) // FILES_IN_PROCESS, urls):
            results = runner.map("Converting", convert_some, job, shares)
        records += [result.record for result in results if result.record]
        outcomes = zip(items, (each for r in results for each in r.outcomes), strict=True)
        items = []
        for item, outcome in outcomes:
            if not isinstance(outcome, Failure):
                settled[item.name] = outcome.entry
                into.converted += 1
                into.rows += outcome.rows
                into.bytes += outcome.bytes
                into.notes = list(dict.fromkeys([*into.notes, *outcome.notes]))[:10]
            elif outcome.may_pass and tries_left:
                items.append(item)
            else:
                into.failures.append(outcome)
    planned.notes.tidy(settled, records)


def run_job(
    source: str,
    target: str,
    options: ConvertOptions,
    runner: Runner,
    *,
    variables: Mapping[str, str],
    days: int = 1,
    overwrite: bool = False,
    dry_run: bool = False,
) -> JobSummary:
    """Convert all that can be. The caller reports the summary, then calls ``require_success``."""
    options.check()
    summary = JobSummary(to_convert=[] if dry_run else None)
    by_target = _sources_by_target(source, target, variables, days)
    for place, sources in by_target.items():
        planned = plan(sources, place, options, overwrite, summary)
        summary.skipped += len(planned.done)
        if summary.to_convert is None:
            _carry_out(planned, options, runner, summary)
        else:
            url = planned.notes.layout.url
            summary.to_convert += [Step(i.source.url, url(i.name), i.reason) for i in planned.items]
    summary.failures.sort(key=lambda failure: failure.source)
    if not (summary.converted or summary.failures or summary.to_convert):
        patterns = " or ".join(itertools.chain(*by_target.values()))
        why = "every file is done" if summary.skipped else f"no file matches {patterns} yet"
        summary.notes.append(f"nothing to convert: {why}")
    return summary
