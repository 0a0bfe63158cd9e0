"""What the report says about each field, from a seeded sample of each split."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.columns.nesting import Nesting
from tensorfmt.formats.schema import describe, describe_slot
from tensorfmt.reading.dataset import Dataset
from tensorfmt.spec.field_plan import FieldPlan
from tensorfmt.spec.transforms.ids import Classes
from tensorfmt.spec.transforms.vocabulary import FIRST_TOKEN_ID, UNKNOWN_ID, Vocab
from tensorfmt.tools.diff.changes import read_tokens
from tensorfmt.tools.inspection import brief
from tensorfmt.tools.report import charts
from tensorfmt.versions.fitted import field_plans
from tensorfmt.versions.manifest import Version

SAMPLE_BYTES = 64 << 20
SHOWN_FIELDS = 100
SHOWN_CLASSES = 30
THUMBNAILS = 24

Sample = Mapping[str, pa.RecordBatch]


@dataclass
class FieldFigures:
    name: str
    type: str
    slot: str
    facts: dict[str, str] = field(default_factory=dict)
    pictures: dict[str, str] = field(default_factory=dict)  # data URLs, by their captions
    balance: list[tuple[str, list[float]]] = field(default_factory=list)  # shares, by split
    thumbnails: list[str] = field(default_factory=list)
    examples: list[str] = field(default_factory=list)


def draw_sample(version: Version) -> Sample:
    """All rows of a small dataset; of a large one, chunks from all over each split."""
    sample = {}
    for name in version.manifest.splits:
        data, batches, size = Dataset(version, name), [], 0
        table = data.chunks.table()
        for records in data.chunks.read(table[np.random.RandomState(0).permutation(len(table))]):
            batches.append(data.codec.decode(records, data.url))
            if (size := size + len(records.data)) >= SAMPLE_BYTES / len(version.manifest.splits):
                break
        sample[name] = pa.concat_batches(batches)
    return sample


def describe_fields(version: Version, sample: Sample) -> list[FieldFigures]:
    described: list[FieldFigures] = []
    for plan, stored in zip(field_plans(version).values(), version.schema, strict=True):
        figures = FieldFigures(plan.name, describe(stored.type), describe_slot(stored))
        if len(described) < SHOWN_FIELDS:
            by_split = {name: batch[plan.name] for name, batch in sample.items()}
            _add_figures(figures, plan, version, by_split)
        described.append(figures)
    return described


def _add_figures(
    figures: FieldFigures, plan: FieldPlan, version: Version, by_split: Mapping[str, pa.Array]
) -> None:
    manifest, whole = version.manifest, pa.concat_arrays(list(by_split.values()))
    nesting = Nesting(whole.drop_null())
    if plan.settings.nullable:
        figures.facts["null"] = f"{whole.null_count / len(whole):.2%}"
    else:
        cells = manifest.rows_read * max(sum(stop - start for start, stop in plan.positions), 1)
        figures.facts["missing"] = f"{manifest.missing.get(plan.name, 0) / cells:.2%}"
    for depth, offsets in enumerate(nesting.levels):
        if len(lengths := np.diff(offsets)):
            what = "length" if depth == 0 else "inner length"
            figures.facts[what] = (
                f"{lengths.min():,} to {lengths.max():,}, mean {lengths.mean():.1f}"
            )
            figures.pictures[f"{what}s".capitalize()] = charts.histogram(lengths)
    if columns.is_text(nesting.items.type):
        figures.facts["distinct"] = f"{len(distinct := nesting.items.unique()):,}"
        figures.examples = [brief(text) for text in distinct[:5].to_pylist()]
        if len(nesting.items):
            sizes = np.diff(columns.text_buffers(nesting.items)[0])
            figures.pictures["Bytes in a text"] = charts.histogram(sizes)
        return
    values = columns.to_numpy(nesting.items)
    if not values.size:
        return
    steps = [step for step in plan.steps if isinstance(step, Vocab | Classes)]
    if steps and isinstance(steps[-1], Vocab):
        figures.facts["unknown"] = (
            f"{(values == UNKNOWN_ID).sum() / max(values.astype(bool).sum(), 1):.2%}"
        )
    is_id = plan.settings.slot in ("index", "sparse") or bool(steps)
    _describe_numbers(figures, values, is_id)
    scalar = not (nesting.levels or nesting.shape) and values.dtype.kind in "biu"
    if scalar and (is_id or len(np.unique(values)) <= SHOWN_CLASSES):
        figures.pictures.pop("Values", None)
        figures.balance = _balance(values, by_split, class_names(plan, version))
    elif not (is_id or nesting.levels) and (shape := _image_shape(nesting.shape, values)):
        images = values.reshape(-1, *shape)
        chosen = np.linspace(0, len(images) - 1, min(THUMBNAILS, len(images))).astype(int)
        figures.thumbnails = charts.thumbnails(images[chosen])


def _describe_numbers(figures: FieldFigures, values: Array, is_id: bool) -> None:
    if values.dtype.kind not in "biuf" or values.itemsize < 4:
        values = np.abs(values) if values.dtype.kind == "c" else values.astype(np.float32)
    if len(finite := values[np.isfinite(values)]) < len(values):
        figures.facts["NaN or infinite"] = f"{1 - len(finite) / len(values):.2%}"
    if not len(finite):
        return
    low, high = (
        f"{int(v):,}" if v % 1 == 0 and abs(v) < 1e20 else f"{v:.6g}"
        for v in (finite.min(), finite.max())
    )
    figures.facts["range"] = f"{low} to {high}"
    with np.errstate(all="ignore"):
        if is_id:
            figures.facts["distinct"] = f"{len(np.unique(finite)):,}"
        else:
            figures.facts["mean"] = f"{finite.mean(dtype=np.float64):.4g}"
            figures.facts["deviation"] = f"{finite.std(dtype=np.float64):.4g}"
    figures.pictures["Values"] = charts.histogram(finite)


def class_names(plan: FieldPlan, version: Version) -> Mapping[int, str]:
    """What each id stands for, if the field's last step is ``classes`` or ``vocab``."""
    last = plan.steps[-1] if plan.steps else None
    if isinstance(last, Classes):
        return dict(enumerate(map(str, last.names)))
    if isinstance(last, Vocab):
        tokens = read_tokens(version, last.state_name(plan.name, len(plan.steps) - 1))[:10_000]
        texts = (token.decode(errors="replace") for token in tokens.to_pylist())
        return {UNKNOWN_ID: "unknown"} | dict(enumerate(texts, FIRST_TOKEN_ID))
    return {}


def _balance(
    values: Array, by_split: Mapping[str, pa.Array], names: Mapping[int, str]
) -> list[tuple[str, list[float]]]:
    """The commonest classes, each with its share of every split."""
    classes, counts = np.unique(values, return_counts=True)
    commonest = np.sort(classes[np.argsort(-counts, kind="stable")[:SHOWN_CLASSES]]).tolist()
    splits = [columns.to_numpy(column.drop_null()) for column in by_split.values()]
    return [
        (
            f"{value} ({names[value]})" if value in names else str(value),
            [(split == value).sum() / max(len(split), 1) for split in splits],
        )
        for value in commonest
    ]


def _image_shape(shape: columns.Shape, values: Array) -> columns.Shape | None:
    """The shape to draw a sample in: as stated, or square for a flat run of bytes."""
    shape = tuple(size for size in shape if size != 1)
    if len(shape) == 1 and values.dtype == np.uint8 and math.isqrt(shape[0]) ** 2 == shape[0]:
        shape = (math.isqrt(shape[0]),) * 2
    sides = sorted(shape)[-2:]
    colours = len(shape) == 3 and {shape[0], shape[2]} & {3, 4}
    return (
        shape
        if (len(shape) == 2 or colours) and sides[0] >= 6 and values.dtype.kind != "c"
        else None
    )
