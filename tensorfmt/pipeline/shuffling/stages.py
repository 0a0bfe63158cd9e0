"""The order of a shuffle's stages: staging, regrouping where that pays, and mixing."""

from collections.abc import Callable, Collection, Sequence

from tensorfmt import storage
from tensorfmt.errors import DataError
from tensorfmt.pipeline.job import BuildJob, UnitResult
from tensorfmt.pipeline.planning.units import Unit
from tensorfmt.pipeline.runner import Runner
from tensorfmt.pipeline.shuffling import shuffle
from tensorfmt.pipeline.shuffling.regrouping import plan_regroupings, regroup
from tensorfmt.pipeline.writing.readback import validate


def shuffled(
    job: BuildJob,
    units: Sequence[Unit],
    runner: Runner,
    then: Sequence[Callable[[BuildJob, UnitResult], UnitResult]],
) -> list[UnitResult]:
    """Publishing deletes staged files, so a unit that was staged before may have none.

    It is read again only if one of its shards turns out to need it.
    """
    stagings, staged, lost = shuffle.plan_stagings(job, units), dict[int, UnitResult](), set[str]()
    wanted = dict(enumerate(stagings))
    for _ in range(2):
        results = runner.map("Staging", shuffle.stage, job, list(wanted.values()), [validate])
        staged |= dict(zip(wanted, results, strict=True))
        pools = shuffle.pools_of(stagings, list(staged.values()))
        pools, lost = _regrouped(job, pools, runner, lost)
        if not lost:
            mixes = shuffle.plan_mixes(job, pools)
            mixed = runner.map("Shuffling", shuffle.mix, job, mixes, then)
            lost = {m.group for m, result in zip(mixes, mixed, strict=True) if result.lacks_staging}
        if not lost:
            return [*staged.values(), *mixed]
        wanted = {
            n: s._replace(force_restage=True) for n, s in enumerate(stagings) if s.group in lost
        }
    path = job.lease.layout.work("staging")
    raise DataError("staged files were lost during the build", path=path, remedy="Build again")


def _regrouped(
    job: BuildJob, pools: Sequence[shuffle.Pool], runner: Runner, restaged: Collection[str]
) -> tuple[list[shuffle.Pool], set[str]]:
    """The pools with files that shards can be made from, and the groups that lack files."""
    ready, lost = [], set[str]()
    for pool in pools:
        while wanted := plan_regroupings(job, pool.files, pool.group in restaged):
            results = runner.map("Regrouping", regroup, job, wanted)
            if any(result.lacks_staging for result in results):
                lost.add(pool.group)
                break
            if not all(result.reused for result in results) and job.lease.is_alone():
                folder = job.lease.layout.work("staging")
                storage.remove_files([storage.join(folder, f.name) for f in pool.files], folder)
            pool = pool._replace(files=[file for result in results for file in result.staged])
        ready.append(pool)
    return ready, lost
