"""`max_minutes`: choosing the ordinary settings under which a run ends in time.

    after a brief trial:        max_steps, the steps of the checks, and the copies to build
    after the checks:           the steps of training, and the networks' updates
    during each fit:            where its loops end (learners/pacing.py)
    just before calibration:    its steps, and those of evaluation after it

The clock never stops a stage of evidence, since its bound would then be biased towards quick
episodes. The constants were set by hand on benchmarks/time_limits.py and the real simulators.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from math import ceil, inf, sqrt
from time import monotonic
from typing import Any

import numpy as np

from rl.data.findings import Fault
from rl.data.task import Task
from rl.errors import InputError
from rl.learners.pacing import ClockPacer
from rl.planning import updates
from rl.planning.config.runs import Run
from rl.planning.sizes import (
    BUILDS_TO_EXAMINE,
    STEP_SECONDS,
    USUAL_SECONDS,
    estimate_of,
    planned_steps,
    training_steps,
)
from rl.planning.trial import Sample
from rl.rollouts import allowances
from rl.rollouts.allowances import CALIBRATION_SHARE, LEAST_EPISODES, Stage, least_steps
from rl.rollouts.metering import Timed, later_half, metered

Values = dict[str, Any]  # by dotted key

# The clock can shorten a fit and cannot lengthen it, so fits are planned for a faster pace.
OPTIMISM = 1.5
# Evidence plays other policies than training did, in smaller rounds, so it is sized for a slower.
SLOWER: dict[Stage, float] = {"calibration": 1.05, "evaluation": 1.6}
# Of calibration's time.
LEAST_STEPS_SHARE = 0.5
LEAST_RESETS_SHARE = 0.4

# Shares of the limit.
SPARE_SHARE = 0.02
CHECKS_SHARE = 0.04  # for the examination's steps, which no workers share
VIDEOS_SHARE = 0.02
BUILDS_SHARE = 0.01  # copies that take less to build are left alone
SAVING_SHARE = 0.05  # the most that is kept for a report that a Python caller may never ask for
SAVING_AUTOENCODER_SHARE = 0.2  # likewise, where saving also fits an autoencoder

# On a slow simulator, updates take this share of the CPU time that its steps do.
SLOW_STEP_SECONDS = 5e-4
UPDATES_SHARE = 0.1
MOST_FITTING_SHARE = 0.6  # of the time for training
MOST_EPISODES_FACTOR = 4  # on `collect.episodes`, where a slow simulator has time for more

BUSY_SHARE = 0.75  # of the time, for the opening estimate; workers wait while a learner updates
LEAST_ROUNDS = 10  # that a run plays one after another, however many workers it has
LEAST_CHECK_STEPS = 100
RESETS_TO_EXAMINE = 30
PLAYER_SECONDS = 2e-4  # a policy's choice, for however many copies are side by side
STARTING_SECONDS = 4.0  # for importing a learner's libraries and starting the workers
STATISTICS_SECONDS = 0.5  # in each stage of evidence
REPORT_SECONDS = 8.0


class Schedule:
    """The settings that have been `chosen` so far, for a run that `began` at that moment.

    `writes_report` is false for a Python caller, who saves the results later if at all. Too short a
    limit is refused.
    """

    def __init__(
        self, run: Run, sample: Sample, workers: int, began: float, writes_report: bool
    ) -> None:
        assert run.settings.max_minutes
        self.chosen: Values = {}
        self._minutes = run.settings.max_minutes
        self._seconds = 60 * self._minutes
        self._began = began
        self._typed = run.typed
        self._sample = sample
        self._horizon = int(sample.horizon)
        self._workers = 1 if run.env.batched else workers
        has_autoencoder = writes_report and run.has_autoencoder
        self._autoencoder_seconds = USUAL_SECONDS["fit_autoencoder"] if has_autoencoder else 0
        self._writes_report = writes_report
        self._saving_seconds = SAVING_SHARE * self._seconds
        if run.has_autoencoder:
            fitting = min(
                USUAL_SECONDS["fit_autoencoder"], SAVING_AUTOENCODER_SHARE * self._seconds
            )
            self._saving_seconds = max(self._saving_seconds, fitting)
        self._video_seconds = 0.0
        self._tuning_ends = began
        self._playing_ends = began
        self._latest_rounds: list[Timed] = []
        self._check_is_enough()

    def choose_cap(self, run: Run) -> None:
        """Choose what the examination and `auto` need to know."""
        seconds = self._seconds_left() - self._examining_seconds(self._seconds)
        affordable = OPTIMISM * seconds * self._workers / self._step_seconds
        max_steps = max(_rounded(affordable), LEAST_EPISODES * self._horizon)
        max_steps = min(max_steps, run.settings.max_steps or max_steps)
        self.chosen["max_steps"] = max_steps

        checks = max(LEAST_CHECK_STEPS, _rounded(CHECKS_SHARE * self._seconds / self._step_seconds))
        if checks < allowances.steps_to_examine(max_steps):
            self.chosen["allowance.checks"] = checks
        build = self._sample.timings.build
        copies = getattr(run.env, "copies", 1)
        if copies * build > BUILDS_SHARE * self._seconds:
            # Building costs copies × build, and choosing actions costs steps × player / copies.
            best = sqrt(max_steps / OPTIMISM / self._workers * PLAYER_SECONDS / build)
            self._lower("env.copies", copies, max(1, round(best)))

        episodes = run.settings.render.episodes
        videos = min(3 * episodes, allowances.episodes_to_record(max_steps, self._horizon))
        seconds = videos and build + videos * self._horizon * self._step_seconds
        is_dear = seconds > VIDEOS_SHARE * self._seconds
        if not (is_dear and self._lower("render.episodes", episodes, 0)):
            self._video_seconds = seconds

    def choose_training(self, run: Run, sample: Sample) -> None:
        """Choose the size of training, for a run with its cap and an examined sample."""
        self._sample = sample
        if sample.findings.has(Fault.REMEMBERS):
            self._workers = 1
        now = monotonic()
        seconds = self._training_seconds(run)
        tuning = run.tuning()
        tuning_share = tuning.goal.share if tuning else 0

        pace = self._step_seconds / self._workers
        if run.collects:
            lighter = updates.for_a_batch(run, self._task, self._seconds_to_learn(run, seconds))
            fitting = min(lighter.fitting + self._autoencoder_seconds, MOST_FITTING_SHARE * seconds)
            playing = max(seconds - fitting - lighter.exploring, (seconds - fitting) / 2)
            self._choose_episodes(run, (1 - tuning_share) * playing)
        else:
            each_step = UPDATES_SHARE * self._step_seconds if self._is_slow else inf
            lighter = updates.for_each_step(run, self._task, each_step)
            self.chosen |= updates.for_imagination(run, self._task, MOST_FITTING_SHARE * seconds)
            fitting = 0.0
            playing = seconds
            pace = pace if run.learner.plays_in_workers else self._step_seconds
            pace += lighter.fitting / 2  # it is rough, and too slow a pace wastes time for good
        self.chosen |= lighter.chosen
        self._tuning_ends = now + tuning_share * playing
        self._playing_ends = now + seconds - fitting

        usual = allowances.steps_for("training", run.settings.max_steps, self._task)
        steps = min(int(usual), _rounded(OPTIMISM * playing / pace))
        self.chosen["allowance.training"] = max(steps, least_steps("training", self._horizon))

    def outlook(self, run: Run) -> str:
        """What the sized run is likely to take."""
        estimate = estimate_of(run, self._sample)
        seconds = BUSY_SHARE * (self._seconds_left() - STARTING_SECONDS)
        affordable = seconds * self._workers / self._step_seconds
        steps = min(estimate.steps, max(affordable, LEAST_EPISODES * self._horizon))
        return (
            f"This may take about {_rounded(steps):,} simulator steps, going by a brief trial. "
            f"It is sized to end within max_minutes={self._minutes:g}."
        )

    @contextmanager
    def pacing(self, part: Run) -> Iterator[ClockPacer]:
        """For the stage in which a part of the run plays for its training."""
        is_tuning = bool(part.part) and part.learner.is_incumbent
        deadline = self._tuning_ends if is_tuning else self._playing_ends
        if later_members := part.members - part.member - 1:
            deadline -= (deadline - monotonic()) * later_members / (later_members + 1)
        planned = 0 if part.collects else training_steps(part, self._sample, self._horizon)
        pacer = ClockPacer(planned, deadline)
        with metered() as rounds:
            yield pacer
        self._latest_rounds += later_half(rounds)
        if pacer.cuts:
            self.chosen[f"allowance.cuts.{part.fit_name}"] = [list(cut) for cut in pacer.cuts]

    @contextmanager
    def calibrating(self) -> Iterator[tuple[int, int | None]]:
        """Calibration's steps and episodes. Afterwards it chooses evaluation's steps."""
        left = self._seconds_left() - 2 * self._sample.timings.build  # its audit builds anew
        affordable = self._affordable("calibration", CALIBRATION_SHARE * left)
        rest = allowances.steps_of_stages(self.chosen["max_steps"])
        rest -= self.chosen["allowance.training"]
        # Its settings may play longer or shorter episodes than training did, so where resets are
        # slow the steps and the episodes each get a part of the time.
        resetting = self._seconds_of(0) / self._seconds_of(affordable.steps / affordable.episodes)
        steps = affordable.steps * max(1, LEAST_STEPS_SHARE / (1 - resetting))
        steps = int(min(steps, CALIBRATION_SHARE * rest))
        steps = max(steps, least_steps("calibration", self._horizon))
        self.chosen["allowance.calibration"] = steps
        episodes = affordable.episodes * max(1, LEAST_RESETS_SHARE / max(resetting, 1e-9))
        if episodes < steps:
            self.chosen["allowance.calibration_episodes"] = max(LEAST_EPISODES, _rounded(episodes))

        with metered() as rounds:
            yield steps, self.chosen.get("allowance.calibration_episodes")
        self._latest_rounds = later_half(rounds) or self._latest_rounds
        affordable = self._affordable("evaluation", self._seconds_left())
        self.chosen["allowance.evaluation"] = max(1, int(min(affordable.steps, rest - steps)))

    def _affordable(self, stage: Stage, seconds: float) -> Timed:
        """What a stage can play in so many seconds, if its episodes are like the latest ones."""
        by_trial = Timed(1, self._horizon, self._seconds_of(self._horizon) / self._workers)
        latest = np.sum(self._latest_rounds or [by_trial], axis=0)
        factor = (seconds - STATISTICS_SECONDS) / (SLOWER[stage] * max(latest[-1], 1e-9))
        episodes, steps = np.maximum(1, factor * latest[:-1]).astype(int).tolist()
        return Timed(episodes, steps, seconds)

    def _training_seconds(self, run: Run) -> float:
        """Its usual share of the time that is left, with any that evidence has no use for."""
        left = max(0, self._seconds_left())
        pace = self._step_seconds / self._workers
        usual = left * allowances.shares_for(left / pace / self._horizon)["training"]
        steps = planned_steps(run, replace(self._sample, steps=self._horizon))
        return max(usual, left - OPTIMISM * pace * (steps["calibration"] + steps["evaluation"]))

    def _seconds_to_learn(self, run: Run, training_seconds: float) -> float:
        """What the networks of a batch may take, while any workers wait."""
        most = MOST_FITTING_SHARE * training_seconds
        if self._is_slow:
            return min(most, UPDATES_SHARE * self._workers * training_seconds)
        playing = run.settings.collect.episodes * self._episode_seconds / self._workers
        return max(most, training_seconds - playing)

    def _choose_episodes(self, run: Run, seconds: float) -> None:
        """Random episodes may be short, and their resets would then outlast the planned steps."""
        usual = run.settings.collect.episodes
        most = MOST_EPISODES_FACTOR * usual if self._is_slow else usual
        affordable = _rounded(OPTIMISM * seconds * self._workers / self._episode_seconds)
        episodes = int(np.clip(affordable, LEAST_EPISODES, most))
        if episodes != usual and "collect.episodes" not in self._typed:
            self.chosen["collect.episodes"] = episodes

    def _lower(self, key: str, usual: float, value: float) -> bool:
        """Choose a value if it is the lower, and the user has not set the key."""
        is_lowered = value < usual and key not in self._typed
        if is_lowered:
            self.chosen[key] = value
        return is_lowered

    def _check_is_enough(self) -> None:
        rounds = max(LEAST_ROUNDS, LEAST_EPISODES / self._workers)
        needed = monotonic() - self._began + STARTING_SECONDS + self._examining_seconds(0)
        needed += rounds * self._horizon * self._step_seconds
        needed += REPORT_SECONDS * self._writes_report + self._autoencoder_seconds
        if needed > self._seconds:
            least = ceil(1.2 * needed / 6) / 10  # the next trial may be slower
            raise InputError(
                f"max_minutes={self._minutes:g} is too short for any run, since one episode takes "
                f"up to {self._horizon * self._step_seconds:.2g} s and a build "
                f"{self._sample.timings.build:.2g} s. Raise it to {least:g} or more, or use more "
                "workers or a lower env.horizon."
            )

    def _examining_seconds(self, limit: float) -> float:
        fixed = self._sample.timings.seconds(0, RESETS_TO_EXAMINE, BUILDS_TO_EXAMINE)
        return fixed + CHECKS_SHARE * limit

    def _seconds_left(self) -> float:
        """For playing and learning."""
        report = REPORT_SECONDS + self._video_seconds
        if not self._writes_report:
            report = min(report, self._saving_seconds)
        return self._began + (1 - SPARE_SHARE) * self._seconds - report - monotonic()

    @property
    def _task(self) -> Task:
        assert self._sample.task
        return self._sample.task

    @property
    def _episode_seconds(self) -> float:
        """Of random play, on one core."""
        return self._seconds_of(self._sample.steps)

    @property
    def _step_seconds(self) -> float:
        """In an episode of full length, on one core, with its part of the reset."""
        return self._seconds_of(self._horizon) / self._horizon

    def _seconds_of(self, steps: float) -> float:
        builds = int(self._sample.findings.has(Fault.VARIES))
        return self._sample.timings.seconds(steps, 1, builds) + steps * STEP_SECONDS

    @property
    def _is_slow(self) -> bool:
        return self._step_seconds >= SLOW_STEP_SECONDS


def _rounded(number: float) -> int:
    """To two digits, since the settings are printed."""
    return int(float(f"{number:.2g}"))
