"""One run's numbers in words, with the user's names and in the formats of its table of budgets."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, Literal, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from rl.data.costs import Costs
from rl.reporting.incumbents import Wording, wording_of
from rl.reporting.results import NamedRun, RunRecord
from rl.reporting.tables.frontier import across_seeds, cost_suffixes
from rl.reporting.tables.wording import cost_title, costs_text, formatter, has_cost

R = TypeVar("R", bound=NamedRun, covariant=True)
Standing = Literal["better", "no different", "worse", "cannot tell", "unknown"]


class Verdict(NamedTuple):
    """Whether the policy is worth having: one sentence, and the reasons for it."""

    headline: str
    standing: Standing  # against the strongest thing that the user has
    reasons: tuple[str, ...] = ()
    figures: tuple[tuple[str, str], ...] = ()  # those of its numbers that no other table has
    needed: int | None = None  # the further episodes or rows that would settle a "cannot tell"
    preface: tuple[str, ...] = ()  # what comes before the headline: whether each action works

    @property
    def text(self) -> str:
        return " ".join([*self.preface, self.headline, *self.reasons])

    def led_by(self, headline: str) -> "Verdict":
        """The verdict under another headline, with its present one as the first reason."""
        return self._replace(headline=headline, reasons=(self.headline, *self.reasons))

    def followed_by(self, remark: str) -> "Verdict":
        """The verdict with one more reason."""
        return self._replace(reasons=(*self.reasons, remark))

    @property
    def good(self) -> bool:
        return self.standing == "better"


@dataclass(frozen=True)
class Phrases(Generic[R]):
    run: R
    rows: pd.DataFrame  # its own, of `across_seeds`

    @staticmethod
    def of(run: RunRecord, frontier: pd.DataFrame) -> "Phrases[RunRecord]":
        is_run = (frontier.trial == run.trial) & (frontier.seed == run.seed)
        return Phrases(run, across_seeds(frontier[is_run & (frontier.task == run.task)]))

    @property
    def incumbent(self) -> Wording:
        return wording_of(self.run.evaluated)

    @cached_property
    def has_cost(self) -> bool:
        return has_cost(self.rows)

    @cached_property
    def ends(self) -> list[str]:
        return cost_suffixes(self.rows)

    @cached_property
    def reward(self) -> Callable[[float], str]:
        return formatter(self.rows, "reward")

    @cached_property
    def cost_formats(self) -> list[Callable[[float], str]]:
        return [formatter(self.rows, "cost", end) for end in self.ends]

    @cached_property
    def cost_titles(self) -> list[str]:
        return [cost_title(self.rows, end, self.run.cost_name) for end in self.ends]

    @property
    def has_limit(self) -> bool:
        return bool(self.rows.measure.iloc[0])

    @property
    def in_reward(self) -> str:
        """What follows an amount of reward."""
        return "" if self.run.reward_name == "reward" else f" in {self.run.reward_name}"

    def cost(self, values: Costs) -> str:
        """Such as `0.50`, or `5.0 in fuel and 0.20 in faults`."""
        each = [show(x) for show, x in zip(self.cost_formats, np.ravel(values), strict=True)]
        named = map(" in ".join, zip(each, self.cost_titles, strict=True))
        return " and ".join(named) if each[1:] else each[0]

    def budget(self, values: Costs) -> str:
        return costs_text(values, self.run.evaluated.costs, 6)

    def earns(self, reward: float) -> str:
        return self.reward(reward) + self.in_reward

    def at(self, cost: Costs) -> str:
        """Such as ` at a cost of 0.50`, and nothing for a task with no cost."""
        title = self.cost_titles[0]
        if self.has_limit:
            return f" where the {title} is {self.cost(cost)}"
        name = f" in {title}" if len(self.ends) == 1 and title != "cost" else ""
        return f" at a cost of {self.cost(cost)}{name}" if self.has_cost else ""
