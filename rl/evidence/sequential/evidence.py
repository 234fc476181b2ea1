"""Evidence from logs whose episodes have several steps."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace

import numpy as np

from rl.data.costs import Costs
from rl.data.task import Task
from rl.deploy.policy import Policy
from rl.evidence import caveats
from rl.evidence.base import TAIL, Measured
from rl.evidence.limits import choices_of
from rl.evidence.logs import Assessment, LogEvidence
from rl.evidence.margins import Estimate, measured_from
from rl.evidence.sequential.doubly_robust import MatchedModel
from rl.evidence.sequential.fitted_q import FittedEvaluation
from rl.families.base import Family
from rl.families.parts import parts_of
from rl.families.pool import keeping
from rl.ops.bellman import COSTS
from rl.ops.seeds import derive
from rl.types import Array

METHOD = "doubly robust matching"


@dataclass(frozen=True)
class SequentialEvidence(LogEvidence):
    """Bias-corrected matching, with fitted-Q evaluation as a second opinion."""

    # The latest estimate's model and first choices, which an assessment goes on with.
    _latest: list[tuple[MatchedModel, Sequence[int]]] = field(default_factory=list, init=False)

    @staticmethod
    def suits(task: Task) -> bool:
        return not task.actions.continuous

    def pilot(self, family: Family) -> Measured:
        training, each = self.splits.training, []
        for part in parts_of(family):
            choices = choices_of(part, training, settings := range(len(part.knobs)))
            starts = choices.setting_starts(settings)
            # Allowing for the past adds noise, which harms a ranking more than a shared bias does.
            model = MatchedModel(choices, training, with_history=False)
            each.append(model.estimates(starts, *self.context.discounts))
        signals = list(map(_side_by_side, zip(*each, strict=True)))
        found = measured_from(signals, self.ranges, TAIL, training.episodes, METHOD)
        # A setting must not pass for safe just because its own estimate is vague.
        return replace(found, bound=(found.mean + found.margin)[:, COSTS])

    def estimate(self, family: Family, settings: Sequence[int], alpha: float) -> Measured:
        kept, number = keeping(family, settings)
        choices = choices_of(kept, self.splits.held_out, own := [number[k] for k in settings])
        self._latest[:] = [(model := MatchedModel(choices, self.splits.training), own)]
        signals = model.estimates(choices.setting_starts(own), *self.context.discounts)
        return measured_from(signals, self.ranges, alpha, choices.batch.episodes, METHOD)

    def assess(self, policy: Policy, budgets: list[Costs], found: Measured) -> Assessment:
        ((model, settings),), context = self._latest, self.context
        choices, discounts, plain, raw = model.choices, context.discounts, found.mean, None
        starts = choices.setting_starts(settings)
        if not self.task.continuing and min(discounts) < 1:
            plain = _means(model.estimates(starts, 1.0, 1.0))
        if choices.critic:
            raw = _means(model.estimates(choices.raw_starts(budgets), *discounts))
        warnings = caveats.left_untried(policy.family, choices.batch)
        if not choices.can_be_refitted:
            unread = "offline.refits", "offline.updates"
            return Assessment(np.nan * plain[None], plain, raw, warnings, unread=unread)
        fitted = FittedEvaluation(choices, self.offline.updates)
        seed = derive(context.seed, "evaluate")
        refits = fitted.estimates(starts, discounts, self.offline.refits, seed, context.checkpoints)
        return Assessment(refits, plain, raw, warnings)

    def untried_share(self, family: Family, setting: int) -> float:
        choices = choices_of(family, self.splits.held_out, [setting])
        model = MatchedModel(choices, self.splits.training, with_history=False)
        found, *_ = model.estimates(choices.setting_starts([setting]), *self.context.discounts)
        return float(found.uncovered[0]) if found.trusted[0] else 1.0


def _means(signals: Sequence[Estimate]) -> Array:
    return np.column_stack([signal.mean for signal in signals])


def _side_by_side(parts: Sequence[Estimate]) -> Estimate:
    columns = (np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(Estimate))
    return Estimate(*columns)
