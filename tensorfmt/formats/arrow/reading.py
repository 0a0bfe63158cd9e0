"""What the formats that pyarrow decodes have in common."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import ClassVar

import pyarrow as pa

from tensorfmt.columns import step_bytes
from tensorfmt.errors import DataError
from tensorfmt.formats.arrow import stand_ins
from tensorfmt.formats.arrow.lending import lending
from tensorfmt.formats.arrow.nested import viewed
from tensorfmt.formats.arrow.normalizing import Normalizer
from tensorfmt.formats.arrow.remembering import by_schema
from tensorfmt.formats.base import (
    BLOCK_BYTES,
    START,
    Block,
    OptionsT,
    Pick,
    Reader,
    SeekPoint,
    Survey,
    survey_of,
)
from tensorfmt.formats.picks import Picker, is_scalar, positions
from tensorfmt.formats.schema import parts_of
from tensorfmt.parallel import cached

_normalizer_of = by_schema(Normalizer)


def validated(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Checks all that makes it safe to use: offsets, indices and UTF-8."""
    try:
        batch.validate(full=True)
    except pa.ArrowInvalid:
        batch.validate()
        viewed(batch, stand_ins.noted(batch.schema, stand_ins.for_validation)).validate(full=True)
    return batch


class PyArrowReader(Reader[OptionsT]):
    """A file of parts, such as row groups, in which each column can be read alone."""

    splittable = True
    kind: ClassVar[str]

    @abstractmethod
    def _stored_schema(self, file: pa.NativeFile) -> pa.Schema: ...

    @abstractmethod
    def _stored_batches(
        self, file: pa.NativeFile, start: SeekPoint, wanted: list[int]
    ) -> Iterator[pa.RecordBatch]:
        """The validated columns at rising positions ``wanted``, from the part ``start.offset``."""

    @abstractmethod
    def _parts(self) -> list[tuple[int, int]] | None:
        """Each part's rows and stored bytes, if the file lists them."""

    def _unreadable(self, detail: str) -> DataError:
        cause = f"not a whole {self.kind} file ({detail.strip().rstrip('.')})"
        return DataError(
            cause, path=self.source.url, remedy="Copy the file again, or check its format"
        )

    @contextmanager
    def _lending(self) -> Iterator[Callable[[], pa.NativeFile]]:
        with self._explained():
            if self.source.is_loaded:
                yield lambda: pa.BufferReader(self._pooled)
                return
            with self.source.open() as stream, lending(stream, self.source.size) as file:
                yield file

    @cached
    def _pooled(self) -> pa.Buffer:
        """A loaded file in Arrow's own memory, which its threads let go of without Python."""
        sink = pa.BufferOutputStream()
        sink.write(self.source.read())
        return sink.getvalue()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except pa.ArrowMemoryError as failure:
            cause = f"a part of the file unpacks to more than memory holds ({failure})"
            remedy = "Copy the file again, or write it in smaller batches"
            raise DataError(cause, path=self.source.url, remedy=remedy) from None
        except (pa.ArrowException, OSError, ValueError, TypeError, OverflowError) as failure:
            raise self._unreadable(repr(str(failure).partition("\n")[0][:200])[1:-1]) from None

    @cached
    def _stored(self) -> pa.Schema:
        with self._lending() as file:
            return self._stored_schema(file())

    @cached
    def _normalizer(self) -> Normalizer:
        with self._explained():
            normalizer = _normalizer_of(self._stored)
            names = normalizer.schema.names
        for name, type_ in zip(names, normalizer.schema.types, strict=True):
            is_nested = not pa.types.is_primitive(type_)
            if is_nested and (form := parts_of(type_)) and (flaw := form.flaw()):
                place, remedy = f"column {name!r}", "Store the column in a simpler shape"
                raise DataError(flaw, path=self.source.url, place=place, remedy=remedy)
        return normalizer

    @cached
    def schema(self) -> pa.Schema:
        return self._normalizer.schema

    @property
    def stored_schema(self) -> pa.Schema:
        self.schema  # noqa: B018 - it checks the limits on types
        return self._stored

    def blocks(self, start: SeekPoint = START) -> Iterator[Block]:
        with self._explained():
            yield from (self._normalizer(block.batch) for block in self.stored_blocks(start))

    def stored_blocks(self, start: SeekPoint = START) -> Iterator[Block]:
        return self._blocks(start, list(range(len(self._stored))))

    def _blocks(self, start: SeekPoint, wanted: list[int]) -> Iterator[Block]:
        normalizer, size = self._normalizer, step_bytes(len(wanted), BLOCK_BYTES)
        if len(wanted) < len(self._stored):
            normalizer = Normalizer(pa.schema(map(self._stored.field, wanted)))
        with self._lending() as file:
            for batch in self._stored_batches(file(), start, wanted):
                pieces = max(normalizer.unpacked_bytes(batch) // size, 1)
                step = max(-(-len(batch) // pieces), 1)
                for first in range(0, len(batch), step):
                    yield Block(batch.slice(first, step) if pieces > 1 else batch)

    def pick(self, picks: Sequence[Pick], start: SeekPoint = START) -> Iterator[Block]:
        names = self.schema.names
        runs = [positions(pick, names, self.source.url) for pick in picks]
        # Parquet chooses by name, so columns of one name come together. With none, rows count.
        chosen = {names[i] for pick in runs for run in pick for i in run} or set(names[:1])
        wanted = [position for position, name in enumerate(names) if name in chosen]
        moved = {old: new for new, old in enumerate(wanted)}
        narrowed = []
        for pick, old in zip(picks, runs, strict=True):
            new = tuple(range(moved[run.start], moved[run.start] + len(run)) for run in old)
            narrowed.append(pick._replace(columns=(new[0].start,) if is_scalar(pick) else new))
        schema = pa.schema([self._stored.field(position) for position in wanted])
        return self._picked(Picker(schema, narrowed, self.source.url), self._blocks(start, wanted))

    def _picked(self, picker: Picker, blocks: Iterator[Block]) -> Iterator[Block]:
        with self._explained():
            yield from map(picker, blocks)

    @cached
    def _listed_parts(self) -> list[tuple[int, int]] | None:
        parts = self._parts()
        if any(rows < 0 for rows, _ in parts or ()):
            raise self._unreadable("a row count is negative")
        return parts

    def known_rows(self) -> int | None:
        return None if (parts := self._listed_parts) is None else sum(rows for rows, _ in parts)

    def survey(self, step: int) -> Survey:
        if self._listed_parts is None:
            return super().survey(step)
        parts = enumerate(self._listed_parts)
        return survey_of(((number, rows, size) for number, (rows, size) in parts), step)
