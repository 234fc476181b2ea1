"""Run each budget on fresh seeds, through the calibrated dial and the raw one."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial

import numpy as np

from rl.data.checkpoints import Checkpoints
from rl.data.files import write_arrays, write_record
from rl.data.summaries import (
    EPISODES,
    LABELS,
    POLICY,
    STATES,
    SUMMARY,
    Baseline,
    Chance,
    Evaluated,
    Reference,
)
from rl.data.tables import write_table
from rl.envs.base import Environment
from rl.evaluation.episodes import Meter
from rl.evaluation.exact import Solver
from rl.evaluation.hidden import Recorder, taps_of
from rl.kinds import Array
from rl.nets.autoencoder import Autoencoder, load_autoencoder
from rl.ops.seeds import derive
from rl.planning.job import Job
from rl.policy.checks import check_max_cost
from rl.policy.families import ValueFamily
from rl.policy.players import ScriptedPlayer, at_random, at_setting, on_raw_dial
from rl.policy.policy import Policy, on_dial
from rl.policy.runner import Runner
from rl.policy.storage import read_policy
from rl.progress import Progress
from rl.stages.budgets import budgets_of
from rl.stages.entry import main
from rl.stages.estimating import estimate

RAW_SHARE = 0.25  # the raw dial is only shown for comparison
RANDOM_EPISODES = 1000
RECORDED_EPISODES = 5000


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
        total = tries + len(budgets) * each + len(env.baselines()) * episodes
        progress = Progress("episodes", total)
        meter = Meter(runner, gamma, gamma_c, Checkpoints(job.scratch), progress)
        luck = meter.measure("chance", at_random(runner.task.actions), tries, seed)["reward"]
        baselines = tuple(_baselines(env, meter, episodes, seed))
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
    warnings = _record(job, policy, autoencoder) if job.settings["evaluate"]["label"] else ()
    return columns, Evaluated(_reference(env, gamma, gamma_c), None, warnings, chance, baselines)


def _baselines(env: Environment, meter: Meter, episodes: int, seed: int) -> Iterator[Baseline]:
    for name, script in env.baselines().items():
        totals = meter.measure(name, partial(ScriptedPlayer, script), episodes, seed)
        reward, cost = (
            (float(totals[key].mean()), float(totals[key].std(ddof=1) / episodes**0.5))
            for key in ("reward", "cost")
        )
        yield Baseline(name, *reward, *cost)


def _record(job: Job, policy: Policy, autoencoder: Autoencoder | None) -> tuple[str, ...]:
    """Write the hidden states of the dial's boldest setting. Returns warnings."""
    settings, seed = job.settings["evaluate"], derive(job.settings["seed"], "record")
    family, boldest = policy.family, policy.certificate.corners[-1].setting
    if not (taps := taps_of(family, boldest, autoencoder, seed)):
        return ("A table has no hidden states, so nothing was probed.",)
    with closing(job.choice("env").open()) as simulator:
        recorder = Recorder(simulator, taps, settings["label"], settings["recorded_steps"])
        episodes = min(settings["episodes"], RECORDED_EPISODES)
        found = recorder.record(partial(at_setting, family, boldest), episodes, seed)
    if len(set(found.label)) < 2:
        return (f"{recorder.key} never varied in the recorded steps, so nothing was probed.",)
    about = {"episode": found.episode, "step": found.step, "label": found.label}
    write_table(job.folder / LABELS, about)
    write_arrays(job.folder / STATES, found.states)
    return ()


def _reference(env: Environment, gamma: float, gamma_c: float) -> Reference | None:
    if model := env.model():
        cost, reward = Solver(model, gamma, gamma_c).frontier()
        return Reference("optimum", tuple(cost.tolist()), tuple(reward.tolist()))
    return env.reference() if gamma == gamma_c == 1 else None


if __name__ == "__main__":
    main("evaluate", run)
