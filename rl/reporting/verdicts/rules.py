"""The verdict against a user's rule. It is about the budgets, and rests on baselines.csv's rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rl.data.summaries import Evaluated, Gain
from rl.evidence.gains import RULE, TUNED_RULE
from rl.reporting.results import NamedRun
from rl.reporting.tables.gains import over_all_budgets
from rl.reporting.tables.phrases import Phrases, Standing, Verdict
from rl.reporting.tables.rules import at_equal_cost, interval_text
from rl.reporting.verdicts.budgets import Comparison, cost_ends
from rl.reporting.verdicts.standings import (
    Judgement,
    cannot_tell,
    costs_more,
    judge_gain,
    thresholds_of,
)

BEATS = "The policy beats your rule."
BEATS_TUNED = "The policy beats your rule, even when that is tuned."
BEATS_UNTUNED = "The policy beats your rule as it is."
AT_SOME = "The policy beats your rule at some budgets, and loses at others."
FOR_MORE = "The policy earns more than your rule, at a higher cost."
TUNING_PAYS = "Tuning your rule pays."
RULE_OVER = "Your rule costs more than the budget allows."
POLICY_OVER = "The policy is not shown to keep the budget."
KEEP = "Keep your rule."
KEEP_BETTER = "Keep your rule, which does better."
KEEP_TUNED = "Keep your rule, but tune it."
KEEP_WITHIN = "Keep your rule where the budget allows it."
TUNED_BETTER = "Your rule does better than the policy, once it is tuned."
LARGER_BUDGET = "No gain is shown at your rule's cost, but a larger budget buys more."
FOR_LESS = "Your rule may cost more than it needs to."
UNKNOWN = (
    "These logs cannot compare the policy with your rule. Measure it in a simulator, or on a share "
    "of real decisions."
)

CLEAR_SAVING = 0.3  # of a rule's cost, set by hand
MAX_LISTED = 3


def verdict_on_rule(phrases: Phrases[NamedRun], is_the_rule: bool = False) -> Verdict | None:
    """`is_the_rule` if the policy is only the tuned rule."""
    as_it_is = Comparison.of(phrases, RULE)
    tuned = Comparison.of(phrases, TUNED_RULE)
    at_its_cost = at_equal_cost(phrases.run.evaluated, RULE)
    case = _Case(phrases, as_it_is, tuned, at_its_cost, bool(tuned.budgets) and not is_the_rule)
    if case.is_beside_tuned:
        return case.against_tuned()
    if not (as_it_is.budgets or case.at_its_cost):
        return None
    verdict = case.against_as_it_is(TUNING_PAYS if is_the_rule else BEATS)
    if is_the_rule and tuned.budgets:
        return verdict._replace(
            text=f"{verdict.text} The frontier has its parameters for each budget."
        )
    return verdict


@dataclass(frozen=True)
class _Case:
    phrases: Phrases[NamedRun]
    as_it_is: Comparison
    tuned: Comparison
    at_its_cost: Gain | None  # over the rule as it is
    is_beside_tuned: bool  # the tuned rule is a rival, and not the policy itself

    @property
    def evaluated(self) -> Evaluated:
        return self.phrases.run.evaluated

    @cached_property
    def deciding(self) -> Gain | None:
        """The gain at the rule's own cost, if that stands in for a budget that nobody named."""
        gain = self.at_its_cost
        if not self.as_it_is.budgets:  # results of an earlier release
            return gain
        if not (gain and self.phrases.has_cost):
            return gain
        is_named = self.phrases.run.settings.get("budgets")
        # A rule that never costs anything says nothing of what its user would spend.
        return None if is_named or not any(gain.cost) or costs_more(gain) else gain

    @cached_property
    def judgement(self) -> Judgement:
        """Against the rule as it is."""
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
                return _verdict(beats, reasons, standing)
            if self.as_it_is.where("worse") and wins:
                return _verdict(AT_SOME, reasons, "unknown")
            if not wins:
                return _verdict(RULE_OVER, reasons, standing)
            return _verdict(FOR_MORE if self._pays_for(wins) else beats, reasons, standing)
        cheaper = self._as_good_for_less()
        if standing == "cannot tell":
            question = "it also does at equal cost" if wins else "the policy beats your rule"
            verdict = cannot_tell(question, reasons + cheaper, growth, self.phrases)
            return verdict._replace(text=f"{FOR_MORE} {verdict.text}") if wins else verdict
        if standing == "no different" and cheaper:
            return _verdict(FOR_LESS, cheaper + reasons, standing)
        if wins:
            return _verdict(LARGER_BUDGET, reasons, standing)
        if self._broken():
            return _verdict(KEEP_WITHIN, reasons, standing)
        return _verdict(KEEP_BETTER if standing == "worse" else KEEP, reasons, standing)

    def against_tuned(self) -> Verdict:
        standing, growth = self.tuned.judgement
        reasons = self._on_tuned() + self._on_as_it_is()
        if standing == "unknown":
            return self._unknown(self.tuned, reasons)
        if standing == "better":
            if not self.tuned.where("better"):
                return _verdict(RULE_OVER, reasons, standing)
            if not self.tuned.where("worse"):
                return _verdict(BEATS_TUNED, reasons, standing)
            mean = over_all_budgets(self.evaluated, TUNED_RULE)
            on_average = mean and judge_gain(mean, self.evaluated).standing == "better"
            return _verdict(AT_SOME, reasons, "better" if on_average else "unknown")
        untuned = self.judgement.standing
        is_beaten = untuned == "better" or bool(self.as_it_is.where("better"))
        if standing == "cannot tell":
            question = "the policy beats your rule once that is tuned"
            verdict = cannot_tell(question, reasons, growth, self.phrases)
            if untuned != "better":
                return verdict
            opening = BEATS_UNTUNED if self.deciding or self.as_it_is.where("better") else RULE_OVER
            return verdict._replace(text=f"{opening} {verdict.text}")
        if is_beaten or untuned == "unknown" or (standing, untuned) == ("worse", "no different"):
            advice = "learner=rule certifies its parameters for each budget."
            return _verdict(KEEP_TUNED, [*reasons, advice], standing)
        if untuned == "cannot tell":
            if standing == "worse":
                return _verdict(TUNED_BETTER, reasons, standing)
            question = "the policy, or tuning, beats your rule as it is"
            return cannot_tell(question, reasons, self.judgement.growth, self.phrases)
        return _verdict(KEEP_BETTER if untuned == "worse" else KEEP, reasons, standing)

    def _unknown(self, comparison: Comparison, reasons: list[str]) -> Verdict:
        if comparison.where("policy over") and not comparison.where("unknown"):
            return _verdict(POLICY_OVER, reasons, "unknown")
        return Verdict(UNKNOWN, "unknown")

    def _pays_for(self, wins: list[Gain]) -> bool:
        """Whether, with no budget named, the policy wins only where it clearly spends more."""
        if self.phrases.run.settings.get("budgets"):
            return False
        return all(np.greater(each.policy_cost, cost_ends(each)[1]).any() for each in wins)

    def _broken(self) -> list[Gain]:
        """The user's budgets that the rule as it is does not keep, while the policy does."""
        return self.as_it_is.where("rule over") if not self.deciding else []

    def _on_tuned(self) -> list[str]:
        phrases, gain = self.phrases, self.tuned.most_telling
        said = [_budget_sentence("the tuned rule", gain, phrases)]
        if self.tuned.judgement.standing != "worse" and (losses := self.tuned.where("worse")):
            said.append(f"The tuned rule does better at {_budgets(losses, phrases)}.")
        mean = over_all_budgets(self.evaluated, TUNED_RULE)
        if mean and len(self.tuned.budgets) > 1:
            text = interval_text(mean.gain, phrases.in_reward)
            said.append(f"As a mean over the budgets, the gain is {text}.")
        return said

    def _on_as_it_is(self) -> list[str]:
        phrases, comparison, gain = self.phrases, self.as_it_is, self.at_its_cost
        said = []
        is_outspent = self.judgement.standing != "better" and comparison.where("better")
        if comparison.budgets and (is_outspent or not self.deciding):
            said.append(self._at_a_budget(comparison.most_telling))
        if gain and (self.deciding or not (self.is_beside_tuned or costs_more(gain))):
            said.append(gain_sentence("Against the rule as it is,", gain, phrases))
        if self.deciding:
            return said[::-1]
        # A larger reward that loses needs its reason.
        if overspent := [each for each in comparison.where("worse") if _earns_more(each)]:
            said.append(f"The policy does not keep {_budgets(overspent, phrases)}.")
        if self.judgement.standing != "worse" and (losses := comparison.where("worse")):
            said.append(f"The rule as it is does better at {_budgets(losses, phrases)}.")
        if broken := self._broken():
            said.append(f"As it is, the rule does not keep {_budgets(broken, phrases)}.")
        return said

    def _at_a_budget(self, each: Gain) -> str:
        """Against the rule as it is. What was just said of the same budget is not repeated."""
        phrases = self.phrases
        if not (self.is_beside_tuned and self.tuned.most_telling.budget == each.budget):
            return _budget_sentence("the rule as it is", each, phrases)
        return (
            f"The rule as it is earns {phrases.reward(each.reward)}{phrases.at(each.cost)}, and at "
            f"that budget the gain over it is {interval_text(each.gain)}."
        )

    def _as_good_for_less(self) -> list[str]:
        """Past the point where spending stops paying, no policy gains at the rule's own cost."""
        phrases, slight = self.phrases, thresholds_of(self.evaluated).loss
        for each, outcome, _ in self.as_it_is.budgets:
            saving = np.subtract(each.cost, each.policy_cost)
            saves = (saving > CLEAR_SAVING * np.abs(each.cost)).all()
            gain = each.gain
            if not (saves and gain and gain.high is not None) or outcome == "policy over":
                continue
            if gain.high >= 0 and gain.mean >= -slight:
                return [_budget_sentence("your rule", each, phrases)]
        return []


def _earns_more(each: Gain) -> bool:
    return each.policy_reward > each.reward


def _verdict(headline: str, reasons: list[str], standing: Standing) -> Verdict:
    return Verdict(" ".join([headline, *reasons]), standing)


def _budgets(gains: list[Gain], phrases: Phrases[NamedRun]) -> str:
    listed = [phrases.budget(each.budget) for each in gains[:MAX_LISTED] if each.budget]
    if len(gains) == 1:
        return f"a budget of {listed[0]}"
    return f"budgets of {'; '.join(listed)}{' and others' if gains[MAX_LISTED:] else ''}"


def _budget_sentence(name: str, each: Gain, phrases: Phrases[NamedRun]) -> str:
    opening = f"At {_budgets([each], phrases)} the" if phrases.has_cost else "The"
    their_cost = f" at {phrases.cost(each.cost)}" if phrases.has_cost else ""
    return (
        f"{opening} policy earns {phrases.earns(each.policy_reward)}{phrases.at(each.policy_cost)}"
        f", against {phrases.reward(each.reward)}{their_cost} for {name}: a gain of "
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
