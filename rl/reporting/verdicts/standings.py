"""What a gain's interval shows, and the wording where it shows too little."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

import numpy as np

from rl.data.summaries import Evaluated, Gain, Interval
from rl.evidence.caveats import what_to_log
from rl.evidence.settling import growth_needed, more_needed
from rl.reporting.results import NamedRun
from rl.reporting.tables.phrases import Phrases, Standing, Verdict
from rl.reporting.tables.scenarios import what_scenarios_lack

# Shares of the reward's range, set by hand. Mixing only a few settings alone moves it a little.
CLEAR_LOSS = 0.05
CLEAR_GAIN = 0.02
USEFUL_GAIN = 0.05
USEFUL_DEVIATIONS = 0.1  # of one episode's reward, for where all the policies earn much the same


class Thresholds(NamedTuple):
    """The sizes of gain that matter, in units of the reward."""

    useful: float  # "no different" must exclude a gain of this size
    gain: float = 0.0  # a smaller gain is too slight to count
    loss: float = 0.0


class Judgement(NamedTuple):
    standing: Standing
    growth: float = inf  # the factor by which the data must grow, if it cannot tell


def judge(gain: Interval | None, thresholds: Thresholds) -> Judgement:
    """A difference counts if it is both beyond luck and more than slight.

    "No different" is a finding too, which needs an interval that excludes a useful gain.
    """
    if not gain or gain.low is None or gain.high is None:
        return Judgement("unknown")
    is_sizeable = gain.mean > thresholds.gain
    if gain.low > 0 and is_sizeable:
        return Judgement("better")
    if gain.high < -thresholds.loss:
        return Judgement("worse")
    if gain.high <= thresholds.useful:
        return Judgement("no different")
    to_exclude = growth_needed(
        thresholds.useful - gain.mean, gain.high - gain.mean, gain.sampling_margin
    )
    to_show = growth_needed(gain.mean, gain.mean - gain.low, gain.sampling_margin)
    return Judgement("cannot tell", min(to_exclude, to_show if is_sizeable else inf))


def judge_gain(each: Gain, evaluated: Evaluated) -> Judgement:
    """At equal cost, a policy that cannot keep its cost as low is not shown to be better."""
    found = judge(each.gain, thresholds_of(evaluated))
    is_unequal = each.kind == "equal cost" and costs_more(each)
    if is_unequal and found.standing in ("better", "cannot tell"):
        return Judgement("cannot tell")
    return found


def costs_more(each: Gain) -> bool:
    allowed = np.add(each.cost, 1e-3 * np.abs(each.cost))
    return bool(np.greater(each.policy_cost, allowed).any())


def thresholds_of(evaluated: Evaluated) -> Thresholds:
    rewards = [corner.measured.reward for corner in evaluated.corners]
    rewards += [reward for each in evaluated.gains for reward in (each.reward, each.policy_reward)]
    span = float(np.ptp(rewards))
    useful = max(USEFUL_GAIN * span, USEFUL_DEVIATIONS * reward_deviation(evaluated))
    useful = useful or USEFUL_DEVIATIONS * evaluated.widest_deviation  # where no reward varied
    return Thresholds(useful, CLEAR_GAIN * span, CLEAR_LOSS * span)


def reward_deviation(evaluated: Evaluated) -> float:
    """The standard deviation of one episode's reward, in the logs or typically on the dial."""
    if logged := evaluated.logged:
        return float(logged.reward_error * logged.episodes**0.5)
    dial = [corner.measured for corner in evaluated.corners]
    return float(np.median([each.reward_error * each.episodes**0.5 for each in dial] or [0]))


def cannot_tell(
    question: str, reasons: Sequence[str], growth: float, phrases: Phrases[NamedRun]
) -> Verdict:
    """The verdict "Cannot tell whether `question`.", which ends with what would settle it."""
    run = phrases.run
    logged = run.evaluated.logged
    count = logged.episodes if logged else int(phrases.rows.episodes.min())
    count = run.evaluated.paired_episodes or count
    headline = f"Cannot tell whether {question}."
    sentences = list(reasons)
    if lacking := what_scenarios_lack(phrases):
        return Verdict(headline, "cannot tell", (*sentences, lacking))
    if (gap := run.evaluated.gap) and gap.is_played:  # more logs of the same kind would not do
        return Verdict(headline, "cannot tell", (*sentences, what_to_log(gap)))
    if (needed := more_needed(count, growth)) is None:
        return Verdict(headline, "cannot tell", tuple(sentences))
    units = f"logged {run.unit}s" if logged else "evaluation episodes"
    sentences.append(
        f"About {needed:,} more {units}, beyond these {count:,}, would probably settle it."
    )
    if not logged:
        limits = ", and max_steps or max_minutes" if run.settings.get("max_steps") else ""
        sentences.append(f"Raise evaluate.episodes{limits}.")
    figures = (units, f"{count:,}"), (f"more {units} that would settle it", f"{needed:,}")
    return Verdict(headline, "cannot tell", tuple(sentences), figures, needed)
