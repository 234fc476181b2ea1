"""The report in Chromium: its sliders, a phone's width, print, and no scripts."""

import os
import shutil

import pandas as pd
import pytest
from selenium import webdriver
from selenium.webdriver import Keys

import rl
from rl.cli import main
from tests.support import VERSION_1

PROGRAMS = shutil.which("chromium"), shutil.which("chromedriver")
FLAGS = "headless", "disable-gpu", "disable-background-networking", "disable-dev-shm-usage"

pytestmark = pytest.mark.skipif(
    not (all(PROGRAMS) or os.environ.get("CI")), reason="needs chromium and chromedriver"
)


@pytest.fixture(scope="module")
def browser():
    assert all(PROGRAMS), "install chromium and chromedriver"
    options = webdriver.ChromeOptions()
    options.binary_location = PROGRAMS[0]
    for flag in *FLAGS, *["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(PROGRAMS[1])) as driver:
        yield driver


def visit(browser, folder, width=1366, height=768, scripts=True, media="screen"):
    size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": not scripts})
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": media})
    browser.get((folder / "report.html").as_uri())


def shown(browser, selector):
    return [each for each in browser.find_elements("css selector", selector) if each.is_displayed()]


def rebuilt(stored, folder):
    copy = shutil.copytree(stored, folder / "rebuilt")
    assert main(["analyze", str(copy)]) == 0
    return copy


@pytest.mark.pictures
def test_an_earlier_releases_results_are_dialled_by_keyboard_and_read_anywhere(
    browser, folder, monkeypatch
):
    visit(browser, results := rebuilt(VERSION_1 / "results", folder))
    questions = shown(browser, "section h2")
    assert [each.text.split()[0] for each in questions] == ["Is", "What", "How"]
    assert questions[-1].location["y"] < 768
    budgets = pd.read_csv(results / "frontier.csv").budget
    monkeypatch.chdir(results)
    for keys, budget in ((Keys.TAB, Keys.HOME), budgets.min()), ((Keys.END,), budgets.max()):
        webdriver.ActionChains(browser).send_keys(*keys).perform()
        (code,) = shown(browser, ".choice pre")
        exec(code.text.rpartition("\n")[0], names := {})
        assert names["actor"].explain()["budget"] == pytest.approx(budget)
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []

    visit(browser, results, width=360)
    browser.execute_script("document.querySelectorAll('details').forEach((d) => (d.open = true))")
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 360
    for way in {"scripts": False}, {"media": "print"}:
        visit(browser, results, **way)
        assert (len(shown(browser, ".choice")), shown(browser, "input")) == (1, [])
        assert len(shown(browser, "main > .scroll tr")) == 1 + budgets.nunique()


def test_each_cost_has_a_slider(browser, folder):
    visit(browser, results := rebuilt(VERSION_1.with_name("format2") / "results", folder))
    row = pd.read_csv(results / "frontier.csv").iloc[-1]
    for slider, name in zip(shown(browser, "input"), ("waste", "missed"), strict=True):
        marks = [float(mark) for mark in slider.get_attribute("data-marks").split()]
        slider.send_keys(Keys.HOME, *[Keys.RIGHT] * marks.index(row[f"budget.{name}"]))
    (choice,) = shown(browser, ".choice")
    assert str({name: float(row[f"budget.{name}"]) for name in ("waste", "missed")}) in choice.text


def test_users_names_stay_text(browser, folder):
    name = "</script><img src=x onerror='document.title=1'>"
    log = pd.DataFrame({"x": range(400), "action": [name, "none"] * 200, name: [1, 0] * 200})
    settings = {"env.episode_key": "none", "env.prices": {name: 1, "none": 0}}
    result = rl.fit(log, settings | {"env.reward_key": name})
    visit(browser, result.save(folder / "saved"))
    assert name in shown(browser, ".choice .actions")[0].text
    assert name in shown(browser, ".choice .figures")[0].text
    assert browser.find_elements("css selector", "[onerror]") == []
