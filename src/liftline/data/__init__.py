"""Reading and writing users' tables, and the base of everything they write in YAML."""

from liftline.data.reading import read_batches, read_table
from liftline.data.source import Source
from liftline.data.spec import Duration, Spec
from liftline.data.workers import Workers
from liftline.data.writing import atomic_path, write_table, write_text

__all__ = [
    "Duration",
    "Source",
    "Spec",
    "Workers",
    "atomic_path",
    "read_batches",
    "read_table",
    "write_table",
    "write_text",
]
