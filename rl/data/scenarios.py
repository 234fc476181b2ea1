"""What a policy and its results record of the scenarios that a user listed."""

from dataclasses import dataclass

from rl.data.costs import Costs

UNIT = "unit"  # a column of episodes, where they are not the independent units themselves


@dataclass(frozen=True)
class Split:
    """Which half of which lists a policy learned from."""

    lists: str  # their key
    seed: int


@dataclass(frozen=True)
class ScenarioMean:
    """What one budget earns and costs in one scenario."""

    budget: Costs
    name: str
    reward: float
    cost: Costs
    episodes: int
    is_held_out: bool


@dataclass(frozen=True)
class ScenarioSummary:
    listed: int
    is_world: bool  # there are no others
    units: int | None  # the independent ones that were played, if they are a sample
    is_split: bool  # some of a sample trained, and count in no figure
    worst: tuple[ScenarioMean, ...]  # of each budget, the worst first

    def worst_at(self, budget: Costs) -> list[ScenarioMean]:
        return [each for each in self.worst if each.budget == budget]
