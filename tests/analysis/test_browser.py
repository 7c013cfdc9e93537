import shutil

import numpy as np
import pytest

from liftline.analysis import analyze
from tests.analysis import scenarios

pytestmark = pytest.mark.slow

COLUMN = "<img src=x.png onerror=\"document.title='ran'\">"
LABEL = "</svg><script>document.title='ran'</script> $5 off $50 优惠"
QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
QUIET += ["--disable-background-networking", "--disable-component-update"]
CHARTS = """() => [...document.querySelectorAll('figure')].map(figure => {
    const svg = figure.querySelector('svg'), box = svg.getBoundingClientRect();
    const marks = [...svg.querySelectorAll('[clip-path]')].map(mark => mark.getBBox());
    return [box.width, box.height, marks.filter(mark => mark.width > 0).length];
})"""


@pytest.fixture(scope="module")
def analysis():
    table = scenarios.planted(np.random.default_rng(0), size=3)["table"]
    table = table.assign(y=table.y > 0.5, arm=table.arm.replace("email", LABEL))
    table = table.rename(columns={"thrift": COLUMN})
    return analyze(**scenarios.arguments(table, features=[COLUMN, "channel", "activity"]))


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium")
    assert chromium, "install chromium and put it on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.mark.parametrize("width", [1200, 360])
def test_the_report_opens_offline_and_shows_markup_as_text(analysis, browser, tmp_path, width):
    address = analysis.save(tmp_path / "report.html").as_uri()
    page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
    complaints, requests = [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address)
    assert complaints == []
    assert requests == [address]
    assert page.locator("img, script").count() == 0
    for text in (COLUMN, LABEL):
        assert text in page.inner_text("#verdict")
        assert text in " ".join(page.locator("td").all_inner_texts())
    assert COLUMN in page.locator("svg text").all_text_contents()
    charts = page.evaluate(CHARTS)
    assert len(charts) == 10
    assert all(across > 300 and down > 50 and marks for across, down, marks in charts)
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_notebook_shows_the_report_in_a_frame(analysis, browser):
    page = browser.new_page(offline=True)
    page.set_content(analysis._repr_html_())
    assert LABEL in page.frame_locator("iframe").locator("#verdict").inner_text()
    assert page.locator("svg, script").count() == 0
