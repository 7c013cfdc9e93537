"""Small projects on disk, and ways to run Liftline on them."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager

import yaml

from liftline.pipelines.loading import load_campaign
from liftline.pipelines.starter import write_starter
from tests.simulate import campaign as simulated

LIFTLINE = [sys.executable, "-m", "liftline"]


def edit(path, **sections):
    """Change a campaign file. Mappings are merged one level deep."""
    content = yaml.safe_load(path.read_text("utf-8"))
    for key, value in sections.items():
        merge = isinstance(value, dict) and isinstance(content.get(key), dict)
        content[key] = content[key] | value if merge else value
    path.write_text(yaml.safe_dump(content, allow_unicode=True), "utf-8")
    return load_campaign(path)


def shop(folder, customers=5000, **sections):
    write_starter(folder, customers)
    targeting = {"budget": 0.8 * customers, "rules": None} | sections.pop("targeting", {})
    sections = {"models": ["x_learner"], "targeting": targeting} | sections
    return edit(folder / "pipelines" / "coupons.yaml", **sections)


def flat(folder, data=None, columns=None, **sections):
    """A campaign on one CSV file that scores its own rows."""
    data = data or simulated(2000)
    data.X.assign(arm=data.arm, y=data.y, **columns or {}).to_csv(folder / "test.csv", index=False)
    experiment = {"table": "test.csv", "treatment": "arm", "control": "holdout", "outcome": "y"}
    content = {
        "name": "flat",
        "experiment": experiment | {"assignment": "randomized"},
        "features": list(data.X),
        "models": ["x_learner"],
    }
    (folder / "flat.yaml").write_text(yaml.safe_dump(content))
    return edit(folder / "flat.yaml", **sections)


def command(*arguments, **keywords):
    """Run the command in another process, and return its JSON and its standard error."""
    done = subprocess.run(
        [*LIFTLINE, *map(str, arguments), "--json"], capture_output=True, text=True, **keywords
    )
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return json.loads(done.stdout), done.stderr


@contextmanager
def background(arguments, log, **keywords):
    with log.open("w") as output:
        process = subprocess.Popen(
            list(map(str, arguments)), stdout=output, stderr=output, **keywords
        )
        try:
            yield process
        finally:
            process.terminate()
            process.wait(60)


def until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            if result := condition():
                return result
        except OSError:
            pass
        time.sleep(0.2)
    raise AssertionError("waited in vain")
