"""`rl.evaluate`: the frontier of a finished policy or an incumbent, on logs or in a simulator."""

import logging
import os
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from rl.api import incumbents
from rl.api.incumbents import CODE_KEY
from rl.api.request import Source, by_dotted_key, run_for
from rl.api.running import announced, as_a_stage, workers_for
from rl.data.context import Context
from rl.data.task import Task
from rl.data.transitions import Transitions
from rl.deploy.policy import Policy
from rl.deploy.storage import policy_folder, read_policy
from rl.envs.base import Environment
from rl.envs.gym import Gym
from rl.envs.reuse import reusing
from rl.envs.user_code import InMemory
from rl.errors import InputError
from rl.evidence.calibration.budgets import budgets_for
from rl.evidence.kinds import evidence_for
from rl.evidence.one_step.models import models_for_new_logs
from rl.logs.matching import Matched, in_terms_of
from rl.logs.source import Logs
from rl.logs.splitting import Splits, check_enough, shuffled
from rl.ops.seeds import stream
from rl.planning.config.runs import Run
from rl.planning.examining import examine
from rl.reporting.results import NamedRun, without_effect
from rl.reporting.tables.frontier import across_seeds, frontier_rows
from rl.reporting.tables.phrases import Phrases
from rl.reporting.tables.scenarios import scenarios_table
from rl.reporting.verdicts.incumbents import verdict_on_incumbent
from rl.reporting.verdicts.runs import without_evidence

log = logging.getLogger("rl")


def evaluate(
    policy: Any,
    source: Source,
    settings: Mapping[str, Any] | None = None,
    *,
    conf: Path = Path("conf"),
) -> pd.DataFrame:
    """What each budget buys, as the rows of frontier.csv. It learns nothing and writes nothing.

    `policy` is a policy, its folder, or a rule. `source` and `settings` are as in `rl.fit`. The
    horizon and the discounts are the policy's own, unless the settings say otherwise. With
    `rule.function`, the rows have the gain over that rule, and `attrs["verdict"]` sums it up.
    """
    given = by_dotted_key(settings) if isinstance(settings, Mapping) else settings
    with as_a_stage(), reusing():
        is_code = incumbents.is_code(policy)
        compares = isinstance(given, dict) and given.get(CODE_KEY) not in (None, policy)
        if is_code and not compares and isinstance(given, dict | None):
            given = (given or {}) | {CODE_KEY: policy}
        # This comes first, since a learner that the settings name may define the policy's kind.
        run, held = run_for(source, given, conf, learns=False)
        env = held(run.env)
        chosen = run.settings
        folder = "" if is_code or isinstance(policy, Policy) else os.fspath(policy)
        fitted = None if is_code else _fitted(policy, run)
        if isinstance(env, Gym):
            env = _without_trained_scenarios(env, fitted)
        compares = compares and not (fitted and incumbents.is_only_played(run, fitted))
        discounts = _discounts(fitted, given or {}) if fitted else (chosen.gamma, chosen.gamma_c)
        context = Context(
            chosen.seed, *discounts, chosen.device, chosen.max_steps, workers_for(run)
        )
        with announced("evaluate"):
            judge, task, notes = _judge(env, fitted, run)
            examine(judge, chosen.max_steps)
            evidence = evidence_for(task, judge, context, chosen.offline, chosen.evaluate)
            incumbent = incumbents.incumbent_of(run, env, task, judge) if compares else None
            if fitted is None:
                its_run = run
                if compares:
                    alone = incumbents.naming_only(policy, given or {})
                    its_run, _ = run_for(source, alone, conf, learns=False)
                family = incumbents.incumbent_of(its_run, env, task, judge)
                fitted = incumbents.certified(family, judge, evidence, chosen)
            certificate = fitted.certificate
            budgets = budgets_for(run.plain["budgets"], [certificate], task)
            if is_code and not chosen.budgets:
                budgets = [certificate.settings[0].cost_bound]
            totals, summary = evidence.evaluate(fitted, budgets, incumbent)
        ignored = [key for key in run.typed if not _has_effect(key, run.logged, summary.unread)]
        for warning in *notes, *summary.warnings, *filter(None, [without_effect(ignored)]):
            log.warning("warning: %s", warning)
    about = {"trial": "evaluation", "env": run.files["env"], "learner": "", "seed": context.seed}
    about |= {"policy": folder, "task": run.task} | vars(context)
    frontier = pd.DataFrame(frontier_rows(pd.DataFrame(totals), certificate, summary, about))
    if summary.scenarios:
        frontier.attrs["worst_scenarios"] = scenarios_table(summary).to_dict("records")
    named = NamedRun(summary, run.plain)
    if verdict := verdict_on_incumbent(Phrases(named, across_seeds(frontier))):
        frontier.attrs["verdict"] = (without_evidence(summary) or verdict).text
    return frontier


def _fitted(given: Policy | str | os.PathLike[str], run: Run) -> Policy:
    """The policy, read from any folder, and ready to play under the run's settings."""
    policy = given if isinstance(given, Policy) else read_policy(policy_folder(os.fspath(given)))
    policy = incumbents.with_code_of(run, policy)
    risk = run.settings.risk
    if risk.limit is not None and risk != policy.family.task.risk:
        raise InputError("A policy keeps the risk.limit that it learned with, so leave it out.")
    return policy


def _without_trained_scenarios(env: Gym, policy: Policy | None) -> Gym:
    """Nothing is learned here, so all scenarios count, unless the policy trained on this list."""
    split = policy.certificate.split if policy else None
    if split and split.lists == env.listed_scenarios.key:
        return replace(env, split_seed=split.seed)
    return replace(env, split_seed=None)


def _judge(
    env: Logs | Environment, policy: Policy | None, run: Run
) -> tuple[Environment | Splits, Task, list[str]]:
    """The source in the terms of any policy, their task, and what a reader of logs had to say."""
    risk = run.settings.risk
    if isinstance(env, Logs):
        task = policy.family.task if policy else None
        if policy:
            incumbents.check_needs_only_rows(policy)
        logs, further, notes = _logs_like(env, task, run.settings.seed)
        task = task or logs.task.under(risk)
        family = policy.family if policy else None
        models = models_for_new_logs(logs, further, task, family) if further else None
        return Splits(logs, logs, models), task, notes
    if policy:
        return Matched(_as_in_training(env, policy), policy.family.task), policy.family.task, []
    with closing(env.open()) as simulator:
        return env, simulator.task.under(risk), []


def _discounts(policy: Policy, settings: Mapping[str, Any]) -> tuple[float, float]:
    certificate = policy.certificate
    gamma = certificate.gamma or (certificate.gamma_c if policy.family.task.continuing else 1.0)
    return float(settings.get("gamma", gamma)), float(settings.get("gamma_c", certificate.gamma_c))


def _logs_like(
    env: Logs, task: Task | None, seed: int
) -> tuple[Transitions, Iterable[Transitions] | None, list[str]]:
    """The logs in the terms of any policy's task, any further rows, and what their reader said."""
    if task:
        env = replace(env, horizon=env.horizon or task.horizon, continuing=task.continuing)
    check_enough((logs := env.read_or_sample(task)).batch)

    def translated(batch: Transitions) -> Transitions:
        return in_terms_of(task, batch) if task else batch

    further = map(translated, logs.further()) if logs.further else None
    sample = shuffled(translated(logs.batch), stream(seed, "split"))
    return sample, further, [*logs.notes, *logs.warnings]


def _has_effect(key: str, logged: bool, unread: tuple[str, ...]) -> bool:
    """Whether evaluating uses a key. Those of learning are expected, as callers reuse settings."""
    of_logs = "offline.refits", "offline.updates"
    of_simulator = ("evaluate.episodes",)
    return key not in (*(of_simulator if logged else of_logs), *unread, "max_minutes")


def _as_in_training(env: Environment, policy: Policy) -> Environment:
    """The environment, with the policy's features, costs and horizon where the user gave none."""
    task = policy.family.task
    if not isinstance(env, Gym):
        return env
    if task.feature_function and not env.features:
        if not policy.feature_function:
            raise InputError(
                f"This policy sees observations through {task.feature_function}. Set env.features."
            )
        env = replace(env, features=InMemory.of(policy.feature_function))
    if task.costs and not (env.costs or env.prices):
        env = replace(env, costs=task.costs)
    if task.price_list and not (task.logged or env.prices or env.cost != "reported"):
        env = replace(env, prices=task.price_list)
    return replace(env, horizon=env.horizon or task.horizon, continuing=task.continuing)
