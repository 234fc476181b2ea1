"""Whether a user's simulator calls for a learner that interacts, in place of `auto`'s pool.

The pool explores and then learns from a batch, which needs few steps, and finds rare rewards. Its
fitted values blur over long episodes, where `mppo` does better. Where either might be best, the
one that is passed over gets a short trial, in steps/challenge.py.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rl.data.transitions import Transitions
from rl.envs.base import Simulator
from rl.learners.auto import STAND_INS
from rl.learners.declarations import Takes, needs_of, needs_where
from rl.learners.fitted.mftq import Mftq
from rl.learners.mppo.learner import Mppo
from rl.planning.config.validation import keys_of
from rl.rollouts.players import at_random
from rl.rollouts.runner import Runner

# These were set by hand on the tasks of benchmarks/long_episodes.py and on Gymnasium's own.
SHORT_EPISODE, LONG_EPISODE, TRIAL_EPISODES, LEAST_MAX_STEPS = 32, 64, 6, 1_000_000
SELDOM_REPEAT = 0.8  # the share of the trial's observations that are distinct


def choice_for(
    simulator: Simulator, config: Mapping[str, Any], keys: Sequence[str]
) -> tuple[str | None, str | None]:
    """The learner that stands in for the pool, if any does, and any challenger.

    `keys` are those that the user changed. One that only the pool takes keeps the pool.
    """
    collect, risk, rule = (config.get(name) or {} for name in ("collect", "risk", "rule"))
    logs = collect.get("logs") or collect.get("policy")
    limit = isinstance(risk, Mapping) and risk.get("limit") is not None
    needs = needs_of(simulator.task) | needs_where(LOGS=logs, SIMULATOR=not logs, LIMIT=limit)
    own = {*keys_of(Mppo, "learner."), "learner"}
    of_the_pool = ("learner", "collect", "variants", "transfer", "autoencoder", "features")
    is_kept = any(key.partition(".")[0] in of_the_pool and key not in own for key in keys)
    cap = config.get("max_steps")
    is_kept |= isinstance(cap, int | float) and cap < LEAST_MAX_STEPS
    name = next((each.name for each in STAND_INS if not each.lacks(needs)), None)
    may_change = not (is_kept or Mppo.lacks(needs))
    if Takes.DISCRETE not in needs:
        imitates = isinstance(rule, Mapping) and rule.get("function") and may_change
        return Mppo.name if imitates else name, None
    if not (may_change and (trials := _varied_trials(simulator))):
        return None, None
    is_long = sum(map(len, trials)) >= LONG_EPISODE * TRIAL_EPISODES
    may_challenge = cap is None and not any(key.startswith("learner.") for key in keys)
    if is_long and len({each.reward.sum() for each in trials}) > TRIAL_EPISODES / 2:
        return Mppo.name, Mftq.name if may_challenge else None
    return None, Mppo.name if may_challenge else None


def _varied_trials(simulator: Simulator) -> list[Transitions]:
    """Random episodes, unless they are short, or often repeat a state."""
    task = simulator.task
    if not task.layout.measured or (task.horizon or SHORT_EPISODE) < SHORT_EPISODE:
        return []
    player = at_random(task.actions)
    trials = [Runner.on(simulator).play_batch(player, 1, seed) for seed in range(TRIAL_EPISODES)]
    if sum(map(len, trials)) < SHORT_EPISODE * TRIAL_EPISODES:
        return []
    rows = np.vstack([each.observation for each in trials])
    return trials if len(np.unique(rows, axis=0)) >= SELDOM_REPEAT * len(rows) else []
