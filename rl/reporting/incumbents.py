"""The words for each kind of incumbent, and the parameters of a rule, which is today's only kind.

Every other part of the report says only that there is an incumbent, and takes its words from here.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rl.data.costs import Costs
from rl.data.summaries import Evaluated, Gain, Rival
from rl.deploy.dial import Certificate
from rl.evidence.gains import LOGGER_NAMES
from rl.families.rules.parameters import restored

LEAST_SHOWN = 0.005  # of a budget's episodes; a setting with fewer would show as 0%


@dataclass(frozen=True)
class Wording:
    """What a report calls one kind of incumbent."""

    noun: str  # as in "the tuned rule", and in baselines.csv
    yours: str  # as in "the policy beats your rule"
    tuner: str | None = None  # the learner whose policy is nothing but this incumbent, tuned
    if_tuning_fails: str = ""  # what to try then

    def say(self, template: str) -> str:
        """The template, with `{noun}`, `{yours}` and `{Yours}` filled in."""
        capital = self.yours[0].upper() + self.yours[1:]
        return template.format(noun=self.noun, yours=self.yours, Yours=capital)

    def name_of(self, rival: Rival) -> str:
        """A rival's name in tables and figures."""
        names: dict[Rival, str] = {"incumbent": self.noun, "tuned incumbent": f"tuned {self.noun}"}
        return (names | LOGGER_NAMES)[rival]


RULE = Wording("rule", "your rule", "rule", "Try wider rule.ranges, or learner=auto.")
WORDINGS = {"rule": RULE}  # by the kind of the incumbent's family
UNNAMED = Wording("current policy", "your current policy")


def wording_of(evaluated: Evaluated) -> Wording:
    """The words for the incumbent that a policy was compared with."""
    return WORDINGS.get(evaluated.incumbent or "", UNNAMED)


def tuned_by(learner: str) -> Wording | None:
    """The words for the incumbent that this learner tunes, if that is what it does."""
    return next((each for each in WORDINGS.values() if each.tuner == learner), None)


def code_to_load(
    certificate: Certificate, settings: Mapping[str, Any], runs_code: bool
) -> dict[str, str]:
    """The argument of `rl.load_policy` for any rule that the policy plays, as the run named it."""
    plays_a_rule = runs_code or any(m.parameters is not None for m in certificate.settings)
    return {"rule": settings["rule"]["function"]} if plays_a_rule else {}


def parameters_text(certificate: Certificate, budget: Costs) -> str:
    """The rule's parameters that a budget plays, with the share of the episodes for each."""
    lottery = [(m, share) for m, share in certificate.lottery(budget) if share >= LEAST_SHOWN]
    texts = []
    for measurement, share in lottery:
        if measurement.parameters:
            values = restored(measurement.parameters).items()
            text = ", ".join(f"{name}={value}" for name, value in values)
            texts.append(f"{text} ({share:.0%})" if len(lottery) > 1 else text)
    return "; ".join(texts)


def parameters_sentence(certificate: Certificate, budget: Costs) -> str:
    """`parameters_text` as a sentence, or nothing if the budget plays no rule."""
    text = parameters_text(certificate, budget)
    return f"It plays {RULE.yours} with {text}." if text else ""


def parameter_columns(
    certificate: Certificate, budget: Costs, gains: Sequence[Gain] = ()
) -> dict[str, Any]:
    """`parameters`, and the rule's best setting that keeps to the budget on its own."""
    certified = [m.parameters for m in certificate.settings if m.parameters is not None]
    measured = {gain.budget: gain.parameters for gain in gains if gain.parameters}
    names = [name for each in (*certified, *measured.values()) for name in each or ()]
    if not names:
        return {}
    # Beside a learner, the certificate lacks the tuned settings that the learner beats.
    has_learner = len(certified) < len(certificate.settings)
    if has_learner and measured:
        best = measured.get(budget) or {}
    else:
        best = _best_certified(certificate, budget)
    best = restored(best)
    columns = {f"rule.{name}": best.get(name, np.nan) for name in names}
    return {"parameters": parameters_text(certificate, budget) or np.nan} | columns


def _best_certified(certificate: Certificate, budget: Costs) -> dict[str, Any]:
    allowed = np.add(budget, 1e-9 * np.abs(budget))
    alone = [m for m in certificate.settings if m.parameters and (m.cost_bound <= allowed).all()]
    trusted = (m for m in alone if m.trusted and certificate.kind != "no")
    best = max(trusted, key=lambda m: m.dial_reward, default=None)
    return (best and best.parameters) or {}
