"""Spaces, and what the samplers draw from them."""

from pathlib import Path

import numpy as np
import pytest

from rl.api.search.reading import read_request
from rl.errors import InputError
from rl.lab.search.proposals import Proposer
from rl.planning.config.composing import Composer
from rl.planning.config.expanding import runs_at

pytestmark = pytest.mark.usefixtures("folder")


def drawn(text, count, objective=lambda point: 0.0):
    request = read_request(text.split(), Composer(Path("conf")))
    proposer, points = Proposer(request, lower_is_better=False), []
    for _ in range(count):
        proposal = proposer.ask(lambda point: True)
        proposer.tell(proposal, objective(proposal.point))
        points.append(proposal.point)
    return points


def values(written):
    return [
        p["learner.updates"]
        for p in drawn(f"search=random learner=mftq learner.updates={written}", 150)
    ]


def test_hydra_s_grammar_keeps_its_meaning():
    assert set(values("range(2,8,2)")) == {2, 4, 6}
    assert set(values("int(interval(1,3))")) == {1, 2, 3}
    assert {tuple(v) for v in values("choice([1],[2,3])")} == {(1,), (2, 3)}
    assert np.median(values("interval(1,10000)")) > 3000
    for written in "tag(log,interval(1,10000))", "tag(log,range(1,10000))":
        assert 30 < np.median(values(written)) < 300
    assert len(set(values("interval(0.999,0.9999)"))) > 100


@pytest.mark.parametrize(
    "learner", ["bftq", "mftq", "ftq", "dqn", "ppo", "a2c", "ddpg", "td3", "sac", "tqc"]
)
def test_a_shipped_space_holds_only_settings_that_its_learner_takes(learner):
    composer = Composer(Path("conf"))
    for point in drawn(f"search=random learner={learner}", 12):
        (run,) = runs_at(point | {"learner": learner}, [0], composer, point)
        assert run.swept.keys() == point.keys() != set()


def test_conditions_hold_and_a_typed_value_stays():
    points = drawn("search=tpe learner=td3,sac learner.tau=0.1", 60)
    noisy = [point.get("learner.noise", "none") != "none" for point in points]
    assert 0 < sum(noisy) < 60
    assert noisy == ["learner.noise_size" in point for point in points]
    assert all(("learner.ent_coef" in p) == (p["learner"] == "sac") for p in points)
    assert not any("learner.tau" in point for point in points)


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["tpe", "evolution"])
def test_a_guided_sampler_closes_in_and_repeats(sampler):
    def worth(point):
        return -abs(point["gamma"] - 0.2) - abs(point["gamma_c"] - 0.8)

    space = f"search={sampler} learner=mftq gamma=interval(0,1) gamma_c=interval(0,1)"
    points = drawn(space, 64, worth)
    assert np.median([worth(point) for point in points[40:]]) > -0.35  # at random, -0.68
    assert drawn(space, 20, worth) == points[:20]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("search=grid", "'random', 'tpe' or 'evolution'"),
        ("search.trails=3", "Did you mean search.trials"),
        ("search.trials=0", "search.trials=0 is not allowed"),
        ("learner.lerning_rate=interval(0,1)", "Did you mean learner.learning_rate"),
        ("learner=mftq learner.tau=interval(0,1)", "no setting 'learner.tau'"),
        ("gamma=tag(log,interval(0,1))", "above 0"),
        ("gamma=interval(1,0.5)", "to a greater one"),
        ("gamma=tag(lg,interval(0.1,1))", "the only tag is log"),
        ("budgets=[1],[2]", "cannot be searched"),
        ("learner=q_table", "nothing to search"),
        ("search.space=nowhere.yaml", "Cannot read nowhere.yaml"),
        ("search.space=fited", "Did you mean fitted"),
    ],
)
def test_a_bad_request_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        read_request(text.split(), Composer(Path("conf")))


@pytest.mark.slow
@pytest.mark.parametrize("learners", ["mftq", "mftq,q_table"])
def test_evolution_closes_in_on_a_lone_setting_and_in_separate_spaces(learners):
    space = f"search=evolution learner={learners} gamma=interval(0,1)"
    points = drawn(space, 64, lambda point: -abs(point["gamma"] - 0.2))
    assert np.median([abs(point["gamma"] - 0.2) for point in points[30:]]) < 0.15  # at random, 0.3
