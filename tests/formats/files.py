"""Files written and read through the format contract."""

from contextlib import ExitStack

import pyarrow as pa

from tensorfmt import storage
from tensorfmt.formats import registry
from tensorfmt.formats.base import Rows, Target


def write(format_name, url, batch, step=1 << 30, counted=True, **options):
    format_ = registry.load(format_name)
    batches = (batch.slice(first, step) for first in range(0, len(batch), step))
    rows = Rows(batch.schema, batches, len(batch) if counted else None)
    with ExitStack() as stack:
        target = Target(storage.normalize(url), stack, True)
        format_.writer(target, rows, format_.write_options.parse(options))
    return target.url


def reader(format_name, url, **options):
    format_ = registry.load(format_name)
    return format_.reader(storage.open_input(url), format_.read_options.parse(options))


def read(format_name, url, **options):
    source = reader(format_name, url, **options)
    table = pa.Table.from_batches(source.batches(), source.schema)
    table.validate(full=True)
    return table
