"""The tasks that users compose. Each takes URLs or other tasks' results, and returns ``Files``."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ParamSpec

from prefect import Task
from prefect.futures import PrefectFuture
from prefect.runtime import flow_run

from tensorfmt import storage
from tensorfmt.formats.sourcing.choosing import Cast
from tensorfmt.pipeline import file_tasks
from tensorfmt.pipeline.file_tasks import Files, Source
from tensorfmt.tasks.base import data_task

P = ParamSpec("P")


class FileTask(Task[P, Files]):
    """Raises the error of a future that it is called with.

    A plain task returns None then, and a flow that ends with that call counts as completed.
    """

    def __call__(self, *args: Any, **options: Any) -> Any:
        result = super().__call__(*args, **options)
        if result is None:
            _raise_first_failure([*args, *options.values()])
        return result

    def submit(self, *args: Any, **options: Any) -> Any:
        future = super().submit(*args, **options)
        if not options.get("return_state"):
            future.arguments = [*args, *options.values()]
        return future

    def with_options(self, **options: Any) -> "FileTask[P]":
        changed: Any = super().with_options(**options)
        changed.__class__ = FileTask
        return changed  # type: ignore[no-any-return]


def _raise_first_failure(arguments: Sequence[Any]) -> None:
    for argument in arguments:
        if isinstance(argument, list | tuple):
            _raise_first_failure(argument)
        elif isinstance(argument, PrefectFuture):
            _raise_first_failure(getattr(argument, "arguments", []))
            argument.result()


def _file_task(function: Callable[P, Files]) -> Task[P, Files]:
    def run_name(parameters: dict[str, Any]) -> str:
        return f"{function.__name__.replace('_', ' ')} {file_tasks.label_of(parameters['source'])}"

    return data_task(function, run_name, FileTask)


def _target(location: storage.Location, overwrite: bool) -> file_tasks.Target:
    run = flow_run.id and f"{flow_run.id} {flow_run.run_count}"
    return file_tasks.Target(storage.normalize(location), overwrite, run)


@_file_task
def stage_arrow(
    source: Source,
    target: storage.Location,
    *,
    source_format: str | None = None,
    read: Mapping[str, Any] | None = None,
    columns: Sequence[str | int] | None = None,
    cast: Cast = None,
    shard_rows: int | None = None,
    shard_size: int | str | None = None,
    overwrite: bool = False,
    stores: Mapping[str, Any] | None = None,
) -> Files:
    """Parse files of any format, and write their rows as Arrow files in the folder `target`."""
    return file_tasks.write(
        source,
        _target(target, overwrite),
        stores,
        target_format="arrow",
        source_format=source_format,
        read=read,
        columns=columns,
        cast=cast,
        **file_tasks.shard_limits(shard_rows, shard_size),
    )


@_file_task
def write_recordio_shards(
    source: Source,
    target: storage.Location,
    *,
    shard_rows: int | None = None,
    shard_size: int | str | None = None,
    write: Mapping[str, Any] | None = None,
    source_format: str | None = None,
    read: Mapping[str, Any] | None = None,
    columns: Sequence[str | int] | None = None,
    cast: Cast = None,
    overwrite: bool = False,
    stores: Mapping[str, Any] | None = None,
) -> Files:
    """Write rows as RecordIO shards in the folder `target`."""
    return file_tasks.write(
        source,
        _target(target, overwrite),
        stores,
        target_format="recordio",
        source_format=source_format,
        read=read,
        write=write,
        columns=columns,
        cast=cast,
        **file_tasks.shard_limits(shard_rows, shard_size),
    )


@_file_task
def write_slot_batches(
    source: Source,
    target: storage.Location,
    *,
    size: int = 512,
    slots: str = "",
    batches_per_file: int = 2000,
    write: Mapping[str, Any] | None = None,
    source_format: str | None = None,
    read: Mapping[str, Any] | None = None,
    columns: Sequence[str | int] | None = None,
    cast: Cast = None,
    overwrite: bool = False,
    stores: Mapping[str, Any] | None = None,
) -> Files:
    """Write Paddle slot batches of `size` rows in the folder `target`. Only the last is short."""
    return file_tasks.write(
        source,
        _target(target, overwrite),
        stores,
        target_format="slots",
        source_format=source_format,
        read=read,
        write={"size": size, "slots": slots, **(write or {})},
        columns=columns,
        cast=file_tasks.with_integer_ids(cast, slots),
        shard_rows=size * batches_per_file,
    )


@_file_task
def convert_file(
    source: Source,
    target: storage.Location,
    *,
    source_format: str | None = None,
    target_format: str | None = None,
    read: Mapping[str, Any] | None = None,
    write: Mapping[str, Any] | None = None,
    columns: Sequence[str | int] | None = None,
    cast: Cast = None,
    shard_rows: int | None = None,
    shard_size: int | str | None = None,
    overwrite: bool = False,
    stores: Mapping[str, Any] | None = None,
) -> Files:
    """Write rows to the file `target` in any format or, with a shard limit, to parts in it."""
    return file_tasks.write(
        source,
        _target(target, overwrite),
        stores,
        source_format=source_format,
        target_format=target_format,
        read=read,
        write=write,
        columns=columns,
        cast=cast,
        shard_rows=shard_rows,
        shard_size=shard_size,
    )


@_file_task
def validate_path(
    source: Source,
    *,
    source_format: str | None = None,
    read: Mapping[str, Any] | None = None,
    stores: Mapping[str, Any] | None = None,
) -> Files:
    """Read files or a built dataset back in full, and fail on the first that is damaged."""
    from tensorfmt.tools.validating import validate_files

    with storage.using(stores):
        return validate_files(source, source_format, read or {})
