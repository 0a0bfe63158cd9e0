"""What a build reports."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from rich.filesize import decimal

from tensorfmt import storage
from tensorfmt.pipeline.planning.inventory import Inventory
from tensorfmt.spec.field_plan import FieldPlan
from tensorfmt.spec.transforms.vocabulary import Vocab
from tensorfmt.storage.leftovers import MARKER
from tensorfmt.versions import history
from tensorfmt.versions.drift import FieldDrift
from tensorfmt.versions.manifest import Manifest

Status = Literal["published", "unchanged", "repaired", "superseded", "rolled back"]
SHOWN_DRIFTS = 3
KEPT_DRIFTS = 20
_EXPLANATIONS = {
    "unchanged": ": this version is already the current one",
    "repaired": ": files of the current version were written again",
    "superseded": ": built, but a later day, another build or a rollback is current",
    "rolled back": ": this version is not made current again without --force",
}


@dataclass(frozen=True)
class Summary:
    status: Status
    output: str
    version: str
    rows: int
    rejected: int
    splits: dict[str, int]
    files: int
    bytes: int
    input_bytes: int
    content_digest: str
    units: int = 0
    reused_units: int = 0
    seconds: float = 0
    rows_before: int | None = None  # of the version that was current when the build started
    filtered: int = 0
    match_rates: dict[str, float] = field(default_factory=dict)  # by lookup
    parent: str | None = None
    window: tuple[str, str] | None = None  # its first and last day or hour
    absent: list[str] = field(default_factory=list)  # days or hours that [window] missing allowed
    left_out: int = 0  # other programs' leftovers among the inputs
    new_tokens: dict[str, int] = field(default_factory=dict)  # by carried vocabulary
    full_vocabularies: list[str] = field(default_factory=list)  # their new tokens are unknown
    drift: list[FieldDrift] = field(default_factory=list)  # the largest changes first

    def facts(self) -> dict[str, str]:
        """For people."""
        splits = ", ".join(f"{name} {rows:,}" for name, rows in self.splits.items())
        rejected = f"; {self.rejected:,} rejected" if self.rejected else ""
        rejected += f"; {self.filtered:,} filtered" if self.filtered else ""
        change = ""
        if self.rows_before is not None and self.status == "published":
            change = f"; {self.rows - self.rows_before:+,} since the version before"
        facts = {
            "Status": self.status + _EXPLANATIONS.get(self.status, ""),
            "Rows": f"{self.rows:,} ({splits}){rejected}{change}",
            "Files": f"{self.files:,} ({decimal(self.bytes)})",
        }
        for name, rate in self.match_rates.items():
            # Rounded down, so that 100% means every row.
            facts[f"Lookup {name}"] = f"matched {int(rate * 1000) / 10}% of rows"
        if self.units:
            speed = decimal(int(self.input_bytes / max(self.seconds, 1e-6)))
            facts["Units"] = f"{self.units:,}, of which {self.reused_units:,} reused"
            facts["Speed"] = (
                f"{decimal(self.input_bytes)} of input in {self.seconds:.1f} s, {speed}/s"
            )
        return facts | self._nightly_facts() | {"Output": storage.join(self.output, self.version)}

    def _nightly_facts(self) -> dict[str, str]:
        facts = {}
        if self.window:
            absent = f", without {_some(self.absent)}" if self.absent else ""
            facts["Window"] = " to ".join(self.window) + absent
        if self.left_out:
            facts["Left out"] = f"{self.left_out:,} files that are not data; `plan` lists them"
        if self.new_tokens:
            facts["New tokens"] = _some([f"{n:,} in {name}" for name, n in self.new_tokens.items()])
        if self.full_vocabularies:
            facts["Full"] = f"{_some(self.full_vocabularies)}: new tokens are unknown"
        return facts | {f"Drift in {d.field}": d.describe() for d in self.drift[:SHOWN_DRIFTS]}


def _some(items: Sequence[str]) -> str:
    return ", ".join(items[:4]) + (f" and {len(items) - 4:,} more" if items[4:] else "")


def _vocabularies(manifest: Manifest) -> Iterator[tuple[str, str, int | None]]:
    """Each one's state name, its name for people, and a `max_size` if this use states one."""
    for plan in map(FieldPlan.parse, manifest.recipe["fields"]):
        for name, step in plan.fitted_steps():
            if isinstance(step, Vocab):
                yield name, step.name or plan.name, step.max_size


def summarize(
    inventory: Inventory, manifest: Manifest, status: Status, drift: Sequence[FieldDrift]
) -> Summary:
    current, parent, window = inventory.current, inventory.parent, manifest.window
    grown, full = {}, []
    for name, label, max_size in _vocabularies(manifest) if inventory.loaded.spec.carries else ():
        tokens, before = manifest.fitted[name].rows, parent and parent.manifest.fitted.get(name)
        if before and tokens > before.rows:
            grown[label] = tokens - before.rows
        if tokens == max_size:
            full.append(label)
    data = [e for split in manifest.splits.values() for e in (*split.records, *split.batches)]
    return Summary(
        status=status,
        output=inventory.layout.root,
        version=manifest.version,
        rows=manifest.rows_written,
        rejected=manifest.rows_rejected,
        splits={name: split.rows for name, split in manifest.splits.items()},
        files=len(data),
        bytes=sum(entry.bytes for entry in data),
        input_bytes=sum(entry.bytes for entry in manifest.inputs),
        content_digest=manifest.digest(),
        seconds=(history.now() - inventory.sighting.started).total_seconds(),
        rows_before=current.manifest.rows_written if current else None,
        filtered=manifest.rows_filtered,
        match_rates={each["name"]: each["matched"] / each["rows"] for each in manifest.lookups},
        parent=manifest.parent,
        window=(window.first, window.last) if window else None,
        absent=window.absent if window else [],
        left_out=sum(reason != MARKER for reason in inventory.listing.left_out.values()),
        new_tokens=dict(sorted(grown.items(), key=lambda each: -each[1])),
        full_vocabularies=list(dict.fromkeys(full)),
        drift=list(drift[:KEPT_DRIFTS]),
    )
