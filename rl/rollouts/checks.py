"""Checks for faults in a simulator that show only when it is played."""

import numpy as np
import psutil

from rl.data.costs import shown_names
from rl.data.findings import Fault
from rl.data.task import Task
from rl.data.transitions import Transitions
from rl.envs.base import Simulator
from rl.errors import InputError

COPIES_IN_MEMORY = 4
IGNORES_SEED = (
    "The environment ignores its seed, so runs won't repeat. "
    "Call super().reset(seed=seed), and draw from self.np_random."
)


def seed_warnings(simulator: Simulator) -> tuple[str, ...]:
    """A warning if the examination found that a seed does not decide an episode."""
    findings = simulator.examine()
    is_luck = findings.has(Fault.UNREPEATABLE) and not findings.has(Fault.REMEMBERS)
    return (IGNORES_SEED,) if is_luck else ()


def check_horizon(batch: Transitions) -> None:
    """Refuse a horizon that the environment's own, shorter time limit would overrule."""
    cut_at = np.unique(batch.step[batch.last & ~batch.ended]) + 1
    if cut_at.tolist() == [batch.longest] and batch.longest < (batch.task.horizon or 0):
        raise InputError(
            f"The horizon is {batch.task.horizon}, but the environment cuts its own episodes "
            f"after {batch.longest} steps. Raise its limit through env.kwargs, or set "
            f"env.horizon={batch.longest}."
        )


def check_max_cost(task: Task, episode_costs: np.ndarray) -> None:
    """Refuse [episodes, costs] totals that pass the greatest cost that the user stated."""
    worst = episode_costs.max(axis=0)
    for name, cost, most in zip(task.cost_names, worst, task.maxima, strict=True):
        if cost > most + 1e-6 * abs(most):
            which = f" in {name}" if shown_names(task.costs) else ""
            raise InputError(
                f"An episode cost {cost:.6g}{which}, above "
                f"env.max_cost={most:g}. The certificate rests on that limit: raise it, or leave "
                "it unset."
            )


def check_size(sample: Transitions, episodes: int) -> None:
    """Refuse a collection that, going by a sample of it, would not fit in memory."""
    needed = sample.nbytes * episodes / sample.episodes
    limit = psutil.virtual_memory().total / COPIES_IN_MEMORY
    if needed > limit:
        raise InputError(
            f"{episodes:,} episodes would take about {needed / 1e9:.1f} GB, and this machine can "
            f"work with {limit / 1e9:.1f} GB. Lower collect.episodes or env.horizon."
        )


def precision_warnings(batch: Transitions) -> list[str]:
    """For observations that vary by so little, for their size, that float32 blurs them."""
    rows = batch.observation
    size = np.abs(rows).max(axis=0).astype(np.float32)
    spread = np.ptp(rows, axis=0)
    if not (blurred := (size > 2**24) & (spread < 1000 * np.spacing(size))).any():
        return []
    return [
        f"An observation is as large as {size[blurred].max():.3g}, where values less than "
        f"{np.spacing(size[blurred].max()):.3g} apart become one. Subtract its starting value."
    ]


def check_same_task(task: Task, learned: Task, folder: str | None) -> None:
    """Refuse what was learned, and saved in `folder`, on a task that differs from this one."""
    if part := task.difference(learned):
        raise InputError(
            f"{folder} learned a task that differs from this one in its {part}. "
            "Give the env settings that it was trained with."
        )
