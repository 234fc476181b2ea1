"""From a user's rule to a family: as it is, or with its parameters tuned for the frontier."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import compress
from math import prod
from typing import Any

import numpy as np

from rl.data.context import Context
from rl.data.copies import copied
from rl.data.costs import Costs
from rl.data.risk import Risk
from rl.data.rows import observations_from
from rl.data.summaries import Collected
from rl.data.task import Task
from rl.data.transitions import Transitions, thinned
from rl.envs.base import Environment
from rl.errors import InputError
from rl.evidence.choices import chosen_in_logged_states
from rl.evidence.logs import LogEvidence
from rl.evidence.simulator.allowances import steps_for
from rl.evidence.simulator.episodes import mean_totals
from rl.families.base import Situation
from rl.families.rules.calling import may_remember
from rl.families.rules.family import RuleFamily
from rl.learners.rule.search import Candidates, leading, search
from rl.learners.rule.settings import RuleSettings
from rl.learners.rule.space import Space
from rl.ops.seeds import derive, stream
from rl.progress import Progress
from rl.rollouts import checks
from rl.rollouts.players import FamilyPlayer, at_setting
from rl.rollouts.runner import Runner
from rl.types import Array

# The candidates in each round. An estimate from logs costs more for each than a few episodes do.
IN_A_SIMULATOR, FROM_LOGS = (128, 64, 48, 32, 24, 24), (48, 24, 20)
LEAST_EPISODES, UNTUNED_EPISODES, KEPT_BESIDE_A_LEARNER = 2, 30, 12
SHOWN_STEPS = 2000  # played at the end, for the report and the examples
EXAMPLES, EXAMPLE_NUMBERS = 200, 50_000  # the observations by which a policy knows its rule
MEMORY_TRIAL_STEPS = 2000


def as_given(settings: RuleSettings, task: Task, logs: Transitions | None = None) -> RuleFamily:
    """The family whose only setting is the rule as the user has it."""
    if (own := Space.of(settings).own) is None:
        raise InputError(
            "Measuring a rule tunes nothing, so each parameter needs one value. Give it a default, "
            "or a single value in rule.grid. To tune the rule, fit with learner=rule."
        )
    return _family(settings, task, [own], logs)


def tune_on_logs(
    settings: RuleSettings, evidence: LogEvidence, budgets: Sequence[Costs]
) -> RuleFamily:
    """Only the training episodes choose."""
    logs, rng = evidence.splits.training, stream(evidence.context.seed, "tune")

    def measure(candidates: Candidates, _: int) -> Array:
        return evidence.pilot(_family(settings, evidence.task, candidates, logs)).mean

    candidates, means = search(Space.of(settings), measure, FROM_LOGS, budgets, rng)
    rows = logs.observation[: _examples_for(logs.task)]
    if logs.task.layout.names:  # mixed column by column, so that no person's row is stored
        widths = np.cumsum([part.columns for part in logs.task.layout.parts])[:-1]
        rows = np.hstack([rng.permutation(each) for each in np.split(rows, widths, axis=1)])
    family = replace(_family(settings, evidence.task, candidates, logs), means=means)
    return family.with_examples([observations_from(logs.task.layout, rows)])


def tune(
    settings: RuleSettings,
    env: Environment,
    context: Context,
    risk: Risk,
    budgets: Sequence[Costs],
    is_alone: bool,
) -> tuple[RuleFamily, Transitions, Collected]:
    """The family, some of its episodes, and what tuning took."""
    space, seed, played = Space.of(settings), derive(context.seed, "tune"), np.zeros(2)
    warnings: tuple[str, ...] = ()
    if is_alone:  # or else the learner's own stage looks
        with closing(env.open()) as simulator:
            warnings = checks.seed_warnings(simulator)
    with Runner(env, context.workers, context.max_steps) as runner:
        task = runner.task.under(risk)
        allowed = steps_for("training", context.max_steps, task)
        steps = settings.steps_to_tune(task, is_alone, allowed)
        # With no horizon known, a first episode shows about how long they are.
        first = first_episode(_family(settings, task, [space.usual]), runner, seed)
        length = task.horizon or len(first)
        shown = int(np.clip(SHOWN_STEPS / length, 2, max(2, min(EXAMPLES, steps / length / 10))))
        episodes = (steps / length - shown - 1) / len(IN_A_SIMULATOR)
        sizes = np.minimum(IN_A_SIMULATOR, max(2, episodes // LEAST_EPISODES)).astype(int).tolist()
        progress = Progress("rounds of tuning", len(sizes))

        def measure(candidates: Candidates, i: int) -> Array:
            each = max(1, int(episodes / len(candidates)))
            each = each if candidates[1:] else min(each, UNTUNED_EPISODES)
            family = _family(settings, task, candidates)
            work = partial(
                mean_totals, runner, family, family.knobs, each, derive(seed, i), context
            )
            totals = context.checkpoints.once(f"tuning {i}", lambda: {"means": work()})["means"]
            played[:] += each * len(candidates), each * totals[:, -1].sum()
            progress.advance()
            return totals[:, :-1]

        candidates, means = search(space, measure, sizes, budgets, stream(seed, "search"))
        if not is_alone:  # each takes some of the episodes that calibration has for the learner
            kept = np.union1d(leading(means, KEPT_BESIDE_A_LEARNER * task.cost_count, budgets), [0])
            candidates, means = [candidates[k] for k in kept], means[kept]
        family = replace(_family(settings, task, candidates), means=means)
        batch, seen = _watched(family, runner, shown, derive(seed, "shown"))
    family.check_shares_no_state(seen[0][:EXAMPLES])
    checks.check_horizon(batch)
    count, steps = (round(each) for each in np.add(played, (1 + shown, len(first) + len(batch))))
    collected = replace(
        Collected.of(batch, warnings), episodes=count, transitions=steps, steps=steps
    )
    if family.has_memory:
        examples = [each[: max(1, _examples_for(task) // min(2, len(seen)))] for each in seen[:2]]
    else:
        every = [one for each in seen for one in each]
        examples = [every[:: -(-len(every) // _examples_for(task))]]
    return family.with_examples(examples), batch, collected


def first_episode(family: RuleFamily, runner: Runner, seed: int) -> Transitions:
    """It shows most faults of a rule at once."""
    family.check_suits(runner.first_env())
    batch, (seen,) = _watched(family, runner, 1, seed)
    family.check_shares_no_state(seen[:EXAMPLES])
    return batch


def _family(
    settings: RuleSettings, task: Task, candidates: Candidates, logs: Transitions | None = None
) -> RuleFamily:
    rule, name = settings.load(), str(settings.function).rpartition(":")[2]
    has_own, remembers = candidates[0] == Space.of(settings).own, may_remember(rule)
    family = RuleFamily(
        task, name, tuple(candidates), has_own, remembers and not task.one_step, rule=rule
    )
    if logs and not task.feature_function:
        family.check_shares_no_state(observations_from(task.layout, logs.observation[:EXAMPLES]))
    if logs and family.has_memory and not _remembers(family, thinned(logs, MEMORY_TRIAL_STEPS)):
        return replace(family, has_memory=False)
    return family


def _remembers(family: RuleFamily, batch: Transitions) -> bool:
    """Whether it ever acts in these episodes otherwise than if each step were the first."""
    always = replace(batch, episode=np.arange(len(batch)), step=0 * batch.step)
    return any(
        (
            chosen_in_logged_states(strategy, batch) != chosen_in_logged_states(strategy, always)
        ).any()
        for strategy in (partial(at_setting, family, k) for k in family.knobs[:3].tolist())
    )


def _examples_for(task: Task) -> int:
    numbers = sum(prod(part.shape) for part in task.layout.parts)
    return int(np.clip(EXAMPLE_NUMBERS // numbers, 1, EXAMPLES))


class _Watched(FamilyPlayer):
    """A player that keeps each episode's first observations."""

    def __init__(
        self, family: RuleFamily, seen: list[list[Any]], episodes: int, rng: np.random.Generator
    ) -> None:
        super().__init__(family, rng, rng.choice(family.knobs, episodes))
        self._family, self._seen = family, [list[Any]() for _ in range(episodes)]
        seen += self._seen

    def _act(self, now: Situation) -> tuple[Array, Array]:
        if now.step < SHOWN_STEPS * _examples_for(self.family.task) // EXAMPLES:
            for own, observation in zip(self._seen, self._family.observations(now), strict=True):
                own.append(copied(observation))
        return super()._act(now)

    def keep(self, running: Array, cost: Array) -> None:
        super().keep(running, cost)
        self._seen = list(compress(self._seen, running))


def _watched(
    family: RuleFamily, runner: Runner, episodes: int, seed: int
) -> tuple[Transitions, list[list[Any]]]:
    """Episodes at random settings, and the observations that the rule saw in each."""
    seen: list[list[Any]] = []
    return runner.play_here(partial(_Watched, family, seen), episodes, seed), seen
