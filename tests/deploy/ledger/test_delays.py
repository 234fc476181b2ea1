"""The pacer, the alarm, the status and the log, when the delay of an outcome depends on it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import rl
from benchmarks.ledger import Case, period, stock_of
from rl.deploy.ledger.reserving import Cohort, CostSizes, reserve_for
from rl.errors import InputError
from rl.reporting.spending import status_text

pytestmark = pytest.mark.usefixtures("folder")
EAGER = {"score": 3, "member": 1}
DAY = 86_400


@pytest.mark.slow
@pytest.mark.parametrize(
    ("delay", "least"),
    [("paid actions late", 0.8), ("zeros never", 0.6), ("all after the period", 0.6)],
)
def test_it_keeps_the_total_and_says_by_midway_if_it_will_fall_short(campaign, delay, least):
    found = period(20_002, "campaign", campaign, stock_of("campaign", campaign), Case(delay=delay))
    assert least < found["spent"] <= 1
    assert found["spent"] >= 0.9 or found["told"]
    assert not found["alarms"]


def test_a_cohort_owes_what_was_expected_less_what_has_come():
    """Of 100 episodes that should cost 20, 60 are on record with a sum of 5."""
    cohort = Cohort(first=0, expected=20, doubt=2, counted=5, exposed=100, at_risk=40)
    reserve = reserve_for([cohort], 100, CostSizes(1, 1), memory=50, z=2)
    assert (reserve.ratio, reserve.pending) == (1, 15)
    assert reserve.ceiling == pytest.approx(15 + 2 * (20 + 2**2) ** 0.5 + 0.5)


def test_a_few_clean_cohorts_before_the_first_late_cost_do_not_lower_the_ratio():
    clean = [
        Cohort(8 * i, expected=0.8, doubt=0.08, counted=0, exposed=8, at_risk=0) for i in range(5)
    ]
    late = clean[0]._replace(first=40, at_risk=1)
    assert reserve_for([*clean, late], 48, CostSizes(1, 1), memory=50, z=2).ratio > 0.95


@pytest.mark.parametrize("hard", [False, True])
def test_abandoned_requests_hold_nothing_and_are_checked_if_they_come_back(campaign, hard):
    ledger = campaign.ledger("l.db", 12, 60, hard=hard, seed=0)
    abandoned = [ledger.start() for _ in range(30)]
    for _ in range(30):
        actor = ledger.start()
        ledger.record(actor.id, float(actor.act(EAGER) == "coupon"))
    assert ledger.status()["spent"] >= 10
    assert [actor.act(EAGER) for actor in abandoned].count("coupon") <= 1


def test_it_paces_for_the_requests_that_go_on_to_act(campaign):
    ledger = campaign.ledger("l.db", 20, 400, seed=0)
    for number in range(200):
        actor = ledger.start()
        if number % 4 == 0:
            actor.act(EAGER)
            ledger.record(actor.id, 0.2)
    status = ledger.status()
    assert status["spent"] == 10
    assert status["budget"] > 0.15, "10 are left for 50 episodes, and not for 200"


def test_a_period_with_few_or_no_episodes_is_not_on_track(campaign):
    now = 20_000 * DAY
    ledger = campaign.ledger("l.db", 50, until=now + 20 * DAY, clock=lambda: now)
    now += 3 * DAY
    assert ledger.status()["messages"][0].startswith("No episode has started for 3 days")
    for _ in range(10):
        now += DAY
        ledger.record(ledger.start().id, 0.5)
    assert "At this rate the period will end" in ledger.status()["messages"][-1]


def test_the_status_says_what_has_happened_and_as_of_when(campaign):
    now = 20_000 * DAY
    ledger = campaign.ledger("l.db", 50, until=now + 30 * DAY, clock=lambda: now)
    assert status_text(ledger, ledger.status()).startswith("No episode has started.")
    for _ in range(100):
        now += DAY / 20
        (actor := ledger.start()).act(EAGER | {"score": 0})
        ledger.record(actor.id, 0.08)
    before = ledger.status()
    assert before["on_track"]
    assert 45 < before["projected"] <= 50
    now += 10 * DAY
    status = ledger.status()
    assert not status["on_track"]
    assert status["as_of"] == before["as_of"]
    assert status["messages"][0] == f"No episode has started for 10 days, since {status['as_of']}."


def test_an_ample_total_is_not_on_track_and_says_why(campaign):
    status = campaign.ledger("l.db", 1000, 100).status()
    assert status["projected"] == pytest.approx(48, rel=0.15)
    assert "boldest setting" in status["messages"][0]


def test_opening_with_a_new_policy_leaves_the_alarm_until_it_starts_an_episode(campaign):
    ledger = campaign.ledger("l.db", 20, 200)
    ledger.record(ledger.start().id, 3)
    unserved = ledger.start()
    settings = tuple(replace(m, reward=m.reward + 1) for m in campaign.certificate.settings)
    other = replace(campaign, certificate=replace(campaign.certificate, settings=settings))
    taken_over = other.ledger("l.db")
    assert taken_over.status()["alarm"]
    assert taken_over.resume(unserved.id).act(EAGER) in ("coupon", "none")
    with pytest.raises(InputError, match="is over"):
        unserved.act(EAGER | {"score": 0})
    taken_over.start()
    assert not ledger.status()["alarm"]


@pytest.mark.slow
def test_one_total_that_has_run_out_bars_only_the_actions_that_draw_on_it():
    rng = np.random.default_rng(0)
    action = rng.choice(["call", "coupon", "none"], 1500)
    young = rng.random(1500) < 0.5
    log = {
        "young": young,
        "action": action,
        "money": action == "coupon",
        "minutes": action == "call",
    }
    log["reward"] = rng.random(1500) < 0.1 + 0.6 * (action == np.where(young, "coupon", "call"))
    settings = {"env.episode_key": "none", "env.costs": ["money", "minutes"]}
    ledger = rl.fit(pd.DataFrame(log), settings).policy.ledger(
        "l.db", {"money": 20, "minutes": 0}, 100, seed=0
    )
    for number in range(100):
        taken = ledger.start(number).act({"young": number % 2})
        ledger.record(number, {"money": taken == "coupon", "minutes": taken == "call"})
    spent = ledger.status()["spent"]
    assert spent["minutes"] == 0
    assert 18 <= spent["money"] <= 20


def _ledger_where(policy, is_recorded):
    """Episodes 0 to 199. Every fourth customer is eager, and buys."""
    ledger = policy.ledger("l.db", 150, 200, clock=lambda: 0)
    for number in range(200):
        ledger.start(number).act({"score": 3 * (number % 4 == 0), "member": 0, "postage": 0.1})
        if is_recorded(number):
            ledger.record(number, reward=number % 4 == 0)
    return ledger


@pytest.mark.slow
def test_the_log_ends_where_outcomes_are_still_coming(priced, caplog):
    ledger = _ledger_where(priced, lambda number: number % 4 or number < 120)
    assert ledger.log().episode.tolist() == [str(n) for n in range(124) if n != 120]
    assert "leaves out the latest 76 episodes" in caplog.text


@pytest.mark.slow
def test_the_log_drops_outcomes_that_were_lost_by_chance(priced, caplog):
    assert len(_ledger_where(priced, lambda number: number % 11).log()) == 181
    assert "lost by chance" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("is_recorded", [lambda n: n % 4 == 0, lambda n: n % 12])
def test_a_refit_refuses_a_log_whose_gaps_go_with_the_outcome(priced, is_recorded, caplog):
    log = _ledger_where(priced, is_recorded).log()
    assert log.reward.notna().tolist() == [bool(is_recorded(number)) for number in range(200)]
    assert "log.fillna({'reward': 0, 'cost': 0})" in caplog.text
    with pytest.raises(InputError, match="empty"):
        rl.fit(log)
    assert log.fillna({"reward": 0}).attrs == log.attrs
