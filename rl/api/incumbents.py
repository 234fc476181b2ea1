"""What the API and the commands do for a user's rule, which is today's only kind of incumbent."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from rl.data.rows import Row, observations_from
from rl.data.summaries import Collected
from rl.data.task import Task
from rl.data.transitions import Transitions, thinned
from rl.data.words import folded
from rl.deploy.policy import Policy
from rl.envs import user_code
from rl.envs.base import Environment
from rl.errors import InputError
from rl.evidence.base import Evidence
from rl.evidence.calibration.certificate import calibrate
from rl.families.base import Family
from rl.families.rules.calling import is_agent
from rl.families.rules.family import FAILED, RuleFamily, cannot_give, same_luck
from rl.families.rules.parameters import stored
from rl.families.rules.signatures import arguments_of
from rl.families.user_code import code_name, lacks_code, needs_of
from rl.learners.rule.tuner import RuleTuner
from rl.learners.rule.variants import checked_on_logs, first_episode
from rl.logs.source import FrameLogs
from rl.logs.splitting import Splits
from rl.planning.config.runs import Run
from rl.planning.config.settings import Settings
from rl.rollouts.logged import chosen_in_logged_states
from rl.rollouts.players import at_setting
from rl.rollouts.runner import Runner

CODE_KEY = "rule.function"
GRID_KEY = "rule.grid"

ROWS_CHECKED = 300
CELLS_SHOWN = 4
TIMES_EVALUATED = 3  # a rule's bound takes so many times the episodes of its evaluation
FEWEST_CALIBRATED = 200  # with fewer, rare episodes stay unseen, and no interval allows for them


def is_code(policy: Any) -> bool:
    """Whether what `rl.evaluate` was given is a rule, and not a policy or its folder."""
    if isinstance(policy, str):
        return ":" in policy and not os.path.exists(policy)
    if isinstance(policy, Policy | os.PathLike):
        return False
    if not (callable(policy) or is_agent(policy)):
        raise InputError(
            f"The policy is a {type(policy).__name__}. Give result.policy, its folder or a rule."
        )
    return True


def name_of(rule: Any) -> str:
    """The name by which its user knows a function or an agent."""
    if isinstance(rule, partial):
        return name_of(rule.func)
    return str(getattr(rule, "__name__", type(rule).__name__)).strip("<>")


def naming_only(rule: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings, with this rule in place of any other and of that one's parameters."""
    others = {key: value for key, value in settings.items() if not key.startswith("rule.")}
    return others | {CODE_KEY: rule}


def grid_values(key: str, values: Any) -> Any:
    """Each in the form that a policy stores, from which the rule gets it back as it was."""
    if not isinstance(values, list | tuple | range | np.ndarray | pd.Series | pd.Index):
        return _storable(key, values)
    return [stored(_storable(key, value)) for value in values]


def with_code_of(run: Run, policy: Policy) -> Policy:
    """The policy with the run's rule, if it lacks one. Otherwise that is there for comparison."""
    return policy.with_rule(_tuner(run).load()) if lacks_code(policy.family) else policy


def with_named_code(policy: Policy, overrides: list[str]) -> tuple[Policy, list[str]]:
    """The policy with any rule that a command's overrides name, and the other overrides."""
    prefix = f"{CODE_KEY}="
    named = [each.removeprefix(prefix) for each in overrides if each.startswith(prefix)]
    others = [each for each in overrides if not each.startswith(prefix)]
    return policy.with_rule(user_code.load(named[-1]) if named else None), others


def is_only_played(run: Run, policy: Policy) -> bool:
    """Whether the run's rule is there only for the policy, since some parameter has no value."""
    if not code_name(policy.family):
        return False
    without_default = (
        each.name
        for each in arguments_of(_tuner(run).load(), _tuner(run).grid)
        if each.default is each.empty and each.kind != each.VAR_KEYWORD
    )
    return any(len(_tuner(run).grid.get(name, ())) != 1 for name in without_default)


def incumbent_of(run: Run, env: Any, task: Task, source: Environment | Splits) -> Family:
    """The run's rule as its user has it. It is refused if the source would play it otherwise.

    `env` is what the user gave, and `source` is that in the terms of `task`.
    """
    check_reads_alike(run, env, task)
    logs: Transitions | None = source.held_out if isinstance(source, Splits) else None
    rule = _tuner(run).as_given(task, logs)
    if isinstance(source, Environment):
        with Runner(source, max_steps=run.settings.max_steps) as runner:
            first_episode(rule, runner, run.settings.seed)
    return rule


def try_incumbent_in(run: Run, runner: Runner) -> Transitions:
    """The episode with which a fit opens the tuning of the run's rule."""
    tuner = _tuner(run)
    rule = tuner.family(runner.task.under(run.settings.risk), [tuner.space().usual])
    batch, _ = first_episode(rule, runner, run.settings.seed)
    return batch


def try_incumbent_on(run: Run, logs: Transitions) -> None:
    """Refuse a rule that cannot decide in some of the logged states."""
    tuner = _tuner(run)
    rule = checked_on_logs(tuner.family(logs.task, [tuner.space().usual]), logs)
    chosen_in_logged_states(partial(at_setting, rule, 0), thinned(logs, ROWS_CHECKED))


def certified(
    incumbent: Family, source: Environment | Splits, evidence: Evidence, settings: Settings
) -> Policy:
    """An incumbent of one setting as a policy, with a bound on its cost."""
    task = incumbent.task
    calibration = settings.calibrate
    if isinstance(source, Environment) and not calibration.episodes:
        evaluated = settings.evaluate.episodes_for(task.horizon, source.batched)
        episodes = max(TIMES_EVALUATED * evaluated, FEWEST_CALIBRATED)
        calibration = replace(calibration, episodes=episodes)
    data = Collected(1, task.horizon or 1, (), worst_cost=(0.0,) * task.cost_count)
    policy, _ = calibrate(incumbent, evidence, calibration, data)
    return policy


def check_needs_only_rows(policy: Policy) -> None:
    """Refuse a policy whose rule takes `info` or `env`, which logs do not hold."""
    if needs := needs_of(policy.family):
        raise InputError(cannot_give(str(code_name(policy.family)), needs))


def check_reads_alike(run: Run, source: Any, task: Task | None) -> None:
    """Refuse a rule that acts otherwise on a DataFrame's rows than on those rows as read."""
    if not (run.incumbent and isinstance(source, FrameLogs) and task and task.layout.names):
        return
    if not isinstance(source.frame, pd.DataFrame):  # other tables have no rows to call a rule on
        return
    layout = task.layout
    usual = _tuner(run).space().usual
    columns = {folded(name): name for name in source.frame}
    if any(folded(name) not in columns for name in layout.names):
        return
    frame = source.frame[[columns[folded(name)] for name in layout.names]]
    stride = -(-len(frame) // ROWS_CHECKED)
    frame = frame.iloc[::stride].iloc[:-1].set_axis(layout.names, axis=1)
    try:
        raw_rows = [Row(each) for each in frame.to_dict("records")]
        read_rows = observations_from(layout, layout.flatten(frame, len(frame)))
    except InputError:  # rows that the reader drops, or cells that only it can read
        return
    family = RuleFamily(task, "rule", (usual,), rule=_tuner(run).load())
    with same_luck():
        on_raw = family.decisions_in(0, raw_rows)
    with same_luck():
        on_read = family.decisions_in(0, read_rows)
    with same_luck():
        if not np.array_equal(on_read, family.decisions_in(0, read_rows)):
            return  # it does not even repeat itself
    for raw, read, first, second in zip(raw_rows, read_rows, on_raw, on_read, strict=True):
        changed = [name for name in read if raw[name] != read[name] and raw[name] == raw[name]]
        if changed and FAILED not in first and not np.allclose(first, second, 0, 1e-3):
            cells = (f"{name}={raw[name]!r} as {read[name]!r}" for name in changed[:CELLS_SHOWN])
            raise InputError(
                f"The rule acts otherwise on a row of the DataFrame than on that row as read, "
                f"with {', '.join(cells)}. Write the rule for the values as read, or add what it "
                "needs to the table as a column of plain numbers."
            )


def _tuner(run: Run) -> RuleTuner:
    """The settings under `rule.`, with any object of the caller's in them."""
    tuner = run.settings.rule
    return tuner.holding(run.held_code) if run.held_code else tuner


def _storable(key: str, value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufU":
        return value
    if isinstance(value, Mapping):
        return {_storable(key, name): _storable(key, item) for name, item in value.items()}
    if isinstance(value, tuple):
        return tuple(_storable(key, item) for item in value)
    if isinstance(value, list | range | np.ndarray | pd.Series | pd.Index):
        return [_storable(key, item) for item in value]
    if isinstance(value, np.generic):
        return _storable(key, value.item())
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, str | int | float | None):
        return value
    raise InputError(
        f"{key} holds a {type(value).__name__}, which a policy cannot store. List numbers or "
        "names, and let the rule look up what each name stands for."
    )
