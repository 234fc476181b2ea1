"""`rl.evaluate`: a finished policy's frontier, on new logs or in a simulator."""

import logging
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from rl.api.request import Source, run_for
from rl.api.running import announced, as_a_stage, workers_for
from rl.calibration.budgets import budgets_for
from rl.data.context import Context
from rl.envs.base import Environment
from rl.envs.gym import Gym
from rl.envs.user_code import InMemory
from rl.errors import InputError
from rl.evidence.kinds import evidence_for
from rl.logs.matching import Matched, in_terms_of
from rl.logs.source import Logs
from rl.logs.splitting import Splits, check_enough, shuffled
from rl.ops.seeds import stream
from rl.policy.policy import Policy
from rl.policy.storage import policy_folder, read_policy
from rl.reporting.results import without_effect
from rl.reporting.tables.frontier import frontier_rows

log = logging.getLogger("rl")


def evaluate(
    policy: Policy | str | os.PathLike[str],
    source: Source,
    settings: Mapping[str, Any] | None = None,
    *,
    conf: Path = Path("conf"),
) -> pd.DataFrame:
    """What each budget buys, as the rows of frontier.csv. It learns nothing and writes nothing.

    `policy` is a policy or its folder. `source` and `settings` are as in `rl.fit`. The horizon and
    the discounts are the policy's own, unless the settings say otherwise.
    """
    with as_a_stage():
        # This comes first, since a learner that the settings name may define the policy's kind.
        (run, held), folder = run_for(source, settings, conf), ""
        if isinstance(policy, str | os.PathLike):
            policy = read_policy(policy_folder(folder := os.fspath(policy)))
        if not isinstance(policy, Policy):
            raise InputError(
                f"The policy is a {type(policy).__name__}. Give result.policy or a policy folder."
            )
        certificate, task = policy.certificate, policy.family.task
        gamma = certificate.gamma or (certificate.gamma_c if task.continuing else 1.0)
        own = {"gamma": gamma, "gamma_c": certificate.gamma_c}
        own |= {key: value for key, value in (settings or {}).items() if key in own}
        chosen, env, notes = run.settings, held(run.env), list[str]()
        discounts, workers = (float(own["gamma"]), float(own["gamma_c"])), workers_for(run, env)
        context = Context(chosen.seed, *discounts, chosen.device, chosen.max_steps, workers)
        if run.settings.risk.limit is not None and run.settings.risk != task.risk:
            raise InputError("A policy keeps the risk.limit that it learned with, so leave it out.")
        budgets = budgets_for(run.plain["budgets"], [certificate], task)
        with announced("evaluate"):
            judge: Environment | Splits
            if isinstance(env, Logs):
                env = replace(env, horizon=env.horizon or task.horizon, continuing=task.continuing)
                check_enough((logs := env.read(task)).batch)
                batch = shuffled(in_terms_of(task, logs.batch), stream(context.seed, "split"))
                judge, notes = Splits(batch, batch), [*logs.notes, *logs.warnings]
            else:
                judge = Matched(_as_in_training(env, policy), task)
            evidence = evidence_for(task, judge, context, chosen.offline, chosen.evaluate)
            totals, summary = evidence.evaluate(policy, budgets)
        ignored = [key for key in run.typed if not _has_effect(key, run.logged, summary.unread)]
        for warning in *notes, *summary.warnings, *filter(None, [without_effect(ignored)]):
            log.warning("warning: %s", warning)
    about = {"trial": "evaluation", "env": run.files["env"], "learner": "", "seed": context.seed}
    about |= {"policy": folder, "task": run.task} | vars(context)
    return pd.DataFrame(frontier_rows(pd.DataFrame(totals), certificate, summary, about))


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
