"""What `rl.fit` and `rl.evaluate` do for a rule, beside the steps of a run."""

from dataclasses import replace
from typing import Any

import numpy as np

from rl.data.rows import Row, observations_from
from rl.data.summaries import Collected
from rl.data.task import Task
from rl.data.words import folded
from rl.deploy.policy import Policy
from rl.errors import InputError
from rl.evidence.base import Evidence
from rl.evidence.calibration.certificate import calibrate
from rl.evidence.simulator.evidence import SimulatorEvidence
from rl.families.rules.family import FAILED, RuleFamily, same_luck
from rl.learners.rule.settings import RuleSettings
from rl.learners.rule.space import Space
from rl.logs.source import FrameLogs
from rl.planning.config.settings import Settings
from rl.rollouts.runner import Runner
from rl.steps.tune import first_episode

TIMES_EVALUATED, ROWS_CHECKED = 3, 300
FEWEST_CALIBRATED = 200  # with fewer, rare episodes stay unseen, and no interval allows for them


def certified(rule: RuleFamily, evidence: Evidence, settings: Settings) -> Policy:
    """A rule of one setting, with a bound on its cost."""
    own, length = settings.calibrate, rule.task.horizon or 1
    if isinstance(evidence, SimulatorEvidence):
        check_plays(rule, evidence, settings)
        usual = settings.evaluate.episodes_for(rule.task.horizon, evidence.env.batched)
        own = replace(own, episodes=own.episodes or max(TIMES_EVALUATED * usual, FEWEST_CALIBRATED))
    data = Collected(1, length, (), worst_cost=(0.0,) * rule.task.cost_count)
    return calibrate(rule, evidence, own, data)[0]


def check_plays(rule: RuleFamily, evidence: Evidence, settings: Settings) -> None:
    """Refuse a rule that the simulator, if there is one, would not play as its user does."""
    if isinstance(evidence, SimulatorEvidence):
        with Runner(evidence.env, max_steps=settings.max_steps) as runner:
            first_episode(rule, runner, settings.seed)


def check_reads_alike(settings: RuleSettings, source: Any, task: Task | None) -> None:
    """Refuse a rule that acts otherwise on a DataFrame's rows than on those rows as read."""
    if not (settings.function and isinstance(source, FrameLogs) and task and task.layout.names):
        return
    layout, space = task.layout, Space.of(settings)
    columns = {folded(name): name for name in source.frame}
    if any(folded(name) not in columns for name in layout.names):
        return
    frame = source.frame[[columns[folded(name)] for name in layout.names]]
    frame = frame.iloc[:: -(-len(frame) // ROWS_CHECKED)].iloc[:-1].set_axis(layout.names, axis=1)
    try:
        both = (
            [Row(each) for each in frame.to_dict("records")],
            observations_from(layout, layout.flatten(frame, len(frame))),
        )
    except InputError:  # rows that the reader drops, or cells that only it can read
        return
    family = RuleFamily(task, "rule", (space.usual,), rule=settings.load())
    with same_luck():
        theirs = family.decisions_in(0, both[0])
    with same_luck():
        ours = family.decisions_in(0, both[1])
    with same_luck():
        repeats = np.array_equal(ours, family.decisions_in(0, both[1]))
    for raw, read, first, second in zip(*both, theirs, ours, strict=True):
        changed = [k for k in read if raw[k] != read[k] and raw[k] == raw[k]]
        if repeats and changed and FAILED not in first and not np.allclose(first, second, 0, 1e-3):
            cells = ", ".join(f"{name}={raw[name]!r} as {read[name]!r}" for name in changed[:4])
            raise InputError(
                f"The rule acts otherwise on a row of the DataFrame than on that row as read, "
                f"with {cells}. Write the rule for the values as read, or add what it needs to the "
                "table as a column of plain numbers."
            )
