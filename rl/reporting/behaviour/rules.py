"""A few readable rules for who gets what: a shallow tree that imitates a one-step policy."""

from collections.abc import Iterator

import numpy as np

from rl.data.costs import Costs
from rl.data.summaries import Rule
from rl.data.transitions import Transitions
from rl.deploy.policy import Policy, on_dial
from rl.evidence.one_step.groups import groups_by
from rl.types import Array

MAX_ROWS, MAX_RULES, LEAST_SHARE, LEAST_IMPROVEMENT = 10_000, 7, 0.01, 0.01


def rules_for(policy: Policy, batch: Transitions, budgets: list[Costs]) -> Iterator[Rule]:
    batch = batch.representative(MAX_ROWS)
    for budget in budgets:
        player = on_dial(policy, budget, len(batch), np.random.default_rng(0))
        yield from _imitating(player.choose(batch.observation, batch.allowed), batch, budget)


def _imitating(chosen: Array, batch: Transitions, budget: Costs) -> Iterator[Rule]:
    from sklearn.tree import DecisionTreeClassifier  # scikit-learn is slow to import

    def usual(inside: Array) -> int:
        return int(np.bincount(chosen[inside]).argmax())

    # A rare action counts for more, or the rules would say only that most rows get the other.
    counts = dict(zip(*np.unique(chosen, return_counts=True), strict=True))
    tree = DecisionTreeClassifier(
        max_leaf_nodes=MAX_RULES,
        min_samples_leaf=LEAST_SHARE,
        min_impurity_decrease=LEAST_IMPROVEMENT,
        class_weight={action: count**-0.5 for action, count in counts.items()},
        random_state=0,
    )
    for group in groups_by(tree, batch.task.layout, batch.observation, chosen, usual):
        action = usual(inside := group.holds(batch.observation))
        agreement, label = (
            float(np.mean(chosen[inside] == action)),
            batch.task.actions.label(action),
        )
        yield Rule(budget, str(group), float(inside.mean()), label, agreement)
