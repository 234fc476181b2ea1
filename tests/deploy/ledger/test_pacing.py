"""What a ledger spends, when its alarm sounds, and what its log teaches."""

import json
import logging
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest

import rl
from benchmarks.columns import case_of
from benchmarks.ledger import Case, period, stock_of
from benchmarks.ledger_tasks import DAYS, campaign_log, play
from rl.cli import main
from rl.deploy.ledger.alarm import LEVEL, bets_on, look_of, sounded_after
from rl.deploy.ledger.arrivals import Arrivals
from rl.deploy.ledger.episodes import Episode, Plan
from rl.deploy.ledger.postings import Posting
from rl.errors import InputError
from tests.pipeline.test_docs import blocks
from tests.support import ROOT

pytestmark = pytest.mark.usefixtures("folder")
DOUBLED = "twice as dear from midway"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("world", "kind"),
    [
        ("unchanged", "pacing"),
        (DOUBLED, "pacing"),
        ("half as dear", "pacing"),
        ("unchanged", "clock"),
        (DOUBLED, "hard"),
    ],
)
def test_it_spends_nearly_all_of_the_total_and_no_more(campaign, world, kind):
    stock = stock_of("campaign", campaign)
    found = period(20_001, "campaign", campaign, stock, Case(world, "5% late", kind), 2000)
    assert 0.94 < found["spent"] <= 1
    assert found["alarms"] == (world == DOUBLED)


def test_known_prices_are_a_promise_to_the_cent_until_one_turns_out_wrong(priced):
    ledger, paid = priced.ledger("l.db", 3, 50), []
    for i in range(100):
        actor, row = ledger.start(), {"score": 3, "member": 0, "postage": 0.1 * (1 + i % 3)}
        paid.append(row["postage"] * (actor.act(row) == "coupon"))
    assert 2.85 < sum(round(100 * price) for price in paid) / 100 <= 3
    assert ledger.status()["spent"] == pytest.approx(sum(paid))
    assert (ledger.status()["risk"], ledger.status()["episodes_open"]) == (0, 0)
    ledger.record(actor.id, 5)
    assert ledger.status()["risk"] > 0
    assert "known prices" in ledger.status()["messages"][0]


def test_with_no_free_action_it_says_so_early_and_stops_at_the_total(caplog):
    log = campaign_log(600, 0).drop(columns="cost")
    policy = rl.fit(log, {"env.episode_key": "none", "env.prices": {"coupon": 3, "none": 1}}).policy
    with caplog.at_level(logging.WARNING, "rl"):
        short = policy.ledger("short.db", 5, 10)
    assert "Even the safest setting would bring the cost to about 10" in caplog.text
    assert not short.status()["on_track"]
    row, ample = {"score": 3, "member": 0}, policy.ledger("ample.db", 14, 10)
    assert [short.start().act(row) for _ in range(5)] == ["none"] * 5
    with pytest.raises(InputError, match="cannot pay for another episode"):
        short.start()
    assert [ample.start().act(row) for _ in range(10)].count("coupon") == 2


@pytest.mark.slow
def test_hard_holds_through_real_episodes_that_resume_and_cost_the_most(pump):
    policy = pump
    ledger, spent = policy.ledger("l.db", 45, 20, hard=True, explore=0.5), []
    for _ in range(40):
        key = (first := ledger.start()).id
        actions = [ledger.resume(key).act([0.9, 0.9]) for _ in range(DAYS)]
        spent.append((key, 10.0 * any(actions)))
        if len(spent) > 3:
            ledger.record(*spent[-4])
    assert sum(cost for _, cost in spent) == 40
    with pytest.raises(InputError, match="is over"):
        first.act([0, 0])
    stale = ledger.start()
    ledger.resume(stale.id).act([0, 0])
    with pytest.raises(InputError, match="gone on elsewhere"):
        stale.act([0, 0])
    unknown = replace(policy, certificate=replace(policy.certificate, free_actions=()))
    with pytest.raises(InputError, match="free_action="):
        unknown.ledger("l.db")


def _sounds(costs, bound):
    plan = Plan("", [bound], [bound], [0], [False], [], is_tested=True)
    episode = Episode("", 1, 0, plan, [True])
    bets = {
        c: bets_on(episode, Posting([], [], [], False, [c], False, False, None)) for c in set(costs)
    }
    looks = defaultdict(int)
    for number, cost in enumerate(costs, 1):
        looks[look_of(number)] += np.array(bets[cost])
    return sounded_after(looks, len(costs), 100)


def test_the_alarm_keeps_its_level_at_the_very_bound():
    costs = (np.random.default_rng(0).random((400, 300)) < 0.2).tolist()
    assert 0 < np.mean([_sounds(each, 0.2) is not None for each in costs]) <= LEVEL


def test_an_alarm_stays_on_when_costs_fall_again():
    assert _sounds([1.0] * 20, 0.2) == _sounds([1.0] * 20 + [0.0] * 500, 0.2) < 20


def _arrivals(hours):
    arrivals = Arrivals()
    for hour in hours:
        arrivals.note(3600 * hour, 3600 * 2000)
    return lambda now, until: arrivals.expected(3600 * now, 3600 * until)


def test_arrivals_learn_the_day():
    """Ten an hour from 9 to 17, for five days. Until noon of the next, 30 are to come."""
    expected = _arrivals(24 * day + 9 + step / 10 for day in range(5) for step in range(80))
    assert expected(113, 132) == pytest.approx(30, rel=0.2)
    assert expected(113, 128) < 4


@pytest.mark.parametrize("every", [24, 7 * 24])
def test_arrivals_know_when_the_last_batch_is_nearly_over(every):
    """Three batches of 200 have come, and 150 of the period's last. One clock was a year out."""
    hours = [every * batch + 2 + i / 10**5 for batch in range(4) for i in range(200)][:-50]
    hours.insert(300, 9000)
    assert 30 < _arrivals(hours)(hours[-1], 4 * every) < 110


@pytest.mark.slow
def test_logged_propensities_are_the_true_ones(campaign):
    ledger, rng = campaign.ledger("l.db", 150, 1000, explore=0.3, seed=0), np.random.default_rng(0)
    for _ in range(1000):
        (actor := ledger.start()).act({"score": rng.choice([-2, 0.5, 2]), "member": 0})
        ledger.record(actor.id, 0.15, 0)
    log = ledger.log()
    sent = np.where(log.action == "coupon", log.propensity, 1 - log.propensity)
    for _, rows in log.assign(sent=sent).groupby("score"):
        error = (rows.sent * (1 - rows.sent)).sum() ** 0.5
        assert abs((rows.action == "coupon").sum() - rows.sent.sum()) < 3 * error


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["allowed", "prices", "dose", "text", "embedding"])
def test_a_log_refits_with_no_settings_and_the_new_policy_takes_over(kind):
    case = case_of(kind, 0, 400, 150)
    old = rl.fit(case.log, case.settings).policy
    ledger = old.ledger("l.db", 150, 300, explore=1, seed=0)
    for row in case.table.to_dict("records"):
        (actor := ledger.start()).act(row)
        ledger.record(actor.id, reward=row["a"])
    new = rl.fit(ledger.log()).policy
    ours, theirs = new.family.task, old.family.task
    assert (ours.layout.names, ours.eligibility, ours.is_dose) == (
        theirs.layout.names,
        theirs.eligibility,
        theirs.is_dose,
    )
    spent, taken_over = ledger.status()["spent"], new.ledger("l.db")
    assert (taken_over.status()["spent"], taken_over.status()["risk"]) == (spent, 0)
    with pytest.raises(InputError, match="Another policy"):
        taken_over.resume(actor.id)
    taken_over.start().act(row)
    assert ledger.status()["episodes"] == 151


@pytest.mark.slow
def test_totals_are_shared_out_to_the_steps_that_caused_them(pump):
    policy, rng = pump, np.random.default_rng(0)
    ledger = policy.ledger("l.db", 200, 300, explore=0.8, seed=0)
    for _ in range(300):
        rewards, costs = play("simulator", actor := ledger.start(), rng)
        ledger.record(actor.id, sum(costs), rewards)
    log = ledger.log()
    assert log.cost.sum() == pytest.approx(ledger.status()["spent"])
    assert log.groupby("action").cost.mean().tolist() == pytest.approx([0, 0.5], abs=0.05)
    refitted = rl.fit(
        log, {"learner": "table", "learner.cells": "auto", "offline.updates": 10}
    ).policy
    assert refitted.start(1).act(np.array([0.5, 0.5])) in (0, 1)


@pytest.mark.parametrize(
    "name", sorted(json.loads((ROOT / "tests/fixtures/format2/expected.json").read_text()))
)
def test_stored_policies_with_several_costs_limits_or_amounts_run_through_a_ledger(name):
    expected = json.loads((ROOT / "tests/fixtures/format2/expected.json").read_text())[name]
    policy = rl.load_policy(ROOT / "tests/fixtures/format2" / name)
    names = policy.certificate.costs
    ledger = policy.ledger("l.db", dict.fromkeys(names, 50) or 50, 10, explore=0.5)
    (actor := ledger.start()).act(expected["observations"][0])
    ledger.record(actor.id, dict.fromkeys(names, 99) or 99, 1)
    assert ledger.status()["spent"] == (
        dict.fromkeys(names, 99) or (1 if policy.certificate.risk else 99)
    )
    assert len(ledger.log()) == 1


@pytest.mark.slow
@pytest.mark.pictures
def test_the_tutorial_runs_a_month_and_the_command_tells_of_an_alarm(capsys, folder):
    (_, code), (_, command) = blocks("ledger.md")
    exec(code, names := {})
    spent, actions = capsys.readouterr().out.splitlines()
    assert 285 < float(spent) <= 300
    assert actions == "[True, False]"
    assert main(command.split()[1:]) == 0
    assert "On track" in (folder / "january.html").read_text()
    assert main(command.split()[1:]) == 2
    ledger = names["policy"].ledger("dear.db", 20, 200)
    for _ in range(40):
        ledger.record(ledger.start().id, 0.5)
    assert main(["ledger", "dear.db"]) == 1
    assert "Alarm" in capsys.readouterr().out
