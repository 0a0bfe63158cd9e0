"""SQL expressions over one row, checked and run by DuckDB, which is imported only when needed.

Serving runs the expressions of a dataset that may come from a stranger. So every expression is
checked before it runs, and the database can reach neither files nor extensions.
"""

import functools
import json
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tensorfmt import columns
from tensorfmt.columns import Array
from tensorfmt.columns.bad_rows import BadRow
from tensorfmt.columns.nesting import with_nulls
from tensorfmt.errors import DataError, UsageError
from tensorfmt.spec.parse_trees import names_in, names_used_as_text, nodes, short_circuited

_SETTINGS = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",
    "memory_limit": "2GiB",
    "threads": 1,  # each worker runs its own queries
}
_PLAIN_NODES = (
    *("BETWEEN", "CASE", "CAST", "COLLATE", "COLUMN_REF", "COMPARISON", "CONJUNCTION"),
    *("CONSTANT", "FUNCTION", "LAMBDA", "OPERATOR", "TYPE"),
)
_NODE_NAMES = {"WINDOW": "a window", "SUBQUERY": "a subquery", "STAR": "* or COLUMNS"}
_ONE_ROW = "An expression sees one row: do this in a task before the build"
_REPEATABLE = "Use `_random` for chance, and write dates out"
# SQL's words for the clock, which the parser takes for columns.
CLOCK_WORDS = ("current_date", "current_time", "current_timestamp", "localtime", "localtimestamp")
NON_FINITE = "(nan|inf|infinity)"

_thread = threading.local()
_connecting = threading.Lock()


@functools.cache
def _database() -> Any:
    import duckdb

    database = duckdb.connect(config=dict(_SETTINGS))  # type: ignore[arg-type]
    database.execute("SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'")
    database.execute("SET GLOBAL lock_configuration = true")
    return database


def _connection() -> Any:
    if not hasattr(_thread, "connection"):
        with _connecting:
            _thread.connection = _database().cursor()
    return _thread.connection


def _duckdb_error() -> type[Exception]:
    import duckdb

    return duckdb.Error


def _reason(failure: Exception) -> str:
    reason = str(failure).split("\n")[0].split(" Error: ", 1)[-1]
    return reason.split(". Use TRY(")[0].rstrip(".!")  # its advice names a setting that is locked


def _literal(text: str) -> str:
    # A bound parameter would make DuckDB import pandas.
    return "'" + text.replace("'", "''") + "'"


@functools.cache
def _functions() -> dict[str, list[tuple[str, str | None, str | None]]]:
    """The kind, the stability and the definition (of a macro) of each function's overloads."""
    query = (
        "SELECT function_name, function_type, stability, macro_definition FROM duckdb_functions()"
    )
    found: dict[str, list[Any]] = {}
    for name, *overload in _connection().execute(query).fetchall():
        found.setdefault(name.lower(), []).append(tuple(overload))
    return found


def _statements(sql: str) -> list[dict[str, Any]]:
    query = f"SELECT json_serialize_sql({_literal('SELECT ' + sql)})"
    try:
        parsed = json.loads(_connection().execute(query).fetchall()[0][0])
    except (_duckdb_error(), RecursionError) as failure:
        parsed = {"error": True, "error_message": _reason(failure)}
    if parsed["error"]:
        raise UsageError(
            f"this is no SQL expression: {parsed['error_message']}", remedy="Correct it"
        )
    return [statement["node"] for statement in parsed["statements"]]


@functools.lru_cache(maxsize=1024)
def parse(sql: str) -> dict[str, Any]:
    def clauses(statement: dict[str, Any]) -> dict[str, Any]:
        return statement | {"select_list": len(statement.get("select_list", ()))}

    statements = _statements(sql)
    if list(map(clauses, statements)) != list(map(clauses, _statements("1"))):
        raise UsageError("this is more than one expression", remedy="Leave out FROM, WHERE and ;")
    return dict(_statements(f"(\n{sql}\n)")[0]["select_list"][0])  # as it will run


def _check(tree: dict[str, Any], macros: tuple[str, ...] = ()) -> None:
    for node in nodes(tree):
        if node["class"] not in _PLAIN_NODES:
            what = _NODE_NAMES.get(node["class"], f"a {node['class'].lower().replace('_', ' ')}")
            where = f"{macros[0]}()" if macros else "it"
            raise UsageError(f"{where} holds {what}", remedy=_ONE_ROW)
        if node["class"] == "FUNCTION":
            _check_call(node["function_name"].lower(), len(node["arguments"]), macros)
        elif macros and node.get("column_names", [""])[0].lower() in CLOCK_WORDS:
            raise UsageError(f"{macros[0]}() depends on the clock", remedy=_REPEATABLE)


def _check_call(name: str, argument_count: int, macros: tuple[str, ...]) -> None:
    overloads = _functions().get(name, [])
    kinds, shown = {kind for kind, _, _ in overloads}, macros[0] if macros else name
    if "macro" in kinds:
        for _, _, definition in overloads if name not in macros else ():
            if definition:
                _check(parse(definition), (*macros, name))
    elif "scalar" not in kinds:
        if not kinds:
            raise UsageError(f"there is no function {name}()", remedy="See DuckDB's list of them")
        raise UsageError(f"{shown}() does not give one value for each row", remedy=_ONE_ROW)
    # Overloads that take a time zone are marked unstable too, but the zone is fixed here.
    elif (
        all(stability != "CONSISTENT" for _, stability, _ in overloads)
        or (name, argument_count) == ("age", 1)
        or name == "json_serialize_plan"  # it runs the planner on any query
    ):
        raise UsageError(f"{shown}() can differ between runs", remedy=_REPEATABLE)


@functools.lru_cache(maxsize=1024)
def columns_named(sql: str) -> tuple[str, ...]:
    """The columns that an expression reads, as it spells them. Raises unless it sees one row."""
    try:
        _check(tree := parse(sql))
        return tuple(dict.fromkeys(names_in(tree)))
    except RecursionError:
        raise UsageError("it is nested too deeply", remedy="Derive its parts first") from None


@functools.lru_cache(maxsize=1024)
def columns_used_as_text(sql: str) -> set[str]:
    """In lower case, those of whose cells the spelling counts, and not only the value."""
    return names_used_as_text(parse(sql))


@functools.lru_cache(maxsize=1024)
def _short_circuited(sql: str) -> str:
    """DuckDB skips operands of AND and OR by their speed, which must not decide if a row is bad."""
    tree = parse(sql)
    if not any(node["class"] == "CONJUNCTION" for node in nodes(tree)):
        return sql
    cases = {
        f"CONJUNCTION_{word}": parse(f"CASE WHEN TRY(operand) IS {value} THEN {value} END")
        for word, value in (("AND", "false"), ("OR", "true"))
    }
    return sql_of(short_circuited(tree, cases))


def sql_of(tree: dict[str, Any]) -> str:
    select = _statements("1")[0] | {"select_list": [tree]}
    parsed = json.dumps({"error": False, "statements": [{"node": select}]})
    query = f"SELECT json_deserialize_sql({_literal(parsed)})"
    return str(_connection().execute(query).fetchall()[0][0]).removeprefix("SELECT ")


def _query(expressions: Sequence[str], batch: pa.RecordBatch) -> list[pa.Array]:
    select = ", ".join(f'(\n{sql}\n) AS "result {n}"' for n, sql in enumerate(expressions))
    rows = _connection().from_arrow(batch.__arrow_c_stream__())
    results = rows.project(select).to_arrow_table(max(len(batch), 1)).columns
    # Combining no chunks would make Arrow import pandas.
    chunks = [column.chunks or [pa.nulls(0, column.type)] for column in results]
    return [each[0] if len(each) == 1 else pa.concat_arrays(each) for each in chunks]


def _batch(read: Mapping[str, pa.Array], rows: int) -> pa.RecordBatch:
    return pa.record_batch(dict(read) or {"no column": pa.nulls(rows, pa.bool_())})


def result_type(sql: str, no_rows: Mapping[str, pa.Array]) -> pa.DataType:
    try:
        return _query([sql], _batch(no_rows, 0))[0].type
    except _duckdb_error() as failure:
        remedy = "Correct it. A text table's cells are text until they are cast, as in age::DOUBLE"
        raise UsageError(_reason(failure), remedy=remedy) from None


def evaluate(
    expressions: Mapping[str, str], read: Mapping[str, pa.Array], rows: int, most_explained: int
) -> tuple[list[pa.Array], list[BadRow]]:
    """Each expression's column, with a null and a bad row wherever it fails.

    Finding out why a row fails takes a query, so only the first ``most_explained`` get a cause.
    """
    batch = _batch(read, rows)
    for sql in expressions.values():
        columns_named(sql)  # which checks it, once in a process
    try:
        return _query(list(expressions.values()), batch), []
    except _duckdb_error():
        pass
    results, bad_rows = [], []
    for name, sql in expressions.items():
        try:
            column, failed = _without_failures(_short_circuited(sql), batch)
        except _duckdb_error() as failure:
            raise DataError(_reason(failure), place=name, remedy="Correct the expression") from None
        results.append(column)
        bad_rows += [_explain(name, sql, batch, row) for row in failed[:most_explained].tolist()]
        bad_rows += [BadRow(row, name, "", "", "") for row in failed[most_explained:].tolist()]
    return results, bad_rows


def holds_non_finite(column: pa.Array) -> Array:
    """Which rows have NaN or infinity, at any depth or as text."""
    sql = f"coalesce(regexp_matches(cell::VARCHAR, '(?i)\\b{NON_FINITE}\\b'), false)"
    return columns.to_numpy(_query([sql], _batch({"cell": column}, len(column)))[0])


def _without_failures(sql: str, batch: pa.RecordBatch) -> tuple[pa.Array, Array]:
    # The struct tells a failure, which makes it null, from a null that is the result.
    (tried,) = _query([f"TRY(struct_pack(value := (\n{sql}\n)))"], batch)
    failed = columns.to_numpy(tried.is_null())
    return with_nulls(tried.field("value"), failed), np.flatnonzero(failed)


def _explain(name: str, sql: str, batch: pa.RecordBatch, row: int) -> BadRow:
    one, cause = batch.slice(row, 1), "the expression fails"
    try:
        _query([_short_circuited(sql)], one)
    except _duckdb_error() as failure:
        cause = _reason(failure)
    read = {column.lower() for column in columns_named(sql)}
    text = ", ".join(str(one[column][0]) for column in one.schema.names if column.lower() in read)
    remedy = "Correct the value, or write TRY(...) around the part that may fail to get a gap"
    return BadRow(row, name, text, cause, remedy)
