"""The verdict against an incumbent. It is about the budgets, and rests on baselines.csv's rows.

`Wording.say` fills in each sentence with the words for the incumbent's kind.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rl.data.summaries import Evaluated, Gain
from rl.reporting.results import NamedRun
from rl.reporting.tables.gains import at_equal_cost, over_all_budgets
from rl.reporting.tables.intervals import interval_text
from rl.reporting.tables.phrases import Phrases, Standing, Verdict
from rl.reporting.verdicts.budgets import Comparison, cost_ends
from rl.reporting.verdicts.standings import (
    Judgement,
    cannot_tell,
    costs_more,
    judge_gain,
    thresholds_of,
)

BEATS = "The policy beats {yours}."
BEATS_TUNED = "The policy beats {yours}, even when that is tuned."
BEATS_UNTUNED = "The policy beats {yours} as it is."
AT_SOME = "The policy beats {yours} at some budgets, and loses at others."
FOR_MORE = "The policy earns more than {yours}, at a higher cost."
TUNING_PAYS = "Tuning {yours} pays."
INCUMBENT_OVER = "{Yours} costs more than the budget allows."
POLICY_OVER = "The policy is not shown to keep the budget."
KEEP = "Keep {yours}."
KEEP_BETTER = "Keep {yours}, which does better."
KEEP_TUNED = "Keep {yours}, but tune it."
KEEP_WITHIN = "Keep {yours} where the budget allows it."
TUNED_BETTER = "{Yours} does better than the policy, once it is tuned."
LARGER_BUDGET = "No gain is shown at {yours}'s cost, but a larger budget buys more."
FOR_LESS = "{Yours} may cost more than it needs to."
UNKNOWN = "These logs cannot compare the policy with {yours}."
TOO_FEW = "Cannot tell whether {yours} can be beaten."
TRY_IT = "Measure it in a simulator, or on a share of real decisions."

CLEAR_SAVING = 0.3  # of an incumbent's cost, set by hand
MAX_LISTED = 3
# Pairs of episodes. With fewer than the first, even a win in every pair is not beyond luck.
LEAST_FOR_A_DIFFERENCE = 6
LEAST_FOR_A_TIE = 30


def verdict_on_incumbent(phrases: Phrases[NamedRun], is_only_tuned: bool = False) -> Verdict | None:
    """None if there is no incumbent. `is_only_tuned` if the policy is the incumbent, tuned."""
    as_it_is = Comparison.of(phrases, "incumbent")
    tuned = Comparison.of(phrases, "tuned incumbent")
    at_its_cost = at_equal_cost(phrases.run.evaluated, "incumbent")
    case = _Case(phrases, as_it_is, tuned, at_its_cost, bool(tuned.budgets) and not is_only_tuned)
    if case.is_beside_tuned:
        return _unless_too_few(case.against_tuned(), phrases)
    if not (as_it_is.budgets or case.at_its_cost):
        return None
    verdict = case.against_as_it_is(TUNING_PAYS if is_only_tuned else BEATS)
    verdict = _unless_too_few(verdict, phrases)
    if is_only_tuned and tuned.budgets:
        return verdict.followed_by("The frontier has its parameters for each budget.")
    return verdict


def _unless_too_few(verdict: Verdict, phrases: Phrases[NamedRun]) -> Verdict:
    """The verdict, or "cannot tell" if the episodes that shaped the dial were too few for it.

    A dial that plays the incumbent ties with it exactly, though a better setting may have lost by
    chance. So only a larger run would settle that, and not a larger evaluation.
    """
    pairs = phrases.run.evaluated.paired_episodes
    least = LEAST_FOR_A_TIE if verdict.standing == "no different" else LEAST_FOR_A_DIFFERENCE
    if pairs is None or pairs >= least or verdict.standing in ("cannot tell", "unknown"):
        return verdict
    remedy = (
        f"Only {pairs} pairs of episodes compared them, and it takes at least {least}. Raise "
        "max_steps or max_minutes."
    )
    return Verdict(phrases.incumbent.say(TOO_FEW), "cannot tell", (*verdict.reasons, remedy))


@dataclass(frozen=True)
class _Case:
    phrases: Phrases[NamedRun]
    as_it_is: Comparison
    tuned: Comparison
    at_its_cost: Gain | None  # over the incumbent as it is
    is_beside_tuned: bool  # the tuned incumbent is a rival, and not the policy itself

    @property
    def evaluated(self) -> Evaluated:
        return self.phrases.run.evaluated

    @cached_property
    def deciding(self) -> Gain | None:
        """The gain at the incumbent's cost, if that stands in for a budget that nobody named."""
        gain = self.at_its_cost
        if not self.as_it_is.budgets:  # results of an earlier release
            return gain
        if not (gain and self.phrases.has_cost):
            return gain
        is_named = self.phrases.run.settings.get("budgets")
        # An incumbent that never costs anything says nothing of what its user would spend.
        return None if is_named or not any(gain.cost) or costs_more(gain) else gain

    @cached_property
    def judgement(self) -> Judgement:
        """Against it as it is."""
        if self.deciding:
            return judge_gain(self.deciding, self.evaluated)
        return self.as_it_is.judgement

    def against_as_it_is(self, beats: str) -> Verdict:
        standing, growth = self.judgement
        reasons = self._on_as_it_is()
        wins = self.as_it_is.where("better")
        if standing == "unknown":
            return self._unknown(self.as_it_is, reasons)
        if standing == "better":
            if self.deciding:
                return self._verdict(beats, reasons, standing)
            if self.as_it_is.where("worse") and wins:
                return self._verdict(AT_SOME, reasons, "unknown")
            if not wins:
                return self._verdict(INCUMBENT_OVER, reasons, standing)
            return self._verdict(FOR_MORE if self._pays_for(wins) else beats, reasons, standing)
        cheaper = self._as_good_for_less()
        if standing == "cannot tell":
            question = "it also does at equal cost" if wins else "the policy beats {yours}"
            verdict = cannot_tell(self._say(question), reasons + cheaper, growth, self.phrases)
            return verdict.led_by(self._say(FOR_MORE)) if wins else verdict
        if standing == "no different" and cheaper:
            return self._verdict(FOR_LESS, cheaper + reasons, standing)
        if wins:
            return self._verdict(LARGER_BUDGET, reasons, standing)
        if self._broken() or self._both_pass_a_budget():
            return self._verdict(KEEP_WITHIN, reasons, standing)
        return self._verdict(KEEP_BETTER if standing == "worse" else KEEP, reasons, standing)

    def against_tuned(self) -> Verdict:
        standing, growth = self.tuned.judgement
        reasons = self._on_tuned() + self._on_as_it_is()
        if standing == "unknown":
            return self._unknown(self.tuned, reasons)
        if standing == "better":
            if not self.tuned.where("better"):
                return self._verdict(INCUMBENT_OVER, reasons, standing)
            if not self.tuned.where("worse"):
                return self._verdict(BEATS_TUNED, reasons, standing)
            mean = over_all_budgets(self.evaluated, "tuned incumbent")
            on_average = mean and judge_gain(mean, self.evaluated).standing == "better"
            return self._verdict(AT_SOME, reasons, "better" if on_average else "unknown")
        untuned = self.judgement.standing
        is_beaten = untuned == "better" or bool(self.as_it_is.where("better"))
        if standing == "cannot tell":
            question = "the policy beats {yours} once that is tuned"
            verdict = cannot_tell(self._say(question), reasons, growth, self.phrases)
            if untuned != "better":
                return verdict
            wins = self.deciding or self.as_it_is.where("better")
            opening = BEATS_UNTUNED if wins else INCUMBENT_OVER
            return verdict.led_by(self._say(opening))
        if is_beaten or untuned == "unknown" or (standing, untuned) == ("worse", "no different"):
            if tuner := self.phrases.incumbent.tuner:
                reasons.append(f"learner={tuner} certifies its parameters for each budget.")
            return self._verdict(KEEP_TUNED, reasons, standing)
        if untuned == "cannot tell":
            if standing == "worse":
                return self._verdict(TUNED_BETTER, reasons, standing)
            question = "the policy, or tuning, beats {yours} as it is"
            return cannot_tell(self._say(question), reasons, self.judgement.growth, self.phrases)
        return self._verdict(KEEP_BETTER if untuned == "worse" else KEEP, reasons, standing)

    def _say(self, template: str) -> str:
        return self.phrases.incumbent.say(template)

    def _verdict(self, headline: str, reasons: list[str], standing: Standing) -> Verdict:
        return Verdict(self._say(headline), standing, tuple(reasons))

    def _unknown(self, comparison: Comparison, reasons: list[str]) -> Verdict:
        if comparison.where("policy over") and not comparison.where("unknown"):
            return self._verdict(POLICY_OVER, reasons, "unknown")
        return self._verdict(UNKNOWN, [TRY_IT], "unknown")

    def _pays_for(self, wins: list[Gain]) -> bool:
        """Whether, with no budget named, the policy wins only where it clearly spends more."""
        if self.phrases.run.settings.get("budgets"):
            return False
        return all(np.greater(each.policy_cost, cost_ends(each)[1]).any() for each in wins)

    def _broken(self) -> list[Gain]:
        """The user's budgets that the policy keeps, and the incumbent as it is does not."""
        return self.as_it_is.where("incumbent over") if not self.deciding else []

    def _both_pass_a_budget(self) -> bool:
        """Whether the incumbent is also over some budget that the policy does not keep."""
        missed = [] if self.deciding else self.as_it_is.where("policy over")
        return any((np.array(each.cost) > np.array(each.budget)).any() for each in missed)

    def _on_tuned(self) -> list[str]:
        phrases = self.phrases
        noun = phrases.incumbent.noun
        said = [_budget_sentence(f"the tuned {noun}", self.tuned.most_telling, phrases)]
        if self.tuned.judgement.standing != "worse" and (losses := self.tuned.where("worse")):
            said.append(f"The tuned {noun} does better at {_budgets(losses, phrases)}.")
        mean = over_all_budgets(self.evaluated, "tuned incumbent")
        if mean and len(self.tuned.budgets) > 1:
            text = interval_text(mean.gain, phrases.in_reward)
            said.append(f"As a mean over the budgets, the gain is {text}.")
        return said

    def _on_as_it_is(self) -> list[str]:
        phrases = self.phrases
        noun = phrases.incumbent.noun
        comparison = self.as_it_is
        gain = self.at_its_cost
        said = []
        is_outspent = self.judgement.standing != "better" and comparison.where("better")
        if comparison.budgets and (is_outspent or not self.deciding):
            said.append(self._at_a_budget(comparison.most_telling))
        if gain and (self.deciding or not (self.is_beside_tuned or costs_more(gain))):
            said.append(gain_sentence(f"Against the {noun} as it is,", gain, phrases))
        if self.deciding:
            return said[::-1]
        # A larger reward that loses needs its reason.
        if overspent := [each for each in comparison.where("worse") if _earns_more(each)]:
            said.append(f"The policy does not keep {_budgets(overspent, phrases)}.")
        if self.judgement.standing != "worse" and (losses := comparison.where("worse")):
            said.append(f"The {noun} as it is does better at {_budgets(losses, phrases)}.")
        if broken := self._broken():
            said.append(f"As it is, the {noun} does not keep {_budgets(broken, phrases)}.")
        return said

    def _at_a_budget(self, each: Gain) -> str:
        """Against it as it is. What was just said of the same budget is not repeated."""
        phrases = self.phrases
        noun = phrases.incumbent.noun
        if not (self.is_beside_tuned and self.tuned.most_telling.budget == each.budget):
            return _budget_sentence(f"the {noun} as it is", each, phrases)
        return (
            f"The {noun} as it is earns {phrases.reward(each.reward)}{phrases.at(each.cost)}, and "
            f"at that budget the gain over it is {interval_text(each.gain)}."
        )

    def _as_good_for_less(self) -> list[str]:
        """Past the point where spending stops paying, no policy gains at the incumbent's cost."""
        phrases = self.phrases
        slight = thresholds_of(self.evaluated).loss
        for each, outcome, _ in self.as_it_is.budgets:
            saving = np.subtract(each.cost, each.policy_cost)
            saves = (saving > CLEAR_SAVING * np.abs(each.cost)).all()
            gain = each.gain
            if not (saves and gain and gain.high is not None) or outcome == "policy over":
                continue
            if gain.high >= 0 and gain.mean >= -slight:
                return [_budget_sentence(phrases.incumbent.yours, each, phrases)]
        return []


def _earns_more(each: Gain) -> bool:
    return each.policy_reward > each.reward


def _budgets(gains: list[Gain], phrases: Phrases[NamedRun]) -> str:
    listed = [phrases.budget(each.budget) for each in gains[:MAX_LISTED] if each.budget]
    if len(gains) == 1:
        return f"a budget of {listed[0]}"
    return f"budgets of {'; '.join(listed)}{' and others' if gains[MAX_LISTED:] else ''}"


def _budget_sentence(name: str, each: Gain, phrases: Phrases[NamedRun]) -> str:
    opening = f"At {_budgets([each], phrases)} the" if phrases.has_cost else "The"
    their_cost = f" at {phrases.cost(each.cost)}" if phrases.has_cost else ""
    # The frontier may have more episodes, and so other figures.
    pairs = phrases.run.evaluated.paired_episodes
    shared = f" on the {pairs:,} episodes that both played" if pairs else ""
    return (
        f"{opening} policy earns {phrases.earns(each.policy_reward)}{phrases.at(each.policy_cost)}"
        f"{shared}, against {phrases.reward(each.reward)}{their_cost} for {name}: a gain of "
        f"{interval_text(each.gain)}."
    )


def gain_sentence(opening: str, each: Gain, phrases: Phrases[NamedRun]) -> str:
    """Of a gain at equal cost."""
    if costs_more(each):
        return (
            f"{opening} the policy cannot keep the cost as low. It earns "
            f"{phrases.earns(each.policy_reward)}{phrases.at(each.policy_cost)}, against "
            f"{phrases.reward(each.reward)} at {phrases.cost(each.cost)}."
        )
    gain = interval_text(each.gain, phrases.in_reward)
    if not phrases.has_cost:
        return f"{opening} the gain is {gain}."
    text = f"{opening} the gain at equal cost is {gain}"
    if each.cost[1:]:
        return f"{text}."
    if not each.saved or each.saved.low is None:
        return f"{text}. No saving at equal reward can be estimated."
    title = phrases.cost_titles[0]
    saved = f"fall in the {title}" if phrases.has_limit else f"{title} saved"
    return f"{text}, and the {saved} at equal reward is {interval_text(each.saved)}."
