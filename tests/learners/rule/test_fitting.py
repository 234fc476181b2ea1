import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rl
from rl.cli import main
from rl.deploy.onnx.graph import to_onnx
from rl.deploy.storage import save_policy
from rl.envs.gym import Gym
from rl.envs.user_code import InMemory
from rl.errors import InputError
from rl.families.base import Situation
from rl.families.user_code import code_name
from rl.learners.mppo.learner import Mppo
from rl.learners.online.agent import OnlineProblem
from rl.learners.rule.tuner import RuleTuner
from rl.planning.planner import plan_jobs
from tests import offers
from tests.offers import (
    FirstFew,
    Offers,
    best_reward,
    blind,
    blurred,
    campaign,
    mail,
    threshold,
)
from tests.support import run_pipeline, toy

QUICK = {"env.horizon": 4, "workers": 1, "calibrate.episodes": 2500, "evaluate.episodes": 400}
QUICK |= {"budgets": [1, 2]}
TUNED = QUICK | {"learner": "rule", "rule.steps": 30_000}
LEARNED = QUICK | {"collect.episodes": 600, "collect.rounds": 1, "learner.updates": 1500}
LEAST = {"rule.ranges": {"least": [0, 1]}}


def verdict(result):
    """As it is printed, after any effects of the actions."""
    return repr(result).splitlines()[0].removeprefix(" ".join(result.verdict.preface)).lstrip()


@pytest.fixture(scope="module")
def tuned():
    ranges = {"least": [0, 1], "blur": [0, 1]}
    return rl.fit(Offers, TUNED | {"rule.function": blurred, "rule.ranges": ranges})


@pytest.mark.slow
def test_tuning_finds_the_best_parameters_for_each_budget(tuned):
    for row in tuned.frontier.to_dict("records"):
        truth = 1 - row["budget"] / offers.STEPS
        assert row["reward"] > 0.93 * best_reward(row["cost"]) > 0.8 * best_reward(row["budget"])
        assert row["certified"] == "approximate"
        assert row["rule.blur"] < 0.35
        assert truth - 0.1 < row["rule.least"] < truth + 0.25
        assert "least=" in row["parameters"]
    assert verdict(tuned).startswith("Tuning your rule pays.")
    assert {"rule", "tuned rule"} <= set(tuned.baselines.baseline)


@pytest.mark.slow
def test_a_policy_that_plays_a_rule_loads_only_with_that_rule(tuned, tmp_path):
    folder = tuned.save(tmp_path / "out") / tuned.frontier.policy[0]
    assert "It plays your rule with blur=" in (tmp_path / "out" / "report.html").read_text()
    observation, _ = Offers().reset(seed=0)
    loaded = rl.load_policy(folder, rule=lambda seen, **given: blurred(seen, **given))
    for seed in range(5):
        assert len({p.start(1, seed).act(observation) for p in (loaded, tuned.policy)}) == 1
    with pytest.raises(InputError, match="rule=that_rule"):
        rl.load_policy(folder)
    for other in threshold, lambda seen, least, blur: blurred(seen, least + 0.02, blur):
        with pytest.raises(InputError, match="not the rule blurred that the policy was certified"):
            rl.load_policy(folder, rule=other)
    with pytest.raises(InputError, match=r"Python code.*learner=mppo"):
        to_onnx(loaded)
    frontier = rl.evaluate(folder, Offers, QUICK | {"rule.function": blurred})
    assert frontier.attrs["verdict"].startswith("The policy beats your rule.")
    assert frontier.gain_low[1] > 0
    bare = {"rule.function": lambda seen, least, blur: blurred(seen, least, blur)}
    assert rl.evaluate(folder, Offers, QUICK | bare).reward.tolist() == frontier.reward.tolist()


@pytest.mark.slow
def test_an_actor_carries_a_rule_s_state_through_a_save(tmp_path):
    settings = TUNED | {
        "rule.function": FirstFew,
        "rule.grid": {"count": [2]},
        "budgets": [2.1],
    }
    save_policy(tmp_path, rl.fit(Offers, settings).policy)
    policy, (observation, _) = rl.load_policy(tmp_path, rule=FirstFew), Offers().reset(seed=0)
    state, actions = policy.start(3).save(), []
    for _ in range(4):
        actions.append((actor := policy.restore(state)).act(observation))
        state = actor.save()
    assert actions == [6, 6, 5, 5]


@pytest.mark.slow
def test_auto_beats_a_poor_rule_by_the_true_gain():
    result = rl.fit(
        Offers,
        LEARNED | LEAST | {"budgets": [1.3, 2.2], "rule.function": blind, "rule.steps": 8000},
    )
    assert verdict(result).startswith("The policy beats your rule, even when that is tuned.")
    own = result.baselines.set_index("baseline").loc["rule"]
    # At a cost of 2 the rule earns 1 and the best policy 1.5, which earns 1 at a cost of 1.17.
    assert own.gain_low - 0.03 < 0.5 < own.gain_high + 0.05
    assert own.cost_saved_low - 0.05 < 0.83 < own.cost_saved_high + 0.1


@pytest.mark.slow
def test_auto_plays_a_rule_that_it_cannot_beat_and_says_to_keep_it():
    settings = LEARNED | LEAST | {"rule.function": threshold, "rule.steps": 8000}
    result = rl.fit(Offers, settings | {"env.features": lambda observation: observation["noise"]})
    assert verdict(result).startswith("Keep your rule.")
    assert result.frontier.winner.str.contains("rule").all()
    assert result.frontier.reward[1] > 1.35


@pytest.mark.slow
def test_mppo_starts_from_the_rule_and_never_plays_it():
    env = Gym(InMemory.of(Offers), horizon=4)
    rule = RuleTuner(InMemory.of(blind)).as_given(env.open().task)
    problem = OnlineProblem(env, 0, incumbent=replace(rule, means=np.ones((1, 2))))
    (agent := Mppo(steps=200_000).agent(problem)).train_until(15_000)
    batch = agent.batch()
    now = Situation(batch.observation, 0, batch.allowed)
    ours, theirs = (each.actions_at(now, [0]) for each in (agent.family(), rule))
    assert (ours == theirs).mean() > 0.95
    settings = QUICK | {"learner": "mppo", "learner.steps": 2000, "rule.function": threshold}
    assert code_name(rl.fit(Offers, settings).policy.family) is None


@pytest.mark.slow
def test_a_rule_is_tuned_on_logs_and_a_plan_still_has_its_model():
    settings = LEAST | {"env.episode_key": "none", "rule.function": mail, "budgets": [0.1, 0.3]}
    alone = rl.fit(table := campaign(8000, 1), settings | {"learner": "rule"})
    assert alone.frontier["rule.least"][0] >= 0.7
    assert alone.policy.start(1).act({"score": 0.9, "member": "yes"}) == "letter"
    pooled = rl.fit(table, settings)
    assert verdict(pooled).startswith("Keep your rule")
    assert (pooled.policy.allocate(table[["score", "member"]], 100).action == "letter").sum() > 50


@pytest.mark.slow
def test_a_rule_that_knows_what_no_model_learns_is_played_and_a_plan_needs_no_rule(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.random(6000), "action": rng.choice(["a", "b"], 6000)})
    table["reward"] = rng.random(6000) < 0.2 + 0.3 * (table.action == "b") * (table.x % 1e-3 < 3e-4)
    settings = {"env.episode_key": "none", "env.prices": {"a": 0, "b": 1}, "budgets": [0.35]}
    result = rl.fit(table, settings | {"rule.function": lambda row: "ab"[int(row.x % 1e-3 < 3e-4)]})
    assert verdict(result).startswith("Keep your rule.")
    assert "rule" in result.frontier.winner[0]
    offered = result.policy.start(np.full(6000, 0.35), seed=0).act(table[["x"]]) == "b"
    assert offered[table.x % 1e-3 < 3e-4].mean() > 0.95
    save_policy(tmp_path / "policy", result.policy)
    table[["x"]].to_csv(rows := tmp_path / "rows.csv", index=False)
    given = tmp_path / "policy", rows, "--total", 100, "--out", tmp_path / "plan.csv"
    assert main(["allocate", *map(str, given)]) == 0


@pytest.mark.slow
def test_a_rule_that_spends_past_all_gain_is_not_simply_kept():
    settings = {"env.episode_key": "none", "env.prices": {"letter": 1, "nothing": 0}}
    table = campaign(8000, 2).drop(columns="cost")
    result = rl.fit(table, settings | {"rule.function": lambda row: "letter"})
    assert verdict(result).startswith("Your rule may cost more than it needs to. At a budget of 0.")


@pytest.mark.slow
@pytest.mark.every_trial
@pytest.mark.parametrize("more", [{"risk.limit": 2, "budgets": [0.2]}, {"max_steps": 30_000}])
def test_a_rule_joins_the_pool_under_a_limit_or_a_cap_on_steps(more):
    Offers.steps_taken = 0
    result = rl.fit(
        Offers, LEARNED | LEAST | {"rule.function": threshold, "rule.steps": 8000} | more
    )
    assert Offers.steps_taken <= more.get("max_steps", np.inf)
    assert (result.frontier.status != "budget not met").all()
    assert result.frontier.gain.notna().all()


@pytest.mark.slow
def test_a_rule_for_continuous_actions_joins_the_pool():
    settings = {"rule.function": lambda seen, push=0.5: [push, 0], "rule.ranges": {"push": [0, 1]}}
    settings |= {"learner.steps": 1000, "rule.steps": 1000, "calibrate.episodes": 400}
    result = rl.fit(toy("Throttle").id, settings | {"evaluate.episodes": 30, "env.horizon": 3})
    assert {m.learner for m in result.policy.certificate.settings} <= {"residual", "rule"}
    assert result.frontier.gain.notna().all()
    assert result.policy.start(9).act(np.zeros(2)).shape == (2,)


@pytest.mark.slow
def test_the_pipeline_runs_a_rule_and_notices_an_edit_to_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(offers.__file__, "rules.py")
    given = ["env=gym", f"env.id={offers.__file__}:Offers", "env.horizon=4", "learner=auto"]
    given += ["rule.function=rules.py:threshold", "rule.ranges={least:[0,1]}", "rule.steps=3000"]
    folder, frontier = run_pipeline(*given)
    assert "rule" in set(pd.read_csv(folder / "baselines.csv").baseline)
    assert frontier.against.eq("tuned rule").all()
    before = plan_jobs(["experiment=smoke", *given]).jobs
    Path("rules.py").write_text(Path("rules.py").read_text() + "\n# edited\n")
    assert not before.keys() & plan_jobs(["experiment=smoke", *given]).jobs.keys()


def test_a_range_is_of_whole_numbers_only_where_that_is_meant_or_harmless():
    def rule(seen, window: int = 3, level=20, share=0, rate=0.01): ...

    ranges = {"window": (1, 5), "level": (0, 90), "share": (0, 1), "rate": (1e-4, 1)}
    space = RuleTuner(InMemory.of(rule), ranges).space()
    found = space.parameters(np.full(4, 0.5))
    assert found == {"level": 45, "rate": 0.01, "share": 0.5, "window": 3}
    assert list(map(type, found.values())) == [int, float, float, int]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learner": "rule"}, "learner=rule needs your rule"),
        (LEAST, "set rule.function"),
        (
            {"rule.function": threshold, "rule.grid": {"lest": [1]}},
            "no keyword argument 'lest'.*mean least",
        ),
        ({"rule.function": threshold, "rule.ranges": {"least": [2, 1]}}, "in that order"),
        ({"rule.function": threshold, "rule.ranges": {"least": 2}}, "must be a list"),
        (LEAST | {"rule.function": threshold, "rule.grid": {"least": [1]}}, "in both"),
        ({"rule.function": "nowhere.py:rule"}, "There is no file"),
        ({"rule.function": 0.5}, "The rule is a float"),
    ],
)
def test_bad_settings_of_a_rule_are_refused_at_once(settings, message):
    with pytest.raises(InputError, match=message):
        rl.fit(Offers, QUICK | settings)
