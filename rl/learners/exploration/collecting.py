"""The batch of a simulator: explored in rounds, or read from logs of it."""

import logging
from contextlib import closing
from dataclasses import replace

from rl.data.checkpoints import Checkpoints
from rl.data.costs import shown_names
from rl.data.summaries import Baseline, Collected
from rl.data.task import Task
from rl.data.transitions import FAIR_SAMPLE, Transitions, concatenate
from rl.envs.base import Environment
from rl.errors import InputError
from rl.learners.base import BatchLearner, Learner
from rl.learners.exploration.rounds import GREEDY_SHARE, Collect, explore
from rl.learners.fitted.bftq import Bftq
from rl.learners.fitted.mftq import Mftq
from rl.learners.goal import Goal
from rl.learners.source import Experience
from rl.learners.table import Table
from rl.logs.matching import in_terms_of
from rl.logs.overview import coverage_warnings
from rl.logs.source import Logs
from rl.logs.splitting import shuffled
from rl.ops.seeds import stream
from rl.rollouts import checks
from rl.rollouts.runner import Runner

log = logging.getLogger(__name__)

# It explores a learner's own model, where the run has no `collect.learner` to do that.
MODELS_EXPLORER = Mftq(updates=1800, heads=11, weight_decay=0.1)


def check_can_explore(explorer: Learner) -> None:
    """Refuse a `collect.learner` that cannot be refitted on the rounds so far."""
    if not isinstance(explorer, BatchLearner):
        raise InputError("collect.learner must learn from a batch, as bftq and mftq do.")


def explores_for_itself(learner: Learner, explorer: Learner) -> bool:
    """Whether the learner takes the explorer's place, as `table` does that of the default one."""
    return isinstance(learner, Table) and isinstance(explorer, Bftq)


def collect(
    settings: Collect, explorer: BatchLearner | None, env: Environment, goal: Goal
) -> Experience:
    """The batch that `settings` describes. Each round is a checkpoint."""
    with closing(env.open()) as simulator:
        warnings = checks.seed_warnings(simulator)
        task = simulator.task
    if settings.logs:
        return _logs_for(task, settings.logs, warnings, goal.seed)

    with Runner(env, goal.workers, goal.max_steps) as runner:
        rounds = _saved_rounds(runner.task, goal.checkpoints)
        allowed = goal.allowed_steps(runner.task)
        for batch in explore(
            settings, explorer, runner, goal.seed, rounds, allowed, goal.incumbent, goal.pacer
        ):
            checks.check_size(batch, settings.episodes)
            checks.check_max_cost(batch.task, batch.totals(batch.cost))
            rounds.append(batch)
            goal.checkpoints.save(f"round{len(rounds)}", batch.columns())
    batch = concatenate(rounds)
    checks.check_horizon(batch)
    collected = Collected.of(batch, (*warnings, *checks.precision_warnings(batch)))
    ends_greedily = settings.refits and len(rounds) > 1 and not goal.incumbent
    last_episodes = _last_episodes(rounds[-1]) if ends_greedily else None
    return Experience(batch, replace(collected, steps=len(batch), explorer=last_episodes))


def _saved_rounds(task: Task, checkpoints: Checkpoints) -> list[Transitions]:
    rounds: list[Transitions] = []
    while columns := checkpoints.load(f"round{len(rounds) + 1}"):
        rounds.append(Transitions(task, **columns))
    if rounds:
        log.info("resuming after round %d", len(rounds))
    return rounds


def _logs_for(task: Task, path: str, warnings: tuple[str, ...], seed: int) -> Experience:
    """Logs in a simulator's terms. None are held out, since the simulator gives the evidence."""
    costs = {"cost": "none"} if task.is_free else {"costs": shown_names(task.costs)}
    logs = Logs(path, horizon=task.horizon, continuing=task.continuing, **costs).read(task)
    for note in logs.notes:
        log.info("%s", note)
    batch = in_terms_of(task, logs.batch)
    batch = replace(batch, task=replace(task, logged=True, propensities=batch.task.propensities))
    checks.check_max_cost(task, batch.totals(batch.cost))
    batch = shuffled(batch, stream(seed, "split"))
    collected = Collected.of(batch, (*warnings, *logs.warnings, *coverage_warnings(batch)))
    return Experience(batch, replace(collected, steps=0))


def _last_episodes(batch: Transitions) -> Baseline | None:
    count = int(GREEDY_SHARE * batch.episodes)
    if count < FAIR_SAMPLE:
        return None
    reward = batch.totals(batch.reward)[-count:]
    cost = batch.totals(batch.cost)[-count:]
    return Baseline.of("the explorer's last episodes", reward, cost)
