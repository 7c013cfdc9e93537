"""CSV, JSON Lines and xlsx files as cells of text. Nothing is given a type here."""

import csv
import io
import json
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from pathlib import Path
from statistics import median_low
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from liftline.data.fetching import Fetched
from liftline.data.source import Source
from liftline.errors import LiftlineError, suggestion
from liftline.text import folded

Row = tuple[int, list[str]]  # the line on which it starts, and its cells

_TOTALS = ("total", "totals", "grand total", "summe", "gesamt", "合计", "总计")
_DECIMAL_COMMA = re.compile(r"-?[\d.]+,\d\d?")
_HEAD_ROWS = 60
_BATCH_ROWS = 65_536
_BLOCK_BYTES = 8 << 20
csv.field_size_limit(max(csv.field_size_limit(), _BLOCK_BYTES))


class CellFile(ABC):
    """One file: its column names, and its other rows as text."""

    def __init__(self, path: Path, label: str, source: Source) -> None:
        self.path, self.label, self.source = path, label, source

    @abstractmethod
    def rows(self) -> Iterator[Row]:
        """Every row, from the top."""

    @cached_property
    def header(self) -> Row:
        """The row of names: the first that is as full as the table, so that titles are passed."""
        wanted = self.source.header_row
        rows = (row for row in self.rows() if _filled(row[1]) and row[0] >= (wanted or 1))
        head = list(islice(rows, 1 if wanted else _HEAD_ROWS))
        if not head:
            raise LiftlineError(f"{self.label} is empty: it needs a row of column names.")
        counts = [_filled(cells) for _, cells in head]
        usual, most = median_low(counts), max(counts)
        # One name may be missing above numbers: pandas and R leave the index column unnamed.
        return next(
            row
            for row, count in zip(head, counts, strict=True)
            if count + (not row[1][0].strip()) >= usual
            and (2 * count > most or (count == usual > 1) or not row[1][0].strip())
        )

    @property
    def names(self) -> list[str]:
        return [name.strip() for name in self.header[1]]

    def records(self) -> Iterator[Row]:
        """The rows below the header that hold anything."""
        return (row for row in self.rows() if row[0] > self.header[0] and _filled(row[1]))

    def read(self, positions: Sequence[int]) -> Iterator[list[pa.Array]]:
        """The chosen columns of `records`, in batches."""
        count, last = 0, ""
        for first, *columns in self._batches([0, *positions]):
            if len(first):
                count, last = count + len(first), first[-1].as_py()
                yield columns
        if folded(last).rstrip(":") in _TOTALS:
            raise LiftlineError(
                f"{self.place(count - 1)}, column {self.names[0]!r}: {last!r} marks a row of "
                "totals, which would be counted as data. Remove the row."
            )

    def _batches(self, positions: Sequence[int]) -> Iterator[list[pa.Array]]:
        records = self.records()
        while batch := list(islice(records, _BATCH_ROWS)):
            yield [pa.array([cells[at] for _, cells in batch], pa.string()) for at in positions]

    def place(self, record: int) -> str:
        return f"{self.label}, line {next(islice(self.records(), record, None))[0]}"

    @cached_property
    def encoding(self) -> str:
        with pa.input_stream(self.path, self._compression) as stream:
            return self.source.encoding or json.detect_encoding(stream.read(4))

    @property
    def _compression(self) -> str | None:
        return "gzip" if self.path.suffix.lower() == ".gz" else None

    @contextmanager
    def _text(self) -> Iterator[Iterable[str]]:
        try:
            stream = pa.input_stream(self.path, self._compression)
            with io.TextIOWrapper(stream, self.encoding, newline="") as lines:
                yield lines
        except UnicodeError as error:
            raise LiftlineError(
                f"{self.label} is not {self.encoding} text. Save it as UTF-8, or set `encoding` "
                "on the table: cp1252 for Western Windows, gb18030 for Chinese."
            ) from error
        except OSError as error:
            raise LiftlineError(f"Cannot read {self.label}: {error}. Is it whole?") from error


class CsvFile(CellFile):
    @cached_property
    def separator(self) -> str:
        """The mark that splits the most lines alike. Commas lose ties: they also mark decimals."""
        with self._text() as lines:
            head = list(islice(filter(str.strip, lines), _HEAD_ROWS))

        def lines_alike(mark: str) -> int:
            widths = Counter(len(cells) for cells in csv.reader(head, delimiter=mark))
            alike = max((count for width, count in widths.items() if width > 1), default=0)
            return alike if 4 * alike >= len(head) else 0

        best = max("\t;|,", key=lines_alike)
        return self.source.separator or (best if lines_alike(best) else ",")

    @property
    def looks_european(self) -> bool:
        """Whether semicolons or decimal commas hint that 1.234 may be a thousand and more."""
        cells = (cell for _, row in islice(self.records(), _HEAD_ROWS) for cell in row)
        return self.separator == ";" or any(map(_DECIMAL_COMMA.fullmatch, cells))

    def rows(self, strict: bool = False) -> Iterator[Row]:
        with self._text() as lines:
            reader, line = csv.reader(lines, delimiter=self.separator, strict=strict), 1
            try:
                for cells in reader:
                    yield line, cells
                    line = reader.line_num + 1
            except csv.Error as error:
                raise LiftlineError(
                    f"{self.label}, line {line}: a quotation mark is not closed where its cell "
                    'ends. Close it, and write a quotation mark inside a cell as "".'
                ) from error

    def _batches(self, positions: Sequence[int]) -> Iterator[list[pa.Array]]:
        """Arrow parses; Python's slower reader, which counts lines, finds the place of a fault."""
        spans_lines = False
        try:
            for batch in self._parsed():
                spans_lines = spans_lines or any(map(_has_line_break, batch.columns))
                columns = _without_empty_rows(batch).columns
                yield [columns[at] for at in positions]
        except (pa.ArrowInvalid, UnicodeError, OSError) as error:
            self._find_fault()
            raise LiftlineError(f"Cannot read {self.label}: {error}") from error
        if spans_lines:  # Arrow lets an unclosed quotation mark swallow the rows after it.
            self._find_fault()

    def _parsed(self) -> Iterable[pa.RecordBatch]:
        if next(self.records(), None) is None:
            return []
        names = [str(at) for at in range(len(self.names))]
        blank = f" \t{self.separator}"
        return pyarrow.csv.open_csv(
            pa.input_stream(self.path, self._compression),
            pyarrow.csv.ReadOptions(
                column_names=names,
                skip_rows=self.header[0] + "".join(self.header[1]).count("\n"),
                encoding=self.encoding.removesuffix("-sig"),
                block_size=_BLOCK_BYTES,
                use_threads=False,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator,
                newlines_in_values=True,
                invalid_row_handler=lambda row: "error" if row.text.strip(blank) else "skip",
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )

    def _find_fault(self) -> None:
        names = self.names
        for line, cells in self.rows(strict=True):
            if line > self.header[0] and len(cells) != len(names) and _filled(cells):
                column = names[min(len(cells), len(names) - 1)]
                raise LiftlineError(
                    f"{self.label}, line {line}, column {column!r}: the row has {len(cells)} cells "
                    f"but the header has {len(names)}. Mend or remove the row, and quote cells "
                    f"that hold {self.separator!r}; or set `separator` or `header_row`."
                )


class JsonLinesFile(CellFile):
    @cached_property
    def header(self) -> Row:
        return 0, list(dict.fromkeys(key for _, fields in self._objects() for key in fields))

    def rows(self) -> Iterator[Row]:
        keys = self.header[1]
        for line, fields in self._objects():
            yield line, [_spelled(fields.get(key), self.source) for key in keys]

    def _objects(self) -> Iterator[tuple[int, dict[str, Any]]]:
        decoder = json.JSONDecoder(parse_int=str)
        with self._text() as lines:
            for line, text in enumerate(lines, 1):
                try:
                    fields = decoder.decode(text) if text.strip() else {}
                except json.JSONDecodeError as error:
                    raise LiftlineError(
                        f"{self.label}, line {line}, column {error.pos + 1}: {error.msg}. "
                        "Each line must be one JSON object."
                    ) from error
                if not isinstance(fields, dict):
                    raise LiftlineError(f"{self.label}, line {line}: this is not a JSON object.")
                yield line, fields


class WorkbookFile(CellFile):
    def rows(self) -> Iterator[Row]:
        for line, cells in enumerate(self._sheet, 1):
            yield line, [_spelled(cell, self.source) for cell in cells]

    @cached_property
    def _sheet(self) -> list[list[Any]]:
        # A deployed model's environment has no reader of workbooks.
        from python_calamine import CalamineError, CalamineWorkbook

        wanted = self.source.sheet
        try:
            with CalamineWorkbook.from_path(self.path) as book:
                names = book.sheet_names
                named = [name for name in names if not wanted or folded(name) == folded(wanted)]
                sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in named]
        except CalamineError as error:
            raise LiftlineError(f"{self.label} is not a whole xlsx workbook: {error}.") from error
        if not sheets:
            raise LiftlineError(
                f"{self.label} has no sheet {wanted!r}. {suggestion(wanted, names)}"
            )
        used = [sheet for sheet in sheets if sheet.height]
        if len(used) > 1:
            raise LiftlineError(f"{self.label} has several sheets. Set `sheet` to one of {names}.")
        return used[0].to_python(skip_empty_area=False) if used else []


def cell_files(table: Fetched) -> list[CellFile]:
    kinds: dict[str, Any] = {"csv": CsvFile, "jsonl": JsonLinesFile, "xlsx": WorkbookFile}
    return [kinds[table.format](*named, table.source) for named in table.files.items()]


def _filled(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def _spelled(cell: Any, source: Source) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", source.decimal or ".")
    return "" if cell is None else str(cell)


def _has_line_break(column: pa.Array) -> bool:
    characters = column.buffers()[2].to_pybytes()
    return b"\n" in characters or b"\r" in characters


def _without_empty_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    empty = pa.scalar(True)
    for column in batch.columns:
        empty = pc.and_(empty, pc.equal(pc.utf8_trim_whitespace(column), ""))
        if not pc.any(empty).as_py():
            return batch
    return batch.filter(pc.invert(empty))
