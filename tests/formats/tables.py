"""Reading CSV text in tests."""

from tensorfmt import storage
from tensorfmt.formats.base import good_batches
from tensorfmt.formats.csv.options import CsvOptions
from tensorfmt.formats.csv.reading import CsvReader


def reader(text, name="t.csv", threads=1, **options):
    data = text.encode() if isinstance(text, str) else text
    source = storage.Input(storage.File(name, len(data), ""), data)
    return CsvReader(source, CsvOptions.parse({"header": False, **options}), threads)


def rows_of(batches):
    return [
        list(row)
        for batch in batches
        for row in zip(*(column.to_pylist() for column in batch.columns), strict=True)
    ]


def read(text, *picks, **options):
    table = reader(text, **options)
    return rows_of(good_batches(table.pick(picks) if picks else table.blocks(), table.source.url))


def outcomes(blocks):
    """Each row's line, with its values or what is wrong with it."""
    found = []
    for block in blocks:
        block.batch.validate(full=True)
        for index, row in enumerate(rows_of([block.batch])):
            bad_rows = tuple(bad_row[1:] for bad_row in block.bad_rows if bad_row.row == index)
            found.append((int(block.lines[index]), bad_rows or row))
    return found
