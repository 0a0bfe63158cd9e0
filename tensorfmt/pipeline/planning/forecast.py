"""What a build would do, and why. It writes nothing."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tensorfmt import storage
from tensorfmt.digests import strict_json
from tensorfmt.parallel import map_ahead
from tensorfmt.pipeline.fitting import carry, fit
from tensorfmt.pipeline.fitting.tallies import plan_recount
from tensorfmt.pipeline.job import BuildJob, PartFile, UnitResult
from tensorfmt.pipeline.options import BuildOptions
from tensorfmt.pipeline.planning.inventory import Inventory
from tensorfmt.pipeline.planning.plan import Draft, Plan, begin, count_rows
from tensorfmt.pipeline.planning.units import Unit
from tensorfmt.pipeline.publishing.current import Finished, idle_status
from tensorfmt.pipeline.shuffling import shuffle
from tensorfmt.pipeline.writing.batches import batches_key
from tensorfmt.pipeline.writing.reuse import Place, load_record, placed
from tensorfmt.pipeline.writing.shards import shards_key
from tensorfmt.spec.loading import LoadedSpec
from tensorfmt.spec.transforms.vocabulary import Vocab
from tensorfmt.versions.fitted import WAITING
from tensorfmt.versions.manifest import Version


class Work(NamedTuple):
    unit: str
    action: str  # build, batches or reuse
    reason: str


@dataclass(frozen=True)
class Forecast:
    version: str
    action: str  # nothing, publish or build
    inputs: int
    reasons: list[str]
    units: list[Work] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)  # each file's URL, and the reason


def forecast(loaded: LoadedSpec, options: BuildOptions | None = None) -> Forecast:
    with storage.using(loaded.spec.stores):
        return _forecast(begin(loaded, options or BuildOptions()))


def _forecast(draft: Draft | Finished) -> Forecast:
    inventory = draft.inventory
    inputs, left_out = sum(map(len, inventory.sources)), inventory.listing.left_out
    if not isinstance(draft, Draft):
        status = idle_status(draft)
        reason = {
            "unchanged": "nothing changed since the current version",
            "rolled back": "this version was rolled back; --force publishes it again",
            "superseded": "this version is built, and a later day is current",
        }.get(status or "", "this version is already built, and only latest.json is switched")
        action = "nothing" if status else "publish"
        return Forecast(inventory.version, action, inputs, [reason], [], left_out)
    plan = draft.finish([count_rows(None, counting) for counting in draft.countings])
    last = inventory.current
    changed = _changed_inputs(inventory, last)
    reasons = _reasons(inventory, last, changed)
    reasons += [f"{period} is absent" for period in sorted(inventory.listing.absent)]
    job, refit = _job_as_fitted(draft.job(), plan, last)
    if refit:
        cause = reason = "statistics or vocabularies are fitted"
        if last:
            cause += " again"
            reason = f"{cause}, which can change every row; `frozen` or `carry` would keep them"
        reasons.append(reason)
        units = [Work(unit.label, "build", cause) for unit in plan.units]
    else:
        units = _work(job, _as_carried(job, plan), changed)
        if (
            job.recipe.spec.shuffle
            and not job.recipe.spec.shuffle.within
            and units[0].action == "build"
        ):
            reasons.append("a shuffle mixes all inputs into every shard, so all units are redone")
    return Forecast(inventory.version, "build", inputs, reasons, units, left_out)


def _changed_inputs(inventory: Inventory, last: Version | None) -> dict[str, str]:
    # Version 0.2.0 recorded fingerprints only.
    before = {e.path: e.digest or e.fingerprint for e in (last.manifest.inputs if last else ())}
    now = {entry.path: (entry.digest, entry.fingerprint) for entry in inventory.entries()}
    changed = {p: "changed" if p in before else "new" for p in now if before.get(p) not in now[p]}
    return changed | dict.fromkeys(before.keys() - now.keys(), "gone")


def _reasons(inventory: Inventory, last: Version | None, changed: dict[str, str]) -> list[str]:
    if last is None:
        return ["no version is published yet"]
    if last.manifest.version == inventory.version:
        return ["stored files were touched: they are checked, and rebuilt if they are damaged"]
    reasons = []
    for kind in ("new", "changed", "gone"):
        if paths := sorted(path for path, change in changed.items() if change == kind):
            more = f" and {len(paths) - 3:,} more" if paths[3:] else ""
            reasons.append(f"{kind} inputs: {', '.join(paths[:3])}{more}")
    spec, old = strict_json(inventory.loaded.spec.resolved()), last.manifest.spec
    if keys := [key for key in spec | old if json.dumps(spec.get(key)) != json.dumps(old.get(key))]:
        reasons.append(f"the spec changed in: {', '.join(keys)}")
    return reasons or ["a function, the frozen statistics, tensorfmt or a library changed"]


def _as_carried(job: BuildJob, plan: Plan) -> Sequence[Unit]:
    if not job.recipe.spec.carries:
        return plan.units
    source = plan.inventory.original or plan.inventory.parent
    earlier = carry.units_to_keep(job.recipe, source)
    recount = plan_recount(plan.units, plan.inventory.loaded.periods, source, bool(earlier))
    if recount.new and any(isinstance(step, Vocab) for step in job.recipe.fitted_steps.values()):
        job = replace(job, fitted={})  # the newest state is not known yet, and matches no record
    return carry.with_states(job, plan.units, earlier)


def _job_as_fitted(job: BuildJob, plan: Plan, last: Version | None) -> tuple[BuildJob, bool]:
    """The job with the states it will have, or whether they cannot be known before fitting."""
    inventory = plan.inventory
    given = inventory.original or inventory.frozen or inventory.parent
    holder, steps = given or last, job.recipe.fitted_steps
    if not steps:
        return job, False
    if holder is None or not steps.keys() <= holder.manifest.fitted.keys():
        return job, True
    if not given:
        if job.recipe.spec.carries:
            return job, True
        now = {entry.path for entry in plan.inventory.entries()}
        if any(entry.path not in now for entry in holder.manifest.inputs):
            return job, True
        for names in job.recipe.fit_rounds():
            units = fit.train_units(plan.units)
            kept = (fit.observation_name(job, unit, names) for unit in units)
            if not all(storage.exists(job.lease.layout.work(name)) for name in kept):
                return job, True
            job = replace(
                job, fitted={**job.fitted, **{n: holder.manifest.fitted[n] for n in names}}
            )
    names = [*steps, *(WAITING + name for name in steps if job.recipe.spec.carries)]
    fitted = {name: entry for name, entry in holder.manifest.fitted.items() if name in names}
    return replace(job, fitted=fitted, fitted_in=holder.url), False


def _recorded(job: BuildJob, key: str, split: str | None = None) -> UnitResult | None:
    """A recorded result whose files are still there."""
    layout, record = job.lease.layout, load_record(job.ledger, key)
    for file in record.result.files if record else ():
        copies = record.copies_of(file) if record else ()
        urls = (u for copy in copies for u in (layout.url(*copy), layout.work("unfinished", *copy)))
        if not any(map(storage.exists, urls)):
            return None
    return record and placed(record, Place(split, 0))


def _batches_wanted(job: BuildJob, files: Sequence[PartFile]) -> bool:
    shards = [file for file in files if file.kind == "records" and job.recipe.spec.batches]
    return not all(_recorded(job, batches_key(job, shard)) for shard in shards)


def _action(job: BuildJob, shards: UnitResult | None) -> str:
    return (
        "build" if shards is None else "batches" if _batches_wanted(job, shards.files) else "reuse"
    )


def _actions(job: BuildJob, units: Sequence[Unit]) -> list[str]:
    threads = storage.requests_at_once(job.folder)

    def of_each(keys: Iterable[str]) -> list[str]:
        return list(map_ahead(lambda key: _action(job, _recorded(job, key)), keys, threads))

    if not job.recipe.spec.shuffle:
        return of_each(shards_key(job, unit) for unit in units)
    stagings, by_group = shuffle.plan_stagings(job, units), {}
    for group in {staging.group for staging in stagings}:
        own = [staging for staging in stagings if staging.group == group]
        staged = [_recorded(job, shuffle.stage_key(job, each), each.unit.split) for each in own]
        actions = ["build"]
        if None not in staged:
            pools = shuffle.pools_of(own, [*filter(None, staged)])
            actions = of_each(mix.key for mix in shuffle.plan_mixes(job, pools))
        by_group[group] = next((a for a in ("build", "batches") if a in actions), "reuse")
    return [by_group[staging.group] for staging in stagings]


def _work(job: BuildJob, units: Sequence[Unit], changed: dict[str, str]) -> list[Work]:
    usual = {
        "build": "no stored files fit the inputs and the spec",
        "batches": "its shards are reused, and nothing is parsed",
        "reuse": "unchanged",
    }
    work = []
    for unit, action in zip(units, _actions(job, units), strict=True):
        paths = (s.input.path for s in unit.spans if action == "build" and s.input.path in changed)
        work.append(
            Work(unit.label, action, next((f"{p} is {changed[p]}" for p in paths), usual[action]))
        )
    return work
