"""Get the transitions to learn from: explore a simulator in rounds, or split logs."""

import logging
from contextlib import closing
from dataclasses import replace
from itertools import count, takewhile

from rl.data.context import Context
from rl.data.costs import shown_names
from rl.data.risk import Risk
from rl.data.summaries import Baseline, Collected
from rl.data.task import Task
from rl.data.transitions import FAIR_SAMPLE, Transitions, concatenate
from rl.envs.base import Environment, LoggedData
from rl.evidence.one_step.models import models_for
from rl.evidence.simulator.allowances import steps_to_learn
from rl.families.base import Family
from rl.learners.base import BatchLearner
from rl.learners.exploration.rounds import GREEDY_SHARE, Collect, explore
from rl.logs.matching import in_terms_of
from rl.logs.overview import coverage_warnings
from rl.logs.source import Logs
from rl.logs.splitting import Splits, shuffled, split
from rl.ops.seeds import stream
from rl.rollouts import checks
from rl.rollouts.runner import Runner

log = logging.getLogger(__name__)


def collect(
    env: Environment,
    settings: Collect,
    explorer: BatchLearner | None,
    context: Context,
    rule: Family | None = None,
) -> tuple[Transitions, Collected]:
    with closing(env.open()) as simulator:
        warnings, task = checks.seed_warnings(simulator), simulator.task
    if settings.logs:
        return _logs_for(task, settings.logs, warnings, context)
    with Runner(env, context.workers, context.max_steps) as runner:
        saved = takewhile(bool, (context.checkpoints.load(f"round{i}") for i in count(1)))
        if rounds := [Transitions(runner.task, **columns) for columns in saved if columns]:
            log.info("resuming after round %d", len(rounds))
        max_steps = steps_to_learn(context.max_steps, runner.task, bool(rule))
        for batch in explore(settings, explorer, runner, context.seed, rounds, max_steps, rule):
            checks.check_size(batch, settings.episodes)
            checks.check_max_cost(batch.task, batch.totals(batch.cost))
            rounds.append(batch)
            context.checkpoints.save(f"round{len(rounds)}", batch.columns())
    batch = concatenate(rounds)
    checks.check_horizon(batch)
    summary = Collected.of(batch, (*warnings, *checks.precision_warnings(batch)))
    last = _last_episodes(rounds[-1]) if settings.refits and len(rounds) > 1 and not rule else None
    return batch, replace(summary, steps=len(batch), explorer=last)


def _logs_for(
    task: Task, path: str, warnings: tuple[str, ...], context: Context
) -> tuple[Transitions, Collected]:
    """Logs in a simulator's terms. None are held out, since the simulator gives the evidence."""
    own = {"cost": "none"} if task.is_free else {"costs": shown_names(task.costs)}
    source = Logs(path, horizon=task.horizon, continuing=task.continuing, **own)
    logs = source.read(task)
    for note in logs.notes:
        log.info("%s", note)
    batch = in_terms_of(task, logs.batch)
    batch = replace(batch, task=replace(task, logged=True, propensities=batch.task.propensities))
    checks.check_max_cost(task, batch.totals(batch.cost))
    batch = shuffled(batch, stream(context.seed, "split"))
    warnings = *warnings, *logs.warnings, *coverage_warnings(batch)
    return batch, replace(Collected.of(batch, warnings), steps=0)


def _last_episodes(batch: Transitions) -> Baseline | None:
    if (count := int(GREEDY_SHARE * batch.episodes)) < FAIR_SAMPLE:
        return None
    reward, cost = (batch.totals(signal)[-count:] for signal in (batch.reward, batch.cost))
    return Baseline.of("the explorer's last episodes", reward, cost)


def split_logs(
    logs: LoggedData, held_out: float | None, risk: Risk, context: Context
) -> tuple[Splits, Collected]:
    for note in logs.notes:
        log.info("%s", note)
    checks.check_max_cost(logs.batch.task, logs.batch.totals(logs.batch.cost))
    splits = split(logs.batch, held_out, stream(context.seed, "split"))
    summary = Collected.of(splits.training, (*logs.warnings, *coverage_warnings(logs.batch)))
    return splits._replace(models=models_for(splits, risk)), replace(
        summary, returns=Collected.of(logs.batch, ()).returns
    )
