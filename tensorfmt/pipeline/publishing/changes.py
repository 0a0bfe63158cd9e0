"""How a new version differs from the current one, and the checks on that."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from tensorfmt import storage
from tensorfmt.errors import DataError, NotFoundError
from tensorfmt.parallel import map_ahead
from tensorfmt.pipeline.checks import check_drift, check_drop
from tensorfmt.pipeline.planning.inventory import Inventory
from tensorfmt.pipeline.planning.units import Unit
from tensorfmt.versions import drift
from tensorfmt.versions.manifest import Entry, Manifest, Version, read_entry


def is_older(manifest: Manifest, current: Version | None) -> bool:
    """True if it is for an earlier day, or hour, than the current version."""
    ours, theirs = manifest.date or "", (current and current.manifest.date) or ""
    return ours[: len(theirs)] < theirs[: len(ours)]


def _known_inputs(inventory: Inventory) -> set[tuple[str, str | None]] | None:
    """None if the current version has nothing to compare with."""
    current = inventory.current
    if not (current and current.manifest.summaries):
        return None
    return {(entry.path, entry.digest) for entry in current.manifest.inputs}


def new_parts(inventory: Inventory, units: Sequence[Unit]) -> dict[str, Unit]:
    """Units of both known and new files, cut down to the new ones, by the whole one's key."""
    known, parts = _known_inputs(inventory), {}
    for unit in units if known else ():
        new = tuple(
            piece
            for piece in unit.pieces
            if known
            and any((s.input.path, s.input.digest) not in known for each in piece for s in each)
        )
        if 0 < len(new) < len(unit.pieces):
            parts[unit.key] = replace(unit, pieces=new)
    return parts


def _read(version: Version, entries: Iterable[Entry]) -> list[bytes]:
    threads = storage.requests_at_once(version.url)
    return list(map_ahead(lambda entry: read_entry(version.url, entry), entries, threads))


def checked_drift(
    inventory: Inventory, version: Version, partial: Mapping[str, bytes]
) -> list[drift.FieldDrift]:
    """The new rows against the current version. ``partial`` summarizes the ``new_parts``."""
    current, manifest, loaded = inventory.current, version.manifest, inventory.loaded
    if current is None or (is_older(manifest, current) and not inventory.options.force):
        return []
    check_drop(loaded.spec.checks, manifest.rows_written, current.manifest.rows_written, loaded.url)
    if (known := _known_inputs(inventory)) is None:
        return []
    new = {i for i, file in enumerate(manifest.inputs) if (file.path, file.digest) not in known}
    paths = {u.summary for u in manifest.units if u.key not in partial and new & set(u.inputs)}
    summaries = [*_read(version, (e for e in manifest.summaries if e.path in paths))]
    if not (summaries := [*summaries, *partial.values()]):
        return []
    try:
        before = _read(current, current.manifest.summaries)
    except (DataError, NotFoundError):
        if loaded.spec.checks.max_drift is None:  # nothing depends on them
            return []
        raise
    changes = drift.compare(before, summaries)
    check_drift(loaded.spec.checks, changes, loaded.url)
    return changes
