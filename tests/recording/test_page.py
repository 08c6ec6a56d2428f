"""The HTML pages in a real browser."""

import shutil

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By

from gputui.model.series import NewPoints, ScalarUpdate
from tests.made_up.frames import NOW
from tests.made_up.recordings import out_of_memory, run, write
from tests.support import need

MARKUP = "</script><img src=x onerror='document.title=1'>"


@pytest.fixture(scope="module")
def browser():
    need("chromium", "chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ("--headless", "--no-sandbox", "--disable-dev-shm-usage", "--window-size=1200,3000"):
        options.add_argument(flag)
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:
        yield browser


def ends(chart):
    return [chart.find_element(By.CLASS_NAME, name).text for name in ("start", "end")]


def test_hover_and_zoom(browser, gputui, tmp_path):
    scalars = ScalarUpdate("node17", NOW, (NewPoints(MARKUP, "loss", (1, 2), (NOW, NOW + 1), (0.5, 0.4)),))
    gputui("report", write(tmp_path / "a.gz", [*out_of_memory(600), scalars]), "--html", "a.html")
    browser.get((tmp_path / "a.html").as_uri())
    assert browser.find_element(By.TAG_NAME, "h2").text == "How it ended"
    steps, activity, _memory, _ram, loss, *_ = browser.find_elements(By.CLASS_NAME, "chart")
    tip = browser.find_element(By.ID, "tip")

    ActionChains(browser).move_to_element(activity).perform()
    assert tip.text.startswith("04:04:") and "Utilization: 100%" in tip.text
    ActionChains(browser).click_and_hold().move_by_offset(100, 0).release().perform()
    assert "04:04:" in ends(activity)[0] and "04:06:" in ends(activity)[1] and ends(steps) == ends(activity)
    assert ends(loss) == ["step 1", "step 2"]
    ActionChains(browser).double_click(activity).perform()
    assert ends(steps) == ["04:00:00", "04:09:59"]

    ActionChains(browser).move_to_element(loss).perform()
    assert MARKUP in tip.text and browser.title == "gputui report"
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0


def test_the_comparisons_page(browser, gputui, tmp_path):
    a, b = write(tmp_path / "a<b>.gz", run([0.2] * 60)), write(tmp_path / "b.gz", run([0.1] * 30))
    gputui("compare", a, b, "--html", "c.html")
    browser.get((tmp_path / "c.html").as_uri())
    text = browser.find_element(By.TAG_NAME, "body").text
    assert "B is 2.00x faster than A." in text and "a<b>.gz" in text
    assert len(browser.find_elements(By.CLASS_NAME, "chart")) == 2 and browser.get_log("browser") == []
