"""Who gets what, in a few readable groups: a shallow tree that imitates a one-step policy."""

from collections.abc import Iterator

import numpy as np

from rl.data.costs import Costs
from rl.data.summaries import ActionGroup
from rl.data.transitions import Transitions
from rl.deploy.policy import Policy, on_dial
from rl.evidence.one_step.groups import groups_by
from rl.types import Array

MAX_ROWS = 10_000
MAX_GROUPS = 7
LEAST_SHARE = 0.01  # of the rows, in one group
LEAST_IMPROVEMENT = 0.01  # in the tree's impurity, for a split


def action_groups(
    policy: Policy, batch: Transitions, budgets: list[Costs]
) -> Iterator[ActionGroup]:
    """For each budget, groups of the batch's rows that mostly get one action."""
    batch = batch.representative(MAX_ROWS)
    for budget in budgets:
        player = on_dial(policy, budget, len(batch), np.random.default_rng(0))
        yield from _imitating(player.choose(batch.observation, batch.allowed), batch, budget)


def _imitating(chosen: Array, batch: Transitions, budget: Costs) -> Iterator[ActionGroup]:
    from sklearn.tree import DecisionTreeClassifier  # scikit-learn is slow to import

    def usual(inside: Array) -> int:
        return int(np.bincount(chosen[inside]).argmax())

    # A rare action counts for more, or the tree would say only that most rows get the other.
    counts = dict(zip(*np.unique(chosen, return_counts=True), strict=True))
    tree = DecisionTreeClassifier(
        max_leaf_nodes=MAX_GROUPS,
        min_samples_leaf=LEAST_SHARE,
        min_impurity_decrease=LEAST_IMPROVEMENT,
        class_weight={action: count**-0.5 for action, count in counts.items()},
        random_state=0,
    )
    for group in groups_by(tree, batch.task.layout, batch.observation, chosen, usual):
        inside = group.holds(batch.observation)
        action = usual(inside)
        agreement = float(np.mean(chosen[inside] == action))
        label = batch.task.actions.label(action)
        yield ActionGroup(budget, str(group), float(inside.mean()), label, agreement)
