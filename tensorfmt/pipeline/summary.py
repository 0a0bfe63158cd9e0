"""What a build reports."""

import datetime
from dataclasses import dataclass
from typing import Literal

from rich.filesize import decimal

from tensorfmt import storage
from tensorfmt.versions import history
from tensorfmt.versions.layout import Layout
from tensorfmt.versions.manifest import Manifest

Status = Literal["published", "unchanged", "repaired", "superseded", "rolled back"]
_EXPLANATIONS = {
    "unchanged": ": this version is already the current one",
    "repaired": ": files of the current version were written again",
    "superseded": ": built, but a later build or a rollback is current",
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

    def facts(self) -> dict[str, str]:
        """For people."""
        splits = ", ".join(f"{name} {rows:,}" for name, rows in self.splits.items())
        rejected = f"; {self.rejected:,} rejected" if self.rejected else ""
        facts = {
            "Status": self.status + _EXPLANATIONS.get(self.status, ""),
            "Rows": f"{self.rows:,} ({splits}){rejected}",
            "Files": f"{self.files:,} ({decimal(self.bytes)})",
        }
        if self.units:
            speed = decimal(int(self.input_bytes / max(self.seconds, 1e-6)))
            facts["Units"] = f"{self.units:,}, of which {self.reused_units:,} reused"
            facts["Speed"] = (
                f"{decimal(self.input_bytes)} of input in {self.seconds:.1f} s, {speed}/s"
            )
        return facts | {"Output": storage.join(self.output, self.version)}


def summarize(
    layout: Layout, manifest: Manifest, status: Status, started: datetime.datetime
) -> Summary:
    data = [e for split in manifest.splits.values() for e in (*split.records, *split.batches)]
    return Summary(
        status=status,
        output=layout.root,
        version=manifest.version,
        rows=manifest.rows_written,
        rejected=manifest.rows_rejected,
        splits={name: split.rows for name, split in manifest.splits.items()},
        files=len(data),
        bytes=sum(entry.bytes for entry in data),
        input_bytes=sum(entry.bytes for entry in manifest.inputs),
        content_digest=manifest.digest(),
        seconds=(history.now() - started).total_seconds(),
    )
