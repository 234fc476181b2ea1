"""An incumbent that is no rule needs only a family, and words of its own."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from rl.data.context import Context
from rl.deploy.dial import Certificate, Measurement
from rl.deploy.policy import Policy
from rl.evidence.kinds import evidence_for
from rl.evidence.simulator.episodes import Evaluate
from rl.families.constant import ConstantFamily
from rl.reporting.incumbents import WORDINGS, Wording
from rl.reporting.results import NamedRun
from rl.reporting.tables.baselines import baselines_table
from rl.reporting.tables.frontier import across_seeds, frontier_rows
from rl.reporting.tables.phrases import Phrases
from rl.reporting.verdicts.incumbents import verdict_on_incumbent
from tests.support import toy

ABOUT = dict.fromkeys(("trial", "env", "learner", "policy", "task"), "")
ABOUT |= {"seed": 0, "gamma": 1, "gamma_c": 1}


@dataclass(frozen=True)
class Habit(ConstantFamily):
    """The user runs its last setting."""

    kind = "habit"

    @property
    def incumbent_setting(self):
        return len(self.knobs) - 1


@pytest.mark.parametrize("actions", [[0], [1, 0]])
def test_a_second_kind_of_incumbent_is_compared_and_worded(actions, monkeypatch):
    monkeypatch.setitem(WORDINGS, "habit", Wording("habit", "your old habit"))
    env = toy("Gamble", {"reward": 3}, horizon=1, cost="none")
    task = env.open().task
    always = Measurement(0, "always", 3.0, (0.0,), (0.0,), 100, sure=True)
    certificate = Certificate("exact", "", 0.95, 1, (always,), (0,))
    policy = Policy(ConstantFamily(task, np.array([1])), certificate)
    evidence = evidence_for(task, env, Context(), evaluate=Evaluate(episodes=100))

    totals, evaluated = evidence.evaluate(policy, [(0.0,)], Habit(task, np.array(actions)))

    row = baselines_table(evaluated).set_index("baseline").loc["habit"]
    assert (row.reward, row.gain) == (0, 3)
    rows = pd.DataFrame(frontier_rows(pd.DataFrame(totals), certificate, evaluated, ABOUT))
    verdict = verdict_on_incumbent(Phrases(NamedRun(evaluated, {"env": {}}), across_seeds(rows)))
    assert verdict.headline == "The policy beats your old habit."
    assert "rule" not in verdict.text
