"""The report in Chromium: its sliders, a phone's width, print, and no scripts."""

import os
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from selenium import webdriver
from selenium.webdriver import Keys

import rl
from benchmarks.conditions import rows_with
from rl.cli import main
from rl.commands.summary import summary_text
from tests.offers import blurred
from tests.reporting.cases import CASES, customers, result_of
from tests.support import VERSION_1

PROGRAMS = shutil.which("chromium"), shutil.which("chromedriver")
FLAGS = "headless", "disable-gpu", "disable-background-networking", "disable-dev-shm-usage"

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not (all(PROGRAMS) or os.environ.get("CI")), reason="needs chromium and chromedriver"
    ),
]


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
def test_an_earlier_releases_results_are_dialled_by_keyboard_and_read_anywhere(browser, folder):
    visit(browser, results := rebuilt(VERSION_1 / "results", folder))
    questions = shown(browser, "section h2")[:3]
    assert [each.text.split()[0] for each in questions] == ["Is", "What", "How"]
    assert questions[-1].location["y"] < 768
    budgets = pd.read_csv(results / "frontier.csv").budget
    for keys, budget in ((Keys.TAB, Keys.HOME), budgets.min()), ((Keys.END,), budgets.max()):
        webdriver.ActionChains(browser).send_keys(*keys).perform()
        (code,) = shown(browser, "pre.code")
        exec("\n".join(code.text.splitlines()[:2]), names := {})
        assert names["policy"].certificate.settings
        assert f"start(budget={budget})" in code.text
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []

    visit(browser, results, width=360)
    browser.execute_script("document.querySelectorAll('details').forEach((d) => (d.open = true))")
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 360
    for way in {"scripts": False}, {"media": "print"}:
        visit(browser, results, **way)
        assert (len(shown(browser, ".choice")), shown(browser, "input")) == (1, [])
        assert len(shown(browser, "article > .scroll tr")) == 1 + budgets.nunique()


def test_each_cost_has_a_slider(browser, folder):
    visit(browser, results := rebuilt(VERSION_1.with_name("format2") / "results", folder))
    row = pd.read_csv(results / "frontier.csv").iloc[-1]
    for slider, name in zip(shown(browser, "input"), ("waste", "missed"), strict=True):
        marks = [float(mark) for mark in slider.get_attribute("data-marks").split()]
        slider.send_keys(Keys.HOME, *[Keys.RIGHT] * marks.index(row[f"budget.{name}"]))
    (choice,) = shown(browser, "pre.code")
    assert str({name: float(row[f"budget.{name}"]) for name in ("waste", "missed")}) in choice.text


def test_users_names_stay_text(browser, folder):
    name = "</script><img src=x onerror='document.title=1'>"
    log = pd.DataFrame({"x": range(400), "action": [name, "none"] * 200, name: [1, 0] * 200})
    settings = {"env.episode_key": "none", "env.prices": {name: 1, "none": 0}}
    result = rl.fit(log, settings | {"env.reward_key": name})
    visit(browser, result.save(folder / "saved"))
    assert name in shown(browser, ".choice .plan")[0].text
    assert name in shown(browser, ".choice .figures")[0].text
    assert browser.find_elements("css selector", "[onerror]") == []


NUMBER = r"[-+]?\d+(?:,\d{3})*(?:\.\d+)?"
CUT_OFF = """return [...document.querySelectorAll('main *')].filter((each) =>
  !each.closest('svg') &&
  (each.getBoundingClientRect().right > innerWidth + 1 || (each.matches('.scroll, pre') &&
  each.scrollWidth > each.clientWidth + 1))).map((each) => each.outerHTML.slice(0, 80))"""


def is_among(text, values):
    """Whether a number as shown is one of these, rounded."""
    digits = len(text.partition(".")[2])
    return bool(
        (np.abs(np.ravel(values) - float(text.replace(",", ""))) <= 0.51 * 10.0**-digits).any()
    )


def numbers_in(text):
    return re.findall(NUMBER, re.sub(r"95%|'[^']*'|more than 2", "", text))


@pytest.mark.parametrize("name", CASES)
def test_the_first_screen_says_what_the_tables_do_and_its_code_runs(browser, folder, name):
    result, headline = result_of(name), CASES[name][2]
    results = result.save(folder / "first").rename(folder / "moved #1")
    frontier, baselines = (
        pd.read_csv(results / f"{each}.csv") for each in ("frontier", "baselines")
    )
    tables = frontier, baselines, *map(pd.read_csv, results.glob("effects.csv"))
    stored = np.hstack([each.select_dtypes("number").to_numpy().ravel() for each in tables])
    for width, height in (360, 740), (1366, 768):
        visit(browser, results, width, height)
        (verdict,) = shown(browser, ".verdict")
        assert verdict.text.startswith(" ".join([*result.verdict.preface, headline]))
        assert verdict.text == result.verdict.text
        assert verdict.location["y"] + verdict.size["height"] < height
        assert ("warning" in verdict.get_attribute("class")) != result.verdict.good
        browser.execute_script(
            "document.querySelectorAll('details').forEach((d) => (d.open = true))"
        )
        assert browser.execute_script(CUT_OFF) == []
    for said in verdict.text, shown(browser, ".trust")[0].text:
        assert said in repr(result)
        assert said in summary_text(results)
    cells = set(numbers_in(" ".join(table.text for table in shown(browser, "article table"))))
    for number in numbers_in(verdict.text):
        assert number in cells
        assert is_among(number, stored) or number in dict(result.verdict.figures).values()
    row = frontier
    for output, column in zip(
        shown(browser, "output"), frontier.filter(regex="^budget"), strict=False
    ):
        row = row[np.isclose(row[column], float(output.text))]
    columns = ["reward", *frontier.filter(regex=r"^cost(\.|$)")]
    for figure, column in zip(shown(browser, ".figures dd"), columns, strict=False):
        signal, dot, cost = column.partition(".")
        for number, side in zip(numbers_in(figure.text), ("", "_low", "_high"), strict=False):
            assert is_among(number, row[signal + side + dot + cost].iloc[0])
            assert number in cells
    (code,) = shown(browser, "pre.code")
    exec(code.text, names := {"blurred": blurred})
    assert name == "no cost" or names["ledger"].status()["episodes"] == 1
    assert browser.get_log("browser") == []
    visit(browser, results, 700, 1000, media="print")
    browser.execute_script("dispatchEvent(new Event('beforeprint'))")
    assert (browser.execute_script(CUT_OFF), shown(browser, "details:not([open])")) == ([], [])


def text_of(browser, folder, name):
    visit(browser, result_of(name).save(folder / name))
    return " ".join(each.text for each in shown(browser, "article"))


def test_the_page_speaks_in_the_user_s_terms(browser, folder):
    assert (
        "budget" not in text_of(browser, folder, "no cost").replace("no budget to keep", "").lower()
    )
    limited = text_of(browser, folder, "a limit")
    assert "chance of more than 2 refunds" in limited
    assert "risk.limit=" not in limited
    assert "risk.limit=" not in text_of(browser, folder, "several")
    shown(browser, "input")[0].send_keys(Keys.HOME)
    shown(browser, "input")[1].send_keys(Keys.END)
    assert "Raise the budget for refunds." in shown(browser, ".choice")[0].text


def test_a_typical_episode_follows_the_slider_beside_the_rule(browser, folder):
    assert "your rule on the same seed" in text_of(browser, folder, "a rule")
    spent = []
    for key in Keys.HOME, Keys.END:
        shown(browser, "input")[0].send_keys(key)
        charts = {each.text.splitlines()[0]: each for each in shown(browser, ".traces figure")}
        lines = [
            path.get_attribute("d")
            for path in charts["observation worth"].find_elements("tag name", "path")
        ]
        assert lines == [lines[0]] * 2  # orders come whatever is done, so the same seed shows
        spent += [
            float(numbers_in(title)[0]) for title in charts if title.startswith("reward so far")
        ]
    assert spent[0] == 0 < spent[1]


def test_a_campaign_s_totals_and_rules_are_those_of_its_policy(browser, folder):
    text_of(browser, folder, "good rows")
    policy, table = result_of("good rows").policy, customers(4000, np.random.default_rng(1))
    rows, total, *figures = (
        float(x.replace(",", "")) for x in numbers_in(shown(browser, ".plan")[0].text)
    )
    plan = policy.allocate(table, total)
    counts = re.search(rf"'letter' to about ({NUMBER})", shown(browser, ".plan")[0].text)
    assert (rows, (plan.action == "letter").sum()) == (
        4000,
        pytest.approx(float(counts[1].replace(",", "")), rel=0.1),
    )
    truth = ((plan.action == "letter") & (plan.age > 50) & (plan.tier == "gold")).sum()
    assert figures[-2] < truth < figures[-1]
    for block in shown(browser, ".groups"):
        budget, agreement = map(
            float, numbers_in(block.find_element("tag name", "h3").text.replace("95%", "95"))
        )
        said = pd.Series("", table.index)
        for row in block.find_elements("tag name", "tr")[1:]:
            condition, _, action, _ = (cell.text for cell in row.find_elements("tag name", "td"))
            said[rows_with(table, condition)] += action
        actions = policy.start(np.full(len(table), budget), 0).act(table)
        assert 100 * (said == actions).mean() == pytest.approx(agreement, abs=2.5)
    assert "letter" in block.text
