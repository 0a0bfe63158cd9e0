"""The commands that make one file from another."""

from typing import Annotated

import typer

from tensorfmt.cli import options
from tensorfmt.cli.options import Command, Json, Overwrite, format_options
from tensorfmt.cli.output import print_facts, print_json, print_table, say
from tensorfmt.cli.spelling import as_flags


def convert(
    src: Annotated[str, typer.Argument(metavar="SRC", help="A file, folder, glob or dataset.")],
    dst: Annotated[str, typer.Argument(metavar="DST", help="A file; with shards, a folder.")],
    source_format: options.SourceFormat = None,
    read: options.ReadOptions = None,
    dtype: options.Dtype = None,
    shape: options.Shape = None,
    header: options.Header = None,
    split: options.SplitName = None,
    target_format: Annotated[
        str | None, typer.Option("--to", metavar="FORMAT", help="The format to write.")
    ] = None,
    write: options.WriteOptions = None,
    column: options.Columns = None,
    cast: options.Casts = None,
    shard_rows: Annotated[
        int | None, typer.Option(metavar="N", help="Write parts of this many rows.")
    ] = None,
    shard_size: Annotated[
        str | None, typer.Option(metavar="128MiB", help="Write parts of about this size.")
    ] = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Convert between formats, changing no value."""
    from rich.filesize import decimal

    from tensorfmt.tools.converting import convert

    done = convert(
        src,
        dst,
        source_format=source_format,
        target_format=target_format,
        read=format_options(read, "--read", dtype=dtype, shape=shape, header=header),
        write=format_options(write, "--write"),
        split=split,
        columns=column,
        cast=options.casts(cast),
        overwrite=overwrite,
        shard_rows=shard_rows,
        shard_size=shard_size,
    )
    files = f"{len(done.files):,} ({decimal(done.bytes)})"
    facts = {"Rows": f"{done.rows:,}", "Files": files, "Output": dst}
    print_json(done) if json else print_facts(facts)
    for note in done.notes:
        say(f"note: {as_flags(note)}.")


def salvage(
    src: Annotated[str, typer.Argument(metavar="SRC", help="A damaged record file.")],
    dst: Annotated[str, typer.Argument(metavar="DST", help="Where its intact part goes.")],
    dialect: Annotated[
        str | None, typer.Option(metavar="NAME", help="The container, if it cannot be told.")
    ] = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Copy a damaged file's intact chunks, and list what is lost."""
    from tensorfmt.formats.recordio import salvage_with_schema

    report = salvage_with_schema(src, dst, overwrite, dialect)
    if json:
        return print_json(report)
    rows = [("Kept", f"{report.records:,} records, in {dst}")]
    for loss in report.lost:
        records = "an unknown number of" if loss.records is None else f"{loss.records:,}"
        place = f"bytes {loss.offset} to {loss.offset + loss.size}"
        rows.append(("Lost", f"{place}, {records} records: {loss.reason}"))
    return print_table(rows if report.lost else [*rows, ("Lost", "nothing")])


def reindex(
    path: Annotated[str, typer.Argument(metavar="PATH", help="An MXNet .rec file.")],
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Write an MXNet file's .idx from its records."""
    from tensorfmt.formats.mxnet_index import rebuild_index

    index, records = rebuild_index(path, overwrite)
    if json:
        return print_json({"index": index, "records": records})
    return print_facts({"Records": f"{records:,}", "Index": index})


COMMANDS: list[Command] = [convert, salvage, reindex]
