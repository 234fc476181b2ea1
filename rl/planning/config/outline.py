"""What `auto` is told of a run, from its simulator and from the keys that the user changed."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from rl.data.transitions import Transitions
from rl.envs.base import Simulator
from rl.learners.auto import Outline
from rl.learners.declarations import needs_of, needs_where
from rl.learners.mbppo.learner import Mbppo
from rl.learners.mppo.learner import Mppo
from rl.planning.config.validation import keys_of
from rl.rollouts.players import at_random
from rl.rollouts.runner import Runner

# Only learners of a batch read these, apart from the keys under `learner.` that `mppo` has.
SECTIONS_OF_A_BATCH = ("learner", "collect", "variants", "transfer", "autoencoder", "features")


def outline_of(simulator: Simulator, config: Mapping[str, Any], changed: Sequence[str]) -> Outline:
    """The `config` has not been checked yet, so any value of the wrong type counts as unset."""

    def value(section: str, key: str) -> Any:
        given = config.get(section)
        return given.get(key) if isinstance(given, Mapping) else None

    has_episodes = bool(value("collect", "logs") or value("collect", "policy"))
    has_limit = value("risk", "limit") is not None
    needs = needs_where(LOGS=has_episodes, SIMULATOR=not has_episodes, LIMIT=has_limit)
    keys_of_mppo = {"learner", *keys_of(Mppo, "learner.")}
    keys_of_the_model = set(keys_of(Mbppo, "learner.")) - keys_of_mppo
    changed = [key for key in changed if key not in keys_of_the_model]
    other_sections = {key.partition(".")[0] for key in changed if key not in keys_of_mppo}
    max_steps = config.get("max_steps")
    # Under max_minutes, `auto` chooses again once the clock has set max_steps.
    play = None if config.get("max_minutes") else partial(_random_episodes, Runner.on(simulator))
    return Outline(
        simulator.task,
        needs_of(simulator.task) | needs,
        may_interact=not has_episodes,
        max_steps=max_steps if isinstance(max_steps, int | float) else None,
        has_incumbent=bool(value("rule", "function")),
        has_batch_settings=not other_sections.isdisjoint(SECTIONS_OF_A_BATCH),
        has_learner_settings=any(key.startswith("learner.") for key in changed),
        trains_further=bool(value("learner", "start_from")),
        play_at_random=play,
    )


def _random_episodes(runner: Runner, count: int) -> list[Transitions]:
    strategy = at_random(runner.task.actions)
    return [runner.play_batch(strategy, 1, seed) for seed in range(count)]
