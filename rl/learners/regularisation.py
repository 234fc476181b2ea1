"""Choosing the weight decay on held-out episodes.

Noisy signals must not be fitted closely: the greedy step seeks out whatever is misjudged in its
favour, and iteration adds those errors up. One regression's held-out error does not show that
harm, so the strongest decay wins unless that error is clearly worse.
"""

import numpy as np

from rl.kinds import Array
from rl.learners.base import Problem
from rl.learners.fitted import (
    MIN_UPDATES_PER_ITERATION,
    Fitted,
    NextValues,
    bellman_sample,
    draw_rows,
)
from rl.learners.regression import Regression
from rl.nets.q_function import QFunction
from rl.nets.schedule import decay
from rl.ops.seeds import stream
from rl.progress import Progress

WEIGHT_DECAYS = (0.01, 0.04, 0.15, 0.35)
# A trial has this many times fewer steps than a fit, each this many times longer.
BREVITY, STRIDE = 8, 4
# A stronger decay is refused if it adds this many standard errors, or this share of the error.
STANDARD_ERRORS, SHARE = 5.0, 0.03


def choose_weight_decay(
    settings: Fitted, problem: Problem, q: QFunction, next_values: NextValues
) -> float:
    """`q` sets the targets, and must not have seen the held-out episodes."""
    held_out = problem.batch.held_out()
    if not held_out.any():
        return WEIGHT_DECAYS[len(WEIGHT_DECAYS) // 2]
    updates = max(MIN_UPDATES_PER_ITERATION, settings.updates // BREVITY)
    rng = stream(problem.seed, "weight decay")
    seen_rows, unseen_rows = (
        draw_rows(problem, np.flatnonzero(rows), updates * settings.batch_size, q.heads, rng)
        for rows in (~held_out, held_out)
    )
    seen, unseen = (bellman_sample(problem, q, next_values, r) for r in (seen_rows, unseen_rows))
    _, episode = np.unique(problem.batch.episode[unseen_rows], return_inverse=True)
    progress = Progress("trying weight decays", len(WEIGHT_DECAYS))

    def episode_errors(weight_decay: float) -> Array:
        def trial() -> dict[str, Array]:
            same_draws = stream(problem.seed, "weight decay trial")
            model = Regression(
                problem, q.heads, settings.training(weight_decay, problem.device), same_draws
            )
            model.recentre(seen, share=1.0)
            model.fit(seen, STRIDE * settings.learning_rate * decay(updates), same_draws)
            return {"errors": np.bincount(episode, model.errors(unseen))}

        found = problem.checkpoints.once(f"weight decay {weight_decay}", trial)
        progress.advance()
        return found["errors"]

    errors = np.array([episode_errors(weight_decay) for weight_decay in WEIGHT_DECAYS])
    return WEIGHT_DECAYS[_strongest_of_the_best(errors)]


def _strongest_of_the_best(errors: Array) -> int:
    """From [decays, episodes] errors. Comparing episode by episode cancels most of the noise."""
    excess = errors - errors[errors.mean(axis=1).argmin()]
    noise = excess.std(axis=1) / excess.shape[1] ** 0.5
    tolerated = np.minimum(STANDARD_ERRORS * noise, SHARE * errors.mean(axis=1).min())
    return int(np.flatnonzero(excess.mean(axis=1) <= tolerated)[-1])
