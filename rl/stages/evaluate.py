"""Run each budget on fresh seeds, through the calibrated dial and the raw one."""

from functools import partial

import numpy as np

from rl.data.checkpoints import Checkpoints
from rl.data.files import write_record
from rl.data.summaries import EPISODES, POLICY, SUMMARY, Chance, Evaluated, Reference
from rl.data.tables import write_table
from rl.envs.base import Environment
from rl.evaluation.episodes import Meter
from rl.evaluation.exact import Solver
from rl.kinds import Array
from rl.nets.autoencoder import load_autoencoder
from rl.ops.seeds import derive
from rl.planning.job import Job
from rl.policy.checks import check_max_cost
from rl.policy.families import ValueFamily
from rl.policy.players import at_random, on_raw_dial
from rl.policy.policy import Policy, on_dial
from rl.policy.runner import Runner
from rl.policy.storage import read_policy
from rl.progress import Progress
from rl.stages.budgets import budgets_of
from rl.stages.entry import main
from rl.stages.estimating import estimate

RAW_SHARE = 0.25  # the raw dial is only shown for comparison
RANDOM_EPISODES = 1000


def run(job: Job, threads: int) -> None:
    policy, budgets = read_policy(job.input("calibrate") / POLICY), budgets_of(job)
    columns, summary = (
        estimate(job, policy, budgets)
        if policy.family.task.logged
        else _simulate(job, policy, budgets, threads)
    )
    write_table(job.folder / EPISODES, columns)
    write_record(job.folder / SUMMARY, summary)


def _simulate(
    job: Job, policy: Policy, budgets: list[float], threads: int
) -> tuple[dict[str, Array], Evaluated]:
    env, gamma, gamma_c = job.choice("env"), job.settings["gamma"], job.settings["gamma_c"]
    judged = "fit_autoencoder" in job.inputs
    autoencoder = load_autoencoder(job.input("fit_autoencoder")) if judged else None
    episodes = job.settings["evaluate"]["episodes"]
    dials = {"calibrated": (partial(on_dial, policy), episodes)}
    if isinstance(policy.family, ValueFamily):
        dials["raw"] = partial(on_raw_dial, policy.family), max(2, int(RAW_SHARE * episodes))
    # All budgets share one stream, so a budget's numbers don't depend on which others are run.
    seed, parts = derive(job.settings["seed"], "evaluate"), []
    with Runner(env, threads) as runner:
        tries, each = min(episodes, RANDOM_EPISODES), sum(count for _, count in dials.values())
        progress = Progress("episodes", tries + len(budgets) * each)
        meter = Meter(runner, gamma, gamma_c, Checkpoints(job.scratch), progress)
        luck = meter.measure("chance", at_random(runner.task.actions), tries, seed)["reward"]
        for dial, (strategy, count) in dials.items():
            for budget in budgets:
                name = f"{dial} {budget}"
                totals = meter.measure(name, partial(strategy, budget), count, seed, autoencoder)
                check_max_cost(runner.task.max_cost, totals["cost"])
                parts.append(
                    {"dial": np.full(count, dial), "budget": np.full(count, budget)} | totals
                )
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    chance = Chance(float(luck.mean()), float(luck.min()))
    return columns, Evaluated(_reference(env, gamma, gamma_c), chance=chance)


def _reference(env: Environment, gamma: float, gamma_c: float) -> Reference | None:
    if model := env.model():
        cost, reward = Solver(model, gamma, gamma_c).frontier()
        return Reference("optimum", tuple(cost.tolist()), tuple(reward.tolist()))
    return env.reference() if gamma == gamma_c == 1 else None


if __name__ == "__main__":
    main("evaluate", run)
