"""Whether onnxruntime and the Python policy, given the same draws, pick the same actions."""

import argparse
from contextlib import closing

import numpy as np
import onnxruntime

import rl
from benchmarks.running import run
from benchmarks.size import FITTED, few
from rl.deploy.onnx.graph import to_onnx
from rl.deploy.policy import Policy
from rl.envs.dynamics import Dynamics
from rl.envs.tasks.corridors import Corridors
from rl.envs.tasks.slot_filling import SlotFilling
from rl.planning.locations import RESULTS
from rl.types import Array


def disagreements(env: Dynamics, policy: Policy, budgets: Array, seed: int = 0) -> tuple[int, int]:
    """How many actions differ, and of how many. Each side carries its own state along."""
    graph, n = onnxruntime.InferenceSession(to_onnx(policy)), len(budgets)
    actor, draws = policy.start(budgets, seed), np.random.default_rng(seed)
    dial, knob, running, differing, steps = draws.random(n), np.zeros(n), np.arange(n), 0, 0
    memory = {
        i.name: np.zeros((n, i.shape[1]), "f4") for i in graph.get_inputs() if i.name == "memory"
    }
    with closing(env.open()) as simulator:
        seen, _ = simulator.reset(n, np.random.default_rng(seed + 1))
        for step in range(env.task.horizon or 0):
            feed = {"budget": budgets, "step": np.full(n, step), "knob": knob}
            feed["draws"] = np.column_stack([dial, draws.random(n)])
            feed["observation"] = seen.astype(env.space.dtype).reshape(n, *(env.space.shape or ()))
            outputs = ["action", "next_knob", *(f"next_{name}" for name in memory)]
            theirs, knob, *recalled = graph.run(outputs, feed | memory)
            memory = dict(zip(memory, recalled, strict=True))
            ours = actor.act(feed["observation"])[running]
            differing, steps = differing + np.sum(ours != theirs[running]), steps + len(ours)
            after = simulator.step(ours)
            seen[running], running = after.observation, running[~after.over]
            if not len(running):
                break
    return int(differing), steps


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    for name, env in few([("corridors", Corridors()), ("slot_filling", SlotFilling())]):
        rows = run(
            f"onnx {name}", [f"env={name}", "learner=bftq,mftq"], FITTED | {"learner": "mftq"}
        )
        for place in rows.policy.unique():
            policy = rl.load_policy(RESULTS / f"onnx {name}" / place)
            differing, steps = disagreements(env, policy, np.linspace(0, rows.budget.max(), 1000))
            print(f"{name}, {place}: {differing} of {steps:,} actions differ", flush=True)


if __name__ == "__main__":
    main()
