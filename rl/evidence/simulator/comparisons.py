"""The summaries and the gains of policies that played the same fresh episodes."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from rl.data.costs import Costs
from rl.data.extremes import Extremes
from rl.data.summaries import Baseline, Gain, mean_and_error
from rl.deploy.dial import Certificate
from rl.evidence.base import TAIL
from rl.evidence.gains import Joint, Shifts, gains_over_incumbent
from rl.evidence.incumbents import Variants
from rl.evidence.simulator.units import Units
from rl.evidence.tuned import with_best_parameters
from rl.evidence.unseen import fall_and_rise, plausible_extremes, size_of_a_surprise
from rl.ops.bellman import COSTS, REWARD
from rl.types import Array, Columns

Key = tuple[str, Any]  # a policy's kind, such as "setting", and its name or number


@dataclass(frozen=True)
class Played:
    """The episodes of a policy's settings and of its rivals."""

    certificate: Certificate
    columns: Mapping[Key, Columns]  # each policy's episodes
    reused: Mapping[int, int] = field(
        default_factory=dict
    )  # how many of a setting's are calibration's
    used: Collection[int] = ()  # the settings that meet the incumbent
    units: Units = field(default_factory=Units)
    is_continuous: bool = False  # the task's actions

    def totals(self, key: Key) -> Array:
        """[episodes, 1 + costs]."""
        return np.column_stack([self.columns[key]["reward"], self.columns[key]["cost"]])

    def baseline(self, key: Key, name: str, most: int | None = None) -> Baseline:
        """The summary of a policy's episodes, or of at `most` so many."""
        totals = self.totals(key)[:most]
        means = self.units.means(totals)
        found = Baseline.of(name, means[:, REWARD], means[:, COSTS])
        if self.units.is_sample:
            errors = self.units.spread(totals).std(axis=0, ddof=1) / len(means) ** 0.5
            found = replace(Baseline.with_errors(name, found.means, errors), episodes=len(means))
        if self._shared_effects is not None and len(means) == len(self._shared_effects):
            _, errors = mean_and_error(means - self._shared_effects)
            found = replace(found, paired_errors=tuple(errors.tolist()))
        totals = self.units.held_out(totals)
        calibrated = {
            ("setting", m.setting): _less(m.seen, min(self.reused.get(m.setting, 0), len(totals)))
            for m in self.certificate.settings
        }
        unseen = plausible_extremes(totals, calibrated.get(key), self._anywhere, bool(self.reused))
        return replace(found, unseen=unseen)

    def gains(self, budgets: list[Costs], incumbent: Variants) -> tuple[Gain, ...]:
        """There are none if a cap on steps left no room for the incumbent."""
        twin_keys = {k: ("setting", m) for k, m in incumbent.on_dial(self.certificate).items()}
        twin_keys = {k: key for k, key in twin_keys.items() if key in self.columns}
        rival_keys: dict[int, Key] = {}
        for k in incumbent.settings:
            if ("incumbent", k) in self.columns:
                rival_keys[k] = "incumbent", k
            elif k in twin_keys:
                rival_keys[k] = twin_keys[k]
        settings = list(rival_keys)
        if not settings or incumbent.as_given not in (None, *settings):
            return ()
        # A setting that no budget plays has no episodes, and no weight, so any will stand in.
        dial_keys: list[Key] = [("setting", m.setting) for m in self.certificate.settings]
        stand_in = next(iter(self.columns))
        keys = [key if key in self.columns else stand_in for key in dial_keys]
        keys += rival_keys.values()
        # Only the episodes that every side has played cancel their luck.
        tail = TAIL / self.chosen_among
        paired = [self.totals(key)[: self.paired_episodes] for key in keys]
        means = [self.units.means(each) for each in paired]
        draws = Joint.of_episodes(means, tail, [self.units.spread(each) for each in paired]).draws
        dial, rival = np.split(draws, [len(dial_keys)], axis=1)
        twins = {
            place: dial_keys.index(twin_keys[k])
            for place, k in enumerate(settings)
            if k in twin_keys
        }
        shifts = self._shifts(keys)
        if len(settings) > 1 and incumbent.means is not None:
            # A bold setting whose rare costs did not come up looks as cheap as a safe one.
            rise = shifts.rise[len(dial_keys) :, COSTS]
            hidden = incumbent.means[settings, COSTS] - rival[0, :, COSTS]
            rise += hidden.clip(0, rise)
        gains = gains_over_incumbent(
            self.certificate, budgets, dial, rival, incumbent, twins, shifts
        )
        return with_best_parameters(gains, incumbent.parameters(settings), rival)

    @property
    def chosen_among(self) -> int:
        """How many settings' intervals must hold at once, since their episodes shaped the dial.

        So did a sample's held-out scenarios, even where their episodes here are fresh.
        """
        if self.units.listed and self.units.listed.is_split:
            return len(self.certificate.settings)
        return len(self.reused) or 1

    @cached_property
    def paired_episodes(self) -> int | None:
        """How many episodes the gains rest on, where calibration's are reused."""
        if not self.reused:
            return None
        keys = [(kind, k) for kind, k in self.columns if kind == "incumbent"]
        keys += [("setting", k) for k in self.used]
        return min(len(self.columns[key]["steps"]) for key in keys)

    @property
    def widest_deviation(self) -> float:
        """The largest mean absolute deviation of any policy's reward, in any stage."""
        anywhere = self._anywhere
        deviation = float(anywhere.tails_at(0.5).sum())
        return deviation or size_of_a_surprise(anywhere.least[REWARD])

    def _shifts(self, keys: list[Key]) -> Shifts:
        baselines = [self.baseline(key, "", self.paired_episodes) for key in keys]
        moves = [fall_and_rise(each.means, each.unseen) for each in baselines if each.unseen]
        return Shifts(*np.stack(moves, axis=1))

    @cached_property
    def _shared_effects(self) -> Array | None:
        """[units, 1 + costs]: all policies' mean, if they played the same units of a sample."""
        if not self.units.is_sample:
            return None
        means = [self.units.means(self.totals(key)) for key in self.columns if key[0] != "raw"]
        return np.mean(means, axis=0) if len(set(map(len, means))) == 1 else None

    @cached_property
    def _anywhere(self) -> Extremes:
        here = {key: self.totals(key) for key in self.columns}
        calibrated = _less(self.certificate.seen, sum(self.reused.values()))
        if self.is_continuous and calibrated:
            here |= {
                key: _within_reach(here[key], calibrated) for key in here if key[0] == "simple"
            }
        return Extremes.joined([*map(Extremes.of, here.values()), calibrated])


def _within_reach(totals: Array, seen: Extremes) -> Array:
    """A simple policy's totals, with rewards no further out than a surprise could take others'.

    It may use an actuator's whole range at every step, which no rare episode of theirs does.
    """
    least = seen.least[REWARD]
    greatest = seen.greatest[REWARD]
    surprise = max(size_of_a_surprise(least), size_of_a_surprise(greatest), greatest - least)
    rewards = totals[:, REWARD].clip(least - surprise, greatest + surprise)
    return np.column_stack([rewards, totals[:, COSTS]])


def _less(seen: Extremes | None, episodes: int) -> Extremes | None:
    """Calibration's record, without the count of the episodes that are counted here."""
    return seen and replace(seen, episodes=seen.episodes - episodes)
