"""What a conversion job did, or would do."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from tensorfmt.errors import DataError, Error, StorageError, TransientError, UsageError

SHOWN_FAILURES = 20


@dataclass(frozen=True)
class Failure:
    source: str
    target: str
    error: Error

    @property
    def reason(self) -> str:
        return str(self.error).removeprefix(self.source).lstrip(",: ")

    @property
    def may_pass(self) -> bool:
        return isinstance(self.error, TransientError)


@dataclass(frozen=True)
class Step:
    source: str
    target: str
    reason: str  # why it needs converting


@dataclass
class JobSummary:
    converted: int = 0
    skipped: int = 0  # were converted before
    rows: int = 0
    bytes: int = 0
    failures: list[Failure] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)  # other programs' leftovers, and why
    notes: list[str] = field(default_factory=list)
    to_convert: list[Step] | None = None  # only in a dry run

    def plain(self) -> dict[str, Any]:
        """As JSON, which is also what the flow returns."""
        plain = {name: getattr(self, name) for name in ("converted", "skipped", "rows", "bytes")}
        plain["failed"] = len(self.failures)
        plain["failures"] = [
            {"source": each.source, "target": each.target, "reason": each.reason}
            for each in self.failures
        ]
        plain["left_out"] = [{"source": url, "reason": why} for url, why in self.left_out.items()]
        plain["notes"] = self.notes
        if self.to_convert is not None:
            plain["to_convert"] = list(map(asdict, self.to_convert))
        return plain

    def require_success(self) -> None:
        """Raises an error that names the failures, and has ``plain()`` as its ``result``."""
        if not self.failures:
            return
        count, shown = len(self.failures), self.failures[:SHOWN_FAILURES]
        lines = [f"{each.source}: {each.reason}" for each in shown]
        lines += [f"And {count - len(shown):,} more."] * (count > len(shown))
        shared = (
            kind
            for kind in (UsageError, StorageError)
            if all(isinstance(each.error, kind) for each in self.failures)
        )
        error = next(shared, DataError)(
            "\n".join([f"{headline(self.plain())}:", *lines]).rstrip(".")
        )
        error.result = self.plain()  # type: ignore[union-attr]
        raise error


def headline(result: Mapping[str, Any]) -> str:
    others = result["converted"] + result["skipped"] + len(result.get("to_convert", ()))
    return f"{result['failed']:,} of {result['failed'] + others:,} files cannot be converted"


def facts(result: Mapping[str, Any]) -> dict[str, str]:
    """The counts of ``JobSummary.plain``, for people."""
    if "to_convert" in result:
        counts = {"To convert": len(result["to_convert"])}
    else:
        counts = {name.capitalize(): result[name] for name in ("converted", "rows", "bytes")}
    counts |= {"Skipped": result["skipped"], "Failed": result["failed"]}
    counts |= {"Left out": len(result["left_out"])} if result["left_out"] else {}
    return {name: f"{count:,}" for name, count in counts.items()}
