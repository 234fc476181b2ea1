"""`rl.evaluate`: the frontier of a finished policy or of a rule, on new logs or in a simulator."""

import logging
import os
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from rl.api.request import RULE, Source, by_dotted_key, run_for
from rl.api.rules import certified, check_plays, check_reads_alike
from rl.api.running import announced, as_a_stage, workers_for
from rl.data.context import Context
from rl.data.task import Task
from rl.data.transitions import Transitions
from rl.deploy.policy import Policy
from rl.deploy.storage import policy_folder, read_policy
from rl.envs.base import Environment
from rl.envs.gym import Gym
from rl.envs.user_code import InMemory
from rl.errors import InputError
from rl.evidence.calibration.budgets import budgets_for
from rl.evidence.kinds import evidence_for
from rl.families.rules.calling import arguments_of, is_agent
from rl.families.user_code import code_name, lacks_code
from rl.logs.matching import Matched, in_terms_of
from rl.logs.source import Logs
from rl.logs.splitting import Splits, check_enough, shuffled
from rl.ops.seeds import stream
from rl.planning.config.runs import Run
from rl.reporting.results import NamedRun, without_effect
from rl.reporting.tables.frontier import across_seeds, frontier_rows
from rl.reporting.tables.phrases import Phrases
from rl.reporting.verdicts.rules import verdict_on_rule
from rl.reporting.verdicts.runs import without_evidence
from rl.steps.tune import as_given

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
    with as_a_stage():
        is_rule = _is_rule(policy)
        given = by_dotted_key(settings) if isinstance(settings, Mapping) else settings
        compares = isinstance(given, dict) and given.get(RULE) not in (None, policy)
        if is_rule and not compares and isinstance(given, dict | None):
            given = (given or {}) | {RULE: policy}
        # This comes first, since a learner that the settings name may define the policy's kind.
        (run, held), folder = run_for(source, given, conf, learns=False), ""
        env, chosen = held(run.env), run.settings
        discounts, notes, like = (chosen.gamma, chosen.gamma_c), list[str](), None
        if not is_rule:
            if not isinstance(policy, Policy):
                policy = read_policy(policy_folder(folder := os.fspath(policy)))
            policy, like = _with_its_rule(policy, run), policy.family.task
            # A rule with no parameters of its own is there only for the policy to play.
            compares = compares and not (code_name(policy.family) and _lacks_values(run))
            discounts = _discounts(policy, given or {})
            if chosen.risk.limit is not None and chosen.risk != like.risk:
                raise InputError(
                    "A policy keeps the risk.limit that it learned with, so leave it out."
                )
        context = Context(
            chosen.seed, *discounts, chosen.device, chosen.max_steps, workers_for(run, env)
        )
        with announced("evaluate"):
            judge: Environment | Splits
            if isinstance(env, Logs):
                logs, notes = _logs_like(env, like, context.seed)
                judge, task = Splits(logs, logs), like or logs.task.under(chosen.risk)
            elif like:
                logs, judge, task = None, Matched(_as_in_training(env, policy), like), like
            else:
                with closing(env.open()) as simulator:
                    logs, judge, task = None, env, simulator.task.under(chosen.risk)
            evidence = evidence_for(task, judge, context, chosen.offline, chosen.evaluate)
            rival = None
            if compares:
                check_reads_alike(run.rule, env, task)
                rival = as_given(run.rule, task, logs)
                check_plays(rival, evidence, chosen)
            if is_rule:
                own = (
                    run_for(source, _without_rule(given) | {RULE: policy}, conf, learns=False)[0]
                    if compares
                    else run
                )
                check_reads_alike(own.rule, env, task)
                policy = certified(as_given(own.rule, task, logs), evidence, chosen)
            certificate = policy.certificate
            budgets = budgets_for(run.plain["budgets"], [certificate], task)
            if is_rule and not chosen.budgets:
                budgets = [certificate.settings[0].cost_bound]
            totals, summary = evidence.evaluate(policy, budgets, rival)
        ignored = [key for key in run.typed if not _has_effect(key, run.logged, summary.unread)]
        for warning in *notes, *summary.warnings, *filter(None, [without_effect(ignored)]):
            log.warning("warning: %s", warning)
    about = {"trial": "evaluation", "env": run.files["env"], "learner": "", "seed": context.seed}
    about |= {"policy": folder, "task": run.task} | vars(context)
    frontier = pd.DataFrame(frontier_rows(pd.DataFrame(totals), certificate, summary, about))
    named = NamedRun(summary, run.plain)
    if verdict := verdict_on_rule(Phrases(named, across_seeds(frontier))):
        frontier.attrs["verdict"] = (without_evidence(summary) or verdict).text
    return frontier


def _is_rule(policy: Any) -> bool:
    if isinstance(policy, str):
        return ":" in policy and not os.path.exists(policy)
    if isinstance(policy, Policy | os.PathLike):
        return False
    if not (callable(policy) or is_agent(policy)):
        raise InputError(
            f"The policy is a {type(policy).__name__}. Give result.policy, its folder or a rule."
        )
    return True


def _with_its_rule(policy: Policy, run: Run) -> Policy:
    """A policy that has its rule already may well be compared with another."""
    return policy.with_rule(run.rule.load()) if lacks_code(policy.family) else policy


def _lacks_values(run: Run) -> bool:
    unset = (
        p.name
        for p in arguments_of(run.rule.load())
        if p.default is p.empty and p.kind != p.VAR_KEYWORD
    )
    return any(len(run.rule.grid.get(name, ())) != 1 for name in unset)


def _without_rule(settings: Any) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if not key.startswith("rule.")}


def _discounts(policy: Policy, settings: Mapping[str, Any]) -> tuple[float, float]:
    certificate = policy.certificate
    gamma = certificate.gamma or (certificate.gamma_c if policy.family.task.continuing else 1.0)
    return float(settings.get("gamma", gamma)), float(settings.get("gamma_c", certificate.gamma_c))


def _logs_like(env: Logs, task: Task | None, seed: int) -> tuple[Transitions, list[str]]:
    """The logs in the terms of any policy's task, and what their reader had to say."""
    if task:
        env = replace(env, horizon=env.horizon or task.horizon, continuing=task.continuing)
    check_enough((logs := env.read(task)).batch)
    batch = in_terms_of(task, logs.batch) if task else logs.batch
    return shuffled(batch, stream(seed, "split")), [*logs.notes, *logs.warnings]


def _has_effect(key: str, logged: bool, unread: tuple[str, ...]) -> bool:
    """Whether evaluating uses a key. Those of learning are expected, as callers reuse settings."""
    of_logs, of_simulator = ("offline.refits", "offline.updates"), ("evaluate.episodes",)
    return key not in (*(of_simulator if logged else of_logs), *unread)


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
