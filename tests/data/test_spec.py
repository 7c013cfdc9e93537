import os
import subprocess
import sys
from datetime import timedelta

import pytest
from pydantic import ValidationError

from liftline.data import Duration, Source, Spec
from liftline.data.fetching import fetch


class Section(Spec):
    table: Source
    within: Duration


def test_a_section_resolves_paths_and_round_trips(tmp_path):
    given = {"table": "../a.csv", "within": "2w"}
    section = Section.model_validate(given, context={"base": tmp_path / "pipelines"})
    assert (section.table.path, section.within) == (tmp_path / "a.csv", timedelta(days=14))
    assert Section.model_validate(section.model_dump(mode="json")) == section


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"withn": "1d"}, "Did you mean 'within'"),
        ({"table": {"path": "a.csv", "seperator": ";"}}, "Did you mean 'separator'"),
        ({"table": {"path": "a.csv", "timezone": "Paris"}}, "not a zone"),
        ({"table": {"path": "a.csv", "date_format": "DD/MM/YYYY"}}, "not a date format"),
        ({"table": {"path": "a.csv", "encoding": "ansi?"}}, "not an encoding"),
        *(({"within": text}, "not a duration") for text in ("14", "3m", "0d", "-1d", "99999w")),
    ],
)
def test_mistakes_are_named(change, message):
    with pytest.raises(ValidationError, match=message):
        Section.model_validate({"table": "a.csv", "within": "1d"} | change)


def test_the_fingerprint_follows_content_and_options_and_not_the_clock(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("a, b\n1,2\n")

    def fingerprint(**options):
        return fetch(Source(path=path, **options), None, tmp_path).fingerprint()

    before, stat = fingerprint(), path.stat()
    path.write_text("a, b\n1,3\n")
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert fingerprint() != before
    path.write_text("a, b\n1,2\n")
    assert fingerprint() == before != fingerprint(decimal=",")
    assert Source.of(path).columns() == ["a", "b"]


def test_importing_loads_no_modelling_library():
    code = "import sys, liftline.features; assert not {'sklearn', 'lightgbm'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
