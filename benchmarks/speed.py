"""Each piece of work beside its baseline, in one run. Keep the machine otherwise idle."""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np
from scipy.spatial import ConvexHull
from threadpoolctl import threadpool_limits

import rl
from benchmarks import growth, paper_recipe, pipeline_speed
from benchmarks.running import run
from benchmarks.size import few, sized
from benchmarks.timing import Row, seconds
from rl.data.summaries import TRANSITIONS
from rl.data.transitions import read_transitions
from rl.deploy.policy import Policy, on_dial
from rl.envs.tasks.corridors import Corridors, CorridorsEnv
from rl.envs.tasks.slot_filling import SlotFilling
from rl.evidence.simulator.episodes import episode_totals
from rl.families.budget import BudgetFamily
from rl.learners.fitted.bftq import Bftq
from rl.learners.fitted.targets import bellman_sample
from rl.learners.problem import Problem
from rl.planning.locations import CACHE, RESULTS
from rl.reporting import results
from rl.rollouts.runner import Runner

LEARNERS = ("bftq", "mftq")
TRANSITIONS_TIMED, STEPS_TIMED = 35_000, 10


@cache
def policy_for(env: str, learner: str) -> Policy:
    run(f"speed {env} {learner}", [f"env={env}", f"learner={learner}"])
    return rl.load_policy(RESULTS / f"speed {env} {learner}" / "policies" / learner / "seed0")


@cache
def slot_filling() -> Problem:
    family = policy_for("slot_filling", "bftq").family
    assert isinstance(family, BudgetFamily)
    (record,) = results.load(RESULTS / "speed slot_filling bftq").experiment.runs
    batch = read_transitions(CACHE / "collect" / record.jobs["collect"] / TRANSITIONS)
    return Problem(batch, family.features, seed=0)


def paper_network() -> paper_recipe.BudgetedNetwork:
    """Briefly trained, so that its points lie about as a real fit's do."""
    problem, rng = slot_filling(), np.random.default_rng(0)
    network = paper_recipe.BudgetedNetwork(problem.features.width, len(problem.batch.task.actions))
    rows = problem.batch.take(rng.integers(len(problem.batch), size=1000))
    budgets = rng.random(len(rows), np.float32)
    gains = np.column_stack([rows.reward / 100 + budgets**0.5, rows.cost[:, 0] + budgets])
    inputs = problem.features(rows.observation, rows.step)
    paper_recipe.regress(
        network, (inputs, budgets, rows.action, gains.astype(np.float32)), sized(200, 1)
    )
    return network


def mixtures() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    states = sized(100_000, 10)
    cost, budget = rng.random((states, 707)), rng.random(states)
    reward = np.sqrt(cost) + 0.1 * rng.standard_normal(cost.shape)
    ours = seconds(lambda: rl.greedy_mixture(cost, reward, budget), 5)
    points = np.stack([cost, reward], axis=2)
    theirs = seconds(lambda: sum(len(ConvexHull(state).vertices) for state in points))
    yield Row("`greedy_mixture`, 100,000 states × 707 points", ours, theirs, "≥ 100×")


def fitting() -> Iterator[Row]:
    problem, network = slot_filling(), paper_network()
    family, rng = policy_for("slot_filling", "bftq").family, np.random.default_rng(0)
    assert isinstance(family, BudgetFamily)
    rows = rng.integers(len(problem.batch), size=sized(TRANSITIONS_TIMED, 20))
    (valuation,) = Bftq().backups(family, problem)
    with threadpool_limits(1):
        ours = seconds(lambda: bellman_sample(problem, family.q_functions[0], valuation, rows), 5)
    batch, budgets = problem.batch.take(rows), rng.random(len(rows), np.float32)
    following = problem.features(batch.next_observation, batch.step + 1)
    targets = seconds(lambda: paper_recipe.next_values(network, following, budgets))
    yield Row("Bellman targets, 35,000 slot-filling transitions", ours, targets, "≥ 100×")

    with threadpool_limits(1):
        ours = seconds(lambda: sized(Bftq(), Bftq(updates=10)).fit_batch(replace(problem)))
    data = following, budgets, batch.action, np.zeros((len(rows), 2), np.float32)
    step = seconds(lambda: paper_recipe.regress(network, data, STEPS_TIMED), 2) / STEPS_TIMED
    iteration = (targets + paper_recipe.STEPS_PER_ITERATION * step) * len(problem.batch) / len(rows)
    work = "a whole `bftq` fit on slot filling; the baseline is extrapolated from timed steps"
    yield Row(work, ours, paper_recipe.ITERATIONS * iteration, "≥ 200×")


def acting() -> Iterator[Row]:
    problem, network, rng = slot_filling(), paper_network(), np.random.default_rng(0)
    seen = problem.batch.take(np.arange(sized(2000, 20)))
    inputs = problem.features(seen.observation, seen.step)
    theirs = seconds(lambda: [paper_recipe.act(network, x, 0.3, rng) for x in inputs], 3)
    horizon = SlotFilling().task.horizon or 1

    def act_on_all(policy: Policy) -> float:
        actors = [policy.start(0.3, seed) for seed in range(len(seen) // horizon)]
        calls = list(zip(np.repeat(np.array(actors), horizon), seen.observation, strict=True))
        return seconds(lambda: [actor.act(observation) for actor, observation in calls])

    for learner in few(LEARNERS):
        ours = min(act_on_all(policy_for("slot_filling", learner)) for _ in range(3))
        yield Row(f"one `actor.act`, `{learner}`", ours / len(seen), theirs / len(seen), "≥ 20×")


def evaluating() -> Iterator[Row]:
    episodes = sized(10_000, 5)

    def one_at_a_time(policy: Policy) -> None:
        env = CorridorsEnv()
        for seed in range(episodes):
            actor, (observation, _), over = policy.start(0.5, seed), env.reset(seed=seed), False
            while not over:
                observation, _, terminated, truncated, _ = env.step(actor.act(observation))
                over = terminated or truncated

    for learner in few(LEARNERS):
        policy = policy_for("corridors", learner)
        totals = partial(episode_totals, (1, 1), policy.family.task, None, None)
        with Runner(Corridors()) as runner, threadpool_limits(1):
            ours = seconds(
                partial(runner.play, partial(on_dial, policy, (0.5,)), episodes, 0, totals), 5
            )
        theirs = seconds(partial(one_at_a_time, policy))
        yield Row(f"evaluating 10,000 corridors episodes, `{learner}`", ours, theirs, "≥ 50×")


PARTS = {
    part.__name__: part
    for part in (
        *(mixtures, fitting, acting, evaluating),
        *(pipeline_speed.workers, pipeline_speed.snakemake, pipeline_speed.dry_run),
        *(pipeline_speed.loading, growth.growth),
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS)[: sized(None, 4)])
    print("| work | ours | baseline | ratio | reach |\n| --- | --- | --- | --- | --- |")
    for name in parser.parse_args().only:
        for row in PARTS[name]():
            print(row, flush=True)


if __name__ == "__main__":
    main()
