"""The manual's examples run, its links lead somewhere, and its reference is current."""

import json
import os
import re
import subprocess
import sys
from itertools import groupby
from pathlib import Path

import jsonschema
import pytest
import yaml

from docs.generate_reference import files

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
GUIDES = [ROOT / "docs" / f"{job}.md" for job in ("coupons", "ab-test", "deploy")]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.slow
@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.name)
def test_a_guide_works_step_by_step(page, tmp_path):
    """Commands that stay running, or need the reader's files, stand in `console` blocks."""
    blocks = re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
    steps = []
    for language, alike in groupby(blocks, key=lambda block: block[0]):
        code = "".join(code for _, code in alike)
        steps.append(code if language == "sh" else f"python - <<'END'\n{code}END\n")
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(["bash", "-ec", "".join(steps)], cwd=tmp_path, env=os.environ | path, check=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if examples(page) and page not in GUIDES],
    ids=lambda page: page.name,
)
def test_examples_run(page, tmp_path):
    subprocess.run([sys.executable, "-c", "\n".join(examples(page))], cwd=tmp_path, check=True)


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.name)
def test_notebooks_run(path, tmp_path):
    import nbformat
    from nbclient import NotebookClient

    notebook = nbformat.read(path, 4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    assert notebook.cells[-1].cell_type == "markdown" or notebook.cells[-1].outputs


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles}


def test_the_reference_is_current():
    for name, text in files().items():
        assert (ROOT / "docs" / name).read_text("utf-8") == text, "run `make reference`"


@pytest.mark.parametrize("path", [*ROOT.glob("pipelines/*.yaml"), *ROOT.glob("examples/**/*.yaml")])
def test_the_json_schema_accepts_the_shipped_campaigns_and_no_unknown_key(path):
    schema, campaign = json.loads(files()["campaign.schema.json"]), yaml.safe_load(path.read_text())
    jsonschema.validate(campaign, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(campaign | {"budget": 5}, schema)
