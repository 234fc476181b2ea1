"""The source decides the evidence, whichever learner made the policy."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import rl
from rl.data.context import Context
from rl.evidence import kinds, log_kinds
from rl.evidence.base import Measured
from rl.evidence.logs import LogEvidence
from rl.families.base import Situation
from tests.support import toy

ROWS = {"experiment": "smoke", "env.episode_key": "none", "budgets": [0, 0.5, 2]}
PRICED = ROWS | {"env.prices": {"nothing": 0, "mail": 2}, "env.propensity": "randomised"}


def trial(rows=3000):
    """Mail earns 1 from three of the four groups, and costs 2."""
    rng = np.random.default_rng(0)
    group, mail = rng.integers(4, size=rows), rng.random(rows) < 0.5
    action = np.where(mail, "mail", "nothing")
    return pd.DataFrame(
        {"group": group, "action": action, "reward": mail * (group - 0.5).clip(-1, 1)}
    )


@pytest.mark.slow
@pytest.mark.parametrize("learner", ["auto", "table", "mftq"])
def test_a_priced_trial_gives_an_exact_certificate_under_every_learner(learner):
    result = rl.fit(trial(), PRICED | {"learner": learner})
    assert result.frontier.certified.tolist() == ["exact"] * 3
    assert "logging policy" in result.baselines.baseline.tolist()
    groups = {"group": np.arange(20_000) % 4}
    spent = [
        2 * (result.policy.start(np.full(20_000, b), 0).act(groups) == "mail") for b in (0, 0.5)
    ]
    assert (spent[0].max(), spent[1].mean()) == (0, pytest.approx(0.46, abs=0.05))


@dataclass(frozen=True)
class ByHoeffding(LogEvidence):
    """Logs in which two actions were equally likely, with rewards and costs from -2 to 2."""

    @staticmethod
    def suits(task):
        return task.one_step and len(task.actions) == 2

    def pilot(self, family):
        return self._measured(family, range(len(family.knobs)), 0.5, self.logs[0])

    def estimate(self, family, settings, alpha):
        return self._measured(family, settings, alpha, self.logs[-1])

    def _measured(self, family, settings, alpha, rows):
        chosen = family.actions_at(Situation(rows.observation, 0, rows.allowed), settings)
        mean = 2 * (chosen == rows.action) @ rows.signals / len(rows)
        margin = np.full_like(mean, 8 * np.sqrt(np.log(len(mean) / alpha) / (2 * len(rows))))
        bound, trusted = (mean + margin)[:, 1:], np.ones(len(mean), bool)
        return Measured(mean, margin, bound, trusted, len(rows), "Hoeffding", "exact")


@pytest.mark.slow
def test_a_new_kind_of_source_needs_only_its_own_class(monkeypatch, folder):
    monkeypatch.setattr(log_kinds, "LOG_KINDS", (ByHoeffding, *log_kinds.LOG_KINDS))
    log = trial().assign(cost=lambda rows: 2 * (rows.action == "mail"))
    result = rl.fit(log, ROWS | {"learner": "table"})
    assert result.policy.certificate.method == "Hoeffding"
    assert result.frontier.certified.tolist() == ["no", "exact", "exact"]
    assert result.frontier.reward.iloc[-1] == pytest.approx(2.5 / 4, abs=0.08)
    assert rl.evaluate(result.policy, log, ROWS).cost.iloc[-1] == pytest.approx(1.5, abs=0.1)
    assert (result.save(folder / "saved") / "report.html").exists()


@pytest.mark.parametrize(
    ("settings", "ignored"),
    [
        ({"learner": "auto", "learner.hidden": [4]}, "learner.hidden"),
        ({"learner": "auto", "offline.updates": 9}, "offline.updates"),
        ({"learner": "table", "calibrate.episodes": 500}, "calibrate.episodes"),
        ({"learner": "auto", "learner.trees": False}, None),
    ],
)
def test_a_key_that_nothing_read_is_named(settings, ignored):
    said = repr(rl.fit(trial(200), PRICED | settings))
    assert f"Setting {ignored} had no effect" in said if ignored else "had no effect" not in said


def test_a_simulator_gives_no_reference_rows():
    env = toy("Gamble", {"reward": 3, "cost": 2}, horizon=1)
    task = env.open().task
    evidence = kinds.evidence_for(task, env, Context())
    assert evidence.reference_rows() is None
