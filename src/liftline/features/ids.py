"""Joining on ids: giving them one type, and stopping a join that has missed."""

from liftline.data.engine import Engine, identifier
from liftline.data.scan import Table, is_integer, is_number
from liftline.errors import LiftlineError

# A join is looked at in full only if it seems wrong in this many rows from the top.
_GLANCE_ROWS = 200_000


class IdMismatch(LiftlineError):
    """Two tables that are joined spell their ids differently, or share almost none."""


def key_sql(table: Table, column: str, as_integer: bool) -> str:
    """`hash(7)` is not `hash('7')`, so every table's ids take one type before they meet."""
    name, sql_type = identifier(column), table.types[column]
    if as_integer:
        return f"{name}::BIGINT"
    if is_number(sql_type) and not is_integer(sql_type):
        # pandas stores whole ids as floats once one is missing.
        return rf"nullif(regexp_replace({name}::VARCHAR, '\.0+$', ''), 'nan')"
    return f"{name}::VARCHAR"


def fits_integer(table: Table, column: str) -> bool:
    return table.types[column] in ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "UINTEGER")


def check_join(engine: Engine, name: str, keys: str, min_match: float, rows: Table) -> None:
    """Stop if the relation `keys` and `all_rows` spell ids differently, or share almost none."""
    if not min_match:
        return
    if _fault(engine, f"(FROM {keys} LIMIT {_GLANCE_ROWS})", min_match) and (
        fault := _fault(engine, keys, min_match)
    ):
        raise IdMismatch(f"The ids of {rows.source} and {name!r} do not match: {fault}")


def _fault(engine: Engine, keys: str, min_match: float) -> str | None:
    engine.run(
        "CREATE OR REPLACE TEMP TABLE their_ids AS "
        "SELECT key, key NOT IN (SELECT key FROM all_rows) AS unknown "
        f"FROM (SELECT DISTINCT key FROM {keys} WHERE key IS NOT NULL)"
    )
    theirs, shared, example = engine.first(
        "SELECT count(*), count(*) FILTER (NOT unknown), min(key) FILTER (unknown) FROM their_ids"
    )
    if theirs and shared == theirs:
        return None
    unmatched = "(SELECT DISTINCT key FROM all_rows ANTI JOIN their_ids USING (key))"
    our_key, their_key = _bare("ours.key"), _bare("theirs.key")
    alike, in_same_case, ours, other = engine.first(
        f"SELECT count(*), count(*) FILTER ({our_key} = {their_key}), min(ours.key), "
        f"arg_min(theirs.key, ours.key) FROM {unmatched} ours "
        f"JOIN their_ids theirs ON lower({our_key}) = lower({their_key}) WHERE unknown"
    )
    # Some systems tell ids apart by case alone, so that takes more evidence.
    if in_same_case > shared / 100 or alike > shared:
        return (
            f"{alike:,} differ only in leading zeros, spaces or letter case, such as {ours!r} and "
            f"{other!r}. Export the ids as text, spelled the same in both tables."
        )
    missed, ours = engine.first(f"SELECT count(*), min(key) FROM {unmatched}")
    if shared < min_match * max(1, min(theirs, shared + missed)):
        return (
            f"only {shared:,} are in both, of {shared + missed:,} (such as {ours!r}) and "
            f"{theirs:,} (such as {example!r}). Check that `id` names the same thing in both; "
            "if so few are expected to match, set `min_match: 0` on that table."
        )
    return None


def _bare(key: str) -> str:
    return rf"ltrim(regexp_replace(trim({key}::VARCHAR), '\.0+$', ''), '0')"
