"""The verdict against a user's rule, and what any gain at equal cost amounts to."""

import numpy as np

from rl.data.summaries import Evaluated, Gain
from rl.evidence.gains import RULE, TUNED_RULE
from rl.reporting.results import NamedRun
from rl.reporting.tables.phrases import Phrases, Standing, Verdict
from rl.reporting.tables.rules import at_equal_cost, interval_text

BEATS_TUNED, BEATS = (
    "The policy beats your rule, even when that is tuned.",
    "The policy beats your rule.",
)
TUNING_PAYS, KEEP_TUNED = "Tuning your rule pays.", "Keep your rule, but tune it."
KEEP, KEEP_BETTER = "Keep your rule.", "Keep your rule, which does better."
FOR_LESS = "Your rule may cost more than it needs to."
UNKNOWN = "These logs cannot compare the policy with your rule."


# Shares of the reward's range, set by hand. Mixing only a few settings alone moves it a little.
CLEAR_LOSS, CLEAR_GAIN = 0.05, 0.02
CLEAR_SAVING = 0.3  # of a rule's cost


def verdict_on_rule(phrases: Phrases[NamedRun], is_the_rule: bool = False) -> Verdict | None:
    """`is_the_rule` if the policy is only the tuned rule."""
    evaluated = phrases.run.evaluated
    own, tuned = at_equal_cost(evaluated, RULE), at_equal_cost(evaluated, TUNED_RULE)
    tuned = None if is_the_rule else tuned
    if not (strongest := tuned or own):
        return None
    if (standing := standing_of(strongest, evaluated)) == "unknown":
        return Verdict(
            f"{UNKNOWN} Measure it in a simulator, or on a share of real decisions.", standing
        )
    if standing == "better":
        opening = BEATS_TUNED if tuned else TUNING_PAYS if is_the_rule else BEATS
    elif tuned and own and standing_of(own, evaluated) == "better":
        opening = KEEP_TUNED
    elif standing == "no different" and (cheaper := _as_good_for_less(phrases)):
        opening = f"{FOR_LESS} {cheaper}"
    else:
        opening = KEEP_BETTER if standing == "worse" else KEEP
    rivals = ("the tuned rule, as a mean over the budgets", tuned), ("the rule as it is", own)
    sentences = [
        opening,
        *(gain_sentence(f"Against {name},", g, phrases) for name, g in rivals if g),
    ]
    if is_the_rule and at_equal_cost(evaluated, TUNED_RULE):
        sentences.append("The frontier has its parameters for each budget.")
    if opening == KEEP_TUNED:
        sentences.append("learner=rule certifies its parameters for each budget.")
    return Verdict(" ".join(sentences), standing)


def _as_good_for_less(phrases: Phrases[NamedRun]) -> str | None:
    """Past the point where spending stops paying, no policy gains at the rule's own cost."""
    evaluated = phrases.run.evaluated
    for each in evaluated.gains:
        if (each.kind, each.baseline) != ("budget", RULE) or not (each.gain and each.budget):
            continue
        mean, low, high = each.gain.mean, each.gain.low, each.gain.high
        saves = np.subtract(each.cost, each.policy_cost) > CLEAR_SAVING * np.abs(each.cost)
        if low is None or high is None or not saves.all():
            continue
        if high >= 0 and mean >= -CLEAR_LOSS * _span(evaluated):
            return (
                f"At a budget of {phrases.budget(each.budget)} the policy costs "
                f"{phrases.cost(each.policy_cost)}, against the rule's {phrases.cost(each.cost)}, "
                f"and its gain is {phrases.earns(mean)} (95% interval {phrases.reward(low)} to "
                f"{phrases.reward(high)})."
            )
    return None


def _span(evaluated: Evaluated) -> float:
    rewards = [corner.measured.reward for corner in evaluated.corners]
    return float(
        np.ptp(rewards + [x for g in evaluated.gains for x in (g.reward, g.policy_reward)])
    )


def standing_of(each: Gain, evaluated: Evaluated) -> Standing:
    """A difference counts if it is both beyond luck and more than slight."""
    if not each.gain or each.gain.low is None:
        return "unknown"
    span = _span(evaluated)
    if each.gain.low > 0 and each.gain.mean > CLEAR_GAIN * span:
        return "better"
    return "worse" if (each.gain.high or 0) < -CLEAR_LOSS * span else "no different"


def gain_sentence(opening: str, each: Gain, phrases: Phrases[NamedRun]) -> str:
    if np.greater(each.policy_cost, np.add(each.cost, 1e-3 * np.abs(each.cost))).any():
        return (
            f"{opening} the policy cannot keep the cost as low. It earns "
            f"{phrases.earns(each.policy_reward)}{phrases.at(each.policy_cost)}, against "
            f"{phrases.reward(each.reward)} at {phrases.cost(each.cost)}."
        )
    gain = interval_text(each.gain, phrases.in_reward)
    text = f"{opening} the gain{' at equal cost' * phrases.has_cost} is {gain}."
    if not phrases.has_cost or each.cost[1:]:
        return text
    if not each.saved or each.saved.low is None:
        return f"{text} No saving at equal reward can be estimated."
    saved = (
        f"fall in the {phrases.cost_titles[0]}"
        if phrases.has_limit
        else f"{phrases.cost_titles[0]} saved"
    )
    return f"{text[:-1]}, and the {saved} at equal reward is {interval_text(each.saved)}."
