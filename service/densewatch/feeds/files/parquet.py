"""Parquet rows as JSON objects, so that nested columns and times take the path that JSON takes."""

import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from densewatch.errors import InputError

PARQUET_MAGIC = b"PAR1"
_ROWS_AT_ONCE = 4096
# A file stores a repeated value once, so its size says nothing of its rows'. No field of a flow is this long.
_LONGEST_TEXT, _LONGEST_MESSAGE, _LONGEST_LIST = 128, 8192, 16
_NESTED = ("struct", "list", "array", "map", "union")


def open_duckdb() -> Any:
    import duckdb  # a tenth of a second that a worker need not spend

    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    return duckdb.connect(config={**offline, "threads": 1, "memory_limit": "1GB"})


def parquet_records(path: Path, progress: Callable[[float], None]) -> Iterator[list[bytes]]:
    import duckdb

    name = re.sub(r"[*?\[]", r"[\g<0>]", str(path.resolve()))  # DuckDB takes a pattern
    try:
        with open_duckdb() as connection:
            source = "read_parquet(?, hive_partitioning=false)"
            (total,), done = connection.execute(f"SELECT count(*) FROM {source}", [name]).fetchone(), 0
            columns = connection.execute(f"SELECT * FROM {source} LIMIT 0", [name]).description
            row = _struct(None, [column[:2] for column in columns])
            connection.execute(f"SELECT encode(to_json({row})) FROM {source}", [name])
            while rows := connection.fetchmany(_ROWS_AT_ONCE):
                done += len(rows)
                progress(done / total)
                yield [record for (record,) in rows]
    except duckdb.OutOfMemoryException as error:
        raise InputError("its values need over 1 GB of memory: save it without the long ones") from error
    except duckdb.Error as error:
        raise InputError(f"it is not a whole Parquet file ({str(error).splitlines()[0]})") from error


def spooled_parquet(blocks: Iterator[bytes]) -> Iterator[list[bytes]]:
    # Parquet is read from its end, which a pipe or a compressed file does not allow.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "input.parquet")
        with path.open("wb") as copy:
            copy.writelines(blocks)
        yield from parquet_records(path, lambda _: None)


def _struct(parent: str | None, members: list[tuple[str, Any]]) -> str:
    values = []
    for name, kind in members:
        quoted = '"' + name.replace('"', '""') + '"'
        longest = _LONGEST_MESSAGE if name in ("message", "log") else _LONGEST_TEXT
        values.append(f"{quoted} := {_bounded(f'({parent}).{quoted}' if parent else quoted, kind, longest)}")
    return f"struct_pack({', '.join(values)})"


def _bounded(value: str, kind: Any, longest: int) -> str:
    """SQL for a value of bounded size that JSON can hold. NaN is how pandas writes no value."""
    if kind.id == "struct":
        return _struct(value, kind.children)
    if kind.id == "list" and kind.child.id not in _NESTED:
        return (
            f"list_transform({value}[:{_LONGEST_LIST}], lambda one: {_bounded('one', kind.child, longest)})"
        )
    if kind.id in ("float", "double"):
        return f"CASE WHEN isfinite({value}) THEN {value} END"
    if kind.id == "varchar":
        return f"CASE WHEN strlen({value}) > {longest} THEN '(too long)' ELSE {value}::VARCHAR END"
    return "NULL" if kind.id in (*_NESTED, "blob", "bit", "geometry", "variant") else value
