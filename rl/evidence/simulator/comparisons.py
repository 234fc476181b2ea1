"""The summaries and the gains of policies that played the same fresh episodes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from rl.data.costs import Costs
from rl.data.extremes import Extremes
from rl.data.summaries import Baseline, Gain
from rl.deploy.dial import Certificate
from rl.evidence.gains import Joint, Shifts, gains_over_rule, settings_on_dial
from rl.evidence.tuned import with_best_parameters
from rl.evidence.unseen import fall_and_rise, plausible_extremes, size_of_a_surprise
from rl.families.rules.family import RuleFamily
from rl.ops.bellman import COSTS, REWARD
from rl.types import Array, Columns

Key = tuple[str, Any]  # a policy's kind, such as "setting" or "rule", and its name or number


@dataclass(frozen=True)
class Played:
    certificate: Certificate
    columns: Mapping[Key, Columns]  # each policy's episodes

    def totals(self, key: Key) -> Array:
        """[episodes, 1 + costs]."""
        return np.column_stack([self.columns[key]["reward"], self.columns[key]["cost"]])

    def baseline(self, key: Key, name: str) -> Baseline:
        found = Baseline.of(name, self.columns[key]["reward"], self.columns[key]["cost"])
        calibrated = {("setting", m.setting): m.seen for m in self.certificate.settings}
        unseen = plausible_extremes(self.totals(key), calibrated.get(key), self._anywhere)
        return replace(found, unseen=unseen)

    def gains(self, budgets: list[Costs], rule: RuleFamily) -> tuple[Gain, ...]:
        """There are none if a cap on steps left no room for the rule."""
        on_dial = settings_on_dial(self.certificate, rule)
        rule_keys: dict[int, Key] = {}
        for k in rule.knobs.tolist():
            for key in ("rule", k), ("setting", on_dial.get(k)):
                if key in self.columns:
                    rule_keys.setdefault(k, key)
        if not rule_keys or (rule.has_own and 0 not in rule_keys):
            return ()
        # A setting that no budget plays has no episodes, and no weight, so any will stand in.
        dial_keys: list[Key] = [("setting", m.setting) for m in self.certificate.settings]
        stand_in = next(iter(self.columns))
        keys = [key if key in self.columns else stand_in for key in dial_keys]
        keys += rule_keys.values()
        draws = Joint.of_episodes([self.totals(key) for key in keys]).draws
        dial, rival = np.split(draws, [len(dial_keys)], axis=1)
        twins = {
            place: dial_keys.index(twin)
            for place, k in enumerate(rule_keys)
            if (twin := ("setting", on_dial.get(k))) in self.columns
        }
        shifts = self._shifts(keys)
        if len(rule_keys) > 1 and rule.means.size:
            # A bold setting whose rare costs did not come up looks as cheap as a safe one.
            rise = shifts.rise[len(dial_keys) :, COSTS]
            hidden = rule.means[list(rule_keys), COSTS] - rival[0, :, COSTS]
            rise += hidden.clip(0, rise)
        gains = gains_over_rule(self.certificate, budgets, dial, rival, rule, twins, shifts)
        return with_best_parameters(gains, [rule.parameters[k] for k in rule_keys], rival)

    @property
    def widest_deviation(self) -> float:
        """The largest mean absolute deviation of any policy's reward, in any stage."""
        anywhere = self._anywhere
        deviation = float(anywhere.tails_at(0.5).sum())
        return deviation or size_of_a_surprise(anywhere.least[REWARD])

    def _shifts(self, keys: list[Key]) -> Shifts:
        baselines = [self.baseline(key, "") for key in keys]
        moves = [fall_and_rise(each.means, each.unseen) for each in baselines if each.unseen]
        return Shifts(*np.stack(moves, axis=1))

    @cached_property
    def _anywhere(self) -> Extremes:
        here = [Extremes.of(self.totals(key)) for key in self.columns]
        return Extremes.joined([*here, self.certificate.seen])
