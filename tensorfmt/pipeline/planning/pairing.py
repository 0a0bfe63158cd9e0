"""Which files of sources that sit side by side belong together."""

from collections.abc import Sequence

from tensorfmt.errors import DataError, UsageError
from tensorfmt.pipeline.planning.inputs import InputFile, numeric_order
from tensorfmt.spec.source import Source


def pair_by_name(sources: Sequence[Sequence[InputFile]]) -> list[tuple[InputFile, ...]]:
    """One file of each source at a time, in the first source's order."""
    lone = all(len(files) == 1 for files in sources) and not all(f[0].wildcards for f in sources)
    if len(sources) == 1 or lone:
        return list(zip(*sources, strict=True))
    # Where wildcards alone do not tell files apart, their patterns' places in `paths` do.
    distinct = all(len({i.wildcards for i in files}) == len(files) for files in sources)
    keyed = [{(i.wildcards, distinct or i.pattern): i for i in files} for files in sources]
    for files, by_key in zip(sources, keyed, strict=True):
        for entry in files:
            key = entry.wildcards, distinct or entry.pattern
            lacking = [number for number, other in enumerate(keyed, 1) if key not in other]
            if lacking or by_key[key] is not entry:
                raise DataError(
                    f"no file of source {lacking[0]} pairs with it"
                    if lacking
                    else f"it and {by_key[key].path} would pair with the same file",
                    path=entry.file.url,
                    remedy="Files pair by the text that their wildcards matched: correct the "
                    'files or `paths`, or set pair = "order" to line up rows end to end',
                )
    return [tuple(by_key[key] for by_key in keyed) for key in keyed[0]]


def require_one_order(
    sources: Sequence[Source], files: Sequence[Sequence[InputFile]], rows: Sequence[Sequence[int]]
) -> None:
    """For `pair = "order"`: refuse files that people would put in another order than bytes do."""
    meant = [_as_meant(source, inputs) for source, inputs in zip(sources, files, strict=True)]
    if all(order == meant[0] for order in meant) and all(counts == rows[0] for counts in rows):
        return  # the sources are alike file by file, so either order pairs them alike
    for number, (inputs, (how, order)) in enumerate(zip(files, meant, strict=True), 1):
        for place, position in enumerate(order):
            if position != place:
                raise UsageError(
                    f"{inputs[place].path} comes before {inputs[position].path} in bytewise order "
                    f"but after it in {how} order, and the order decides which rows pair",
                    place=f"source[{number}]",
                    remedy=f'Add sort = "{how}" or sort = "bytewise" to this source',
                )


def _as_meant(source: Source, inputs: Sequence[InputFile]) -> tuple[str, list[int]]:
    """The other order that the files may be meant to have: its name, and their positions."""
    positions = list(range(len(inputs)))
    if source.sort:
        return "numeric", positions
    listed = sorted(positions, key=lambda i: (inputs[i].period, inputs[i].pattern))
    if listed != positions:
        return "listed", listed
    if (
        len({len(entry.path) for entry in inputs}) == 1
    ):  # such as hashes, whose digits count nothing
        return "numeric", positions
    return "numeric", sorted(
        positions, key=lambda i: (inputs[i].period, numeric_order(inputs[i].path))
    )
