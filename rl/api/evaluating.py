"""`rl.evaluate`: a finished policy's frontier, on new logs or in a simulator."""

import logging
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from rl.api.request import Source, run_for
from rl.api.running import announced, as_a_stage, context_of
from rl.envs.base import Environment, LogSource
from rl.envs.gym import Gym
from rl.envs.user_code import InMemory
from rl.errors import InputError
from rl.evaluation.budgets import budgets_for
from rl.logs.matching import Matched, in_terms_of
from rl.logs.source import Logs
from rl.logs.splitting import check_enough, shuffled
from rl.ops.seeds import stream
from rl.policy.policy import Policy
from rl.policy.storage import policy_folder, read_policy
from rl.reporting.tables.frontier import frontier_rows
from rl.steps.evaluate import evaluate as evaluate_in_simulator
from rl.steps.evaluate_on_logs import evaluate_on_logs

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
        run, folder = run_for(source, settings, conf), ""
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
        context = replace(context_of(run), gamma=float(own["gamma"]), gamma_c=float(own["gamma_c"]))
        if run.settings.risk.limit is not None and run.settings.risk != task.risk:
            raise InputError("A policy keeps the risk.limit that it learned with, so leave it out.")
        budgets = budgets_for(run.plain["budgets"], [certificate], task)
        with announced("evaluate"):
            if isinstance(env := run.env, LogSource):
                assert isinstance(env, Logs)
                logs = replace(
                    env, horizon=env.horizon or task.horizon, continuing=task.continuing
                ).read(task)
                check_enough(logs.batch)
                batch = shuffled(in_terms_of(task, logs.batch), stream(context.seed, "split"))
                totals, summary = evaluate_on_logs(
                    policy, batch, [batch], budgets, run.settings.offline, context
                )
                summary = replace(
                    summary, warnings=(*logs.notes, *logs.warnings, *summary.warnings)
                )
            else:
                assert isinstance(env, Environment)
                matched = Matched(_as_in_training(env, policy), task)
                episodes = run.settings.evaluate.episodes
                totals, summary = evaluate_in_simulator(policy, matched, budgets, episodes, context)
        for warning in summary.warnings:
            log.warning("warning: %s", warning)
    about = {"trial": "evaluation", "env": run.files["env"], "learner": "", "seed": context.seed}
    about |= {
        "policy": folder,
        "task": run.task,
        "gamma": context.gamma,
        "gamma_c": context.gamma_c,
    }
    return pd.DataFrame(frontier_rows(pd.DataFrame(totals), certificate, summary, about))


def _as_in_training(env: Environment, policy: Policy) -> Environment:
    """With the policy's own feature function and horizon, where the user gave none."""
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
    if task.prices and not (task.risk or task.logged or env.prices or env.cost != "reported"):
        names = map(task.actions.label, range(len(task.actions)))
        env = replace(env, prices=dict(zip(names, task.prices, strict=True)))
    return replace(env, horizon=env.horizon or task.horizon, continuing=task.continuing)
