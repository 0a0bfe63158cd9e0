"""``--stores``, for the commands that have no spec to hold ``[stores]``."""

from typing import Annotated, Any

import typer

from tensorfmt.errors import UsageError

StoresFile = Annotated[
    str | None, typer.Option("--stores", metavar="FILE", help="A TOML file with [stores] tables.")
]


def stores_in(path: str | None) -> dict[str, Any]:
    from tensorfmt import storage
    from tensorfmt.spec.loading import read_toml

    if path is None:
        return {}
    if not storage.check_stores(stores := read_toml(storage.normalize(path)).get("stores", {})):
        raise UsageError("it names no store", path=path, remedy='Add [stores."s3://bucket"]')
    return dict(stores)
