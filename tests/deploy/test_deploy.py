"""A policy inside another program: tables, explanations, saved actors and ONNX."""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pandas as pd
import pytest

from benchmarks.onnx_agreement import disagreements
from rl.data.context import Context
from rl.deploy.dial import Certificate, Measurement
from rl.deploy.onnx.graph import to_onnx
from rl.deploy.policy import Policy
from rl.envs.tasks.corridors import Corridors
from rl.errors import InputError
from rl.lab.autoencoder import FitAutoencoder
from rl.learners.fitted.bftq import Bftq
from rl.learners.fitted.ftq import Ftq
from rl.learners.fitted.mftq import Mftq
from rl.learners.support import fit_support
from rl.logs.source import Logs
from rl.models.features import Features
from rl.rollouts.players import FamilyPlayer, with_knobs
from tests.support import play, problem_for, toy

ROW = {"Wear": 0.9, "site": "north"}


def with_dial(family, autoencoder=None):
    """Any three settings make a dial whose mechanics can be tested."""
    chosen = len(family.knobs) - 1, len(family.knobs) // 2, 0
    points = (1.0, 0.1), (4.0, 0.4), (5.0, 0.9)
    measured = tuple(
        Measurement(k, f"knob {k}", reward, (cost - 0.05,), (cost,), 100)
        for k, (reward, cost) in zip(chosen, points, strict=True)
    )
    return Policy(
        family, Certificate("exact", "made up", 0.95, 1, measured, (chosen[0],)), None, autoencoder
    )


@cache
def from_table(learner=Mftq):
    """Repairing pays where a pump in the north is worn, and nowhere else."""
    rng, n = np.random.default_rng(0), 1200
    table = pd.DataFrame({"episode": np.arange(n) // 3, "Wear": rng.random(n)})
    table["site"], table["action"] = (
        rng.choice(["north", "south"], n),
        rng.choice(["wait", "repair"], n),
    )
    pays = np.where((table.Wear > 0.5) & (table.site == "north"), 1, -1)
    with TemporaryDirectory() as folder:
        table.assign(reward=pays * (table.action == "repair"), cost=0).to_csv(Path(folder, "t.csv"))
        problem = problem_for(Logs(f"{folder}/t.csv").read().batch)
    family = learner(updates=600, heads=3, weight_decay=0.01).fit_batch(problem).family
    autoencoder, _ = FitAutoencoder(updates=200).fit(problem.batch, Context())
    return with_dial(replace(family, support=fit_support(problem, 0.02)), autoencoder)


@cache
def on_corridors(learner):
    problem = problem_for(play(Corridors(), 400))
    return with_dial(learner(updates=600, heads=5).fit_batch(problem).family)


@pytest.mark.slow
def test_a_table_policy_takes_rows_in_any_usual_form_and_gives_action_names():
    frame = pd.DataFrame([ROW | {"note": "x"}, {"Wear": 0.1, "site": "north", "note": "y"}])
    forms = (
        ROW,
        {"SITE": "North", "wear": "0.9"},
        frame.iloc[0],
        frame.iloc[:1],
        next(frame.itertuples()),
        [0.9, "north"],
    )
    assert [from_table().start(1, seed=0).act(form) for form in forms] == ["repair"] * len(forms)
    for many in frame, frame.to_dict("records"), frame.to_dict("list"):
        assert from_table().start([1, 1], seed=0).act(many).tolist() == ["repair", "wait"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"ware": 0.9, "site": "north"}, "no 'Wear'"),
        (ROW | {"site": "east"}, "never held. They had: north, south"),
        (ROW | {"Wear": "high"}, "must be a number"),
        (ROW | {"Wear": np.nan}, "NaN"),
        (ROW | {"Wear": 1e300}, "beyond 3e38"),
        ([0.9], "needs the 2 columns Wear, site"),
        (0.9, "needs the 2 columns Wear, site"),
    ],
)
def test_a_wrong_row_is_explained(row, message):
    with pytest.raises(InputError, match=message):
        from_table().start(1).act(row)


def test_explain_gives_the_mixture_its_expectations_and_whether_the_state_is_unfamiliar():
    actor = from_table().start(0.25, seed=0)
    before = actor.explain()
    assert [part["probability"] for part in before["mixture"]] == pytest.approx([0.5, 0.5])
    assert (before["expected_reward"], before["expected_cost"]) == pytest.approx((2.5, 0.2))
    assert (before["certified"], before["action"]) == ("exact", None)
    actor.act(ROW)
    after = json.loads(json.dumps(actor.explain()))
    assert after["action_chances"] == [{"action": "repair", "probability": 1}]
    assert after["reward_to_come"] == pytest.approx(1.5, abs=0.4)
    assert after["unfamiliar"] is False
    actor.set_budget(0.1)
    actor.act(ROW | {"Wear": 40})
    assert (actor.explain()["unfamiliar"], actor.explain()["certified"]) == (True, "no")


@pytest.mark.slow
@pytest.mark.parametrize("learner", [Bftq, Mftq])
@pytest.mark.parametrize("budget", [0.3, np.linspace(0, 1, 30)], ids=["one", "many"])
def test_an_actor_restored_at_every_step_acts_as_one_that_never_stopped(learner, budget):
    policy = on_corridors(learner)
    whole, state = policy.start(budget, seed=3), policy.start(budget, seed=3).save()
    for step, seen in enumerate(np.random.default_rng(0).uniform(1, 6, (9, *np.shape(budget), 2))):
        if step == 4:
            whole.set_budget(0.05)
            (changed := policy.restore(state)).set_budget(0.05)
            state = changed.save()
        actor = policy.restore(state)
        assert np.array_equal(actor.act(seen), whole.act(seen))
        state = actor.save()
    assert state == whole.save()


def test_a_state_from_elsewhere_is_refused():
    state = on_corridors(Mftq).start(0.3).save()
    with pytest.raises(InputError, match="another policy"):
        on_corridors(Bftq).restore(state)
    edited = (json.dumps(json.loads(state) | edit) for edit in ({"step": -99}, {"knob": [99]}))
    for text in state[:-9], *edited:
        with pytest.raises(InputError, match="not the text"):
            on_corridors(Mftq).restore(text)


@pytest.mark.slow
@pytest.mark.parametrize("learner", [Bftq, Mftq, Ftq])
def test_onnx_picks_the_same_actions_on_1000_episodes(learner):
    differing, steps = disagreements(Corridors(), on_corridors(learner), np.linspace(0, 1, 1000))
    assert differing == 0
    assert steps > 2000


@pytest.mark.slow
@pytest.mark.parametrize(
    "env",
    [
        *(toy("Signal", {"form": form}) for form in ("discrete", "dict", "tuple", "image")),
        toy("Masked", {"where": "info"}, horizon=2),
    ],
)
def test_onnx_takes_every_form_of_observation(env):
    problem = problem_for(play(env, 100))
    autoencoder, _ = FitAutoencoder(updates=1).fit(problem.batch, Context())
    latent = Features(autoencoder.scaler, problem.features.steps, autoencoder.encoder)
    for features in problem.features, latent:
        learner = Mftq(multipliers=(0.0, 1, 2), weight_decay=0.01, updates=100, batch_size=32)
        policy = with_dial(learner.fit_batch(replace(problem, features=features)).family)
        graph, seen = onnxruntime.InferenceSession(to_onnx(policy)), []
        made = env._make(None, env.kwargs)
        for seed in range(8):
            observation, info = made.reset(seed=seed)
            feed = first_step(graph, observation, info.get("action_mask"))
            seen.append(graph.run(["action"], feed)[0][0])
            assert seen[-1] == policy.start(1.0).act(observation, info.get("action_mask"))
        assert len(set(seen)) > 1 or features is latent


@pytest.mark.slow
def test_onnx_takes_and_gives_names():
    graph = onnxruntime.InferenceSession(to_onnx(from_table()))
    for row, action in (ROW, "repair"), (ROW | {"site": "south"}, "wait"):
        assert graph.run(["action"], first_step(graph, row))[0].tolist() == [action]
    no_episodes = {name: rows[:0] for name, rows in first_step(graph, ROW).items()}
    assert graph.run(["action"], no_episodes)[0].shape == (0,)
    flawed = [first_step(graph, ROW | each) for each in ({"site": "east"}, {"Wear": np.nan})]
    for feed in *flawed, first_step(graph, ROW) | {"budget": np.array([np.nan])}:
        with pytest.raises(Exception, match="out of data bounds"):
            graph.run(["action"], feed)


def first_step(graph, observation, mask=None):
    types = {"float": "f4", "double": "f8", "string": object}
    given = {"budget": 1, "step": 0, "knob": 0, "draws": [0.5, 0.5], "mask": mask}
    feed = {}
    for entry in graph.get_inputs():
        name, *path = entry.name.split(".")
        value, kind = given.get(name, observation), entry.type[7:-1]
        for key in path:
            value = value[int(key) if key.isdecimal() else key]
        feed[entry.name] = np.array([value], types.get(kind, kind))
    return feed


@pytest.mark.slow
@pytest.mark.parametrize("learner", [Bftq, Mftq, Ftq])
def test_the_short_cuts_for_one_episode_and_for_few_heads_choose_as_the_whole_family(learner):
    family, rng = on_corridors(learner).family, np.random.default_rng(0)
    draw = np.zeros(2)
    shared = SimpleNamespace(random=lambda n=None: draw[0] if n is None else draw[:n])
    for knob in family.knobs:
        # Two episodes take the general path, and one takes the compiled one.
        whole, solo = (FamilyPlayer(family, shared, np.full(n, knob)) for n in (2, 1))
        narrow = with_knobs(family, np.full(2, knob), shared)
        for rows in rng.uniform(1, 6, (12, 1, 2)).astype(np.float32):
            allowed, draw[:] = np.arange(5)[None] != rng.integers(5), rng.random()
            twice = rows.repeat(2, axis=0), allowed.repeat(2, axis=0)
            (action,) = solo.choose(rows, allowed)
            assert whole.choose(*twice).tolist() == narrow.choose(*twice).tolist() == [action] * 2
            assert solo.knob == whole.knob[0]
