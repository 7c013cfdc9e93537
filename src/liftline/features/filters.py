"""Row filters as SQL, with users' values read as their column's type."""

import math

from liftline.data.engine import literal
from liftline.data.scan import is_number
from liftline.errors import LiftlineError
from liftline.features.definition import Condition
from liftline.text import truth


def label_sql(text: str) -> str:
    """`text.spelling` in SQL, but that full-width letters stay apart from plain ones."""
    spaced = rf"regexp_replace(nfc_normalize({text}), '[\s\pZ]+', ' ', 'g')"
    return f"rtrim(lower(trim({spaced})), '.')"


def condition_sql(name: str, column: str, sql_type: str, condition: Condition) -> str:
    """`name` is the column as the user knows it, and `column` as the SQL does."""

    def listed(values: tuple[str, ...]) -> str:
        return ", ".join(_value(name, sql_type, value.strip()) for value in values)

    tests = [f"{column} {sign} {bound!r}::DOUBLE" for sign, bound in condition.bounds.items()]
    if not (is_number(sql_type) or sql_type == "BOOLEAN"):
        column = label_sql(f"{column}::VARCHAR")
    if condition.one_of:
        tests.append(f"{column} IN ({listed(condition.one_of)})")
    if condition.none_of:
        tests.append(f"coalesce({column} NOT IN ({listed(condition.none_of)}), true)")
    if condition.missing is not None:
        tests.append(f"{column} IS {'' if condition.missing else 'NOT '}NULL")
    return " AND ".join(tests)


def _value(name: str, sql_type: str, value: str) -> str:
    if not (is_number(sql_type) or sql_type == "BOOLEAN"):
        return label_sql(literal(value))
    if (meaning := truth(value)) is not None:
        return str(int(meaning))
    try:
        if math.isfinite(number := float(value)):
            return str(int(value)) if value.lstrip("-").isdecimal() else f"{number!r}::DOUBLE"
    except ValueError:
        pass
    holds = "true or false" if sql_type == "BOOLEAN" else "numbers"
    raise LiftlineError(f"The filter on {name!r} asks for {value!r}, but the column holds {holds}.")
