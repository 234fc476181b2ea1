"""`uplift` on Kevin Hillstrom's e-mail trial (MineThatData, 2008), beside two T-learners.

Each split learns from one half of the file, and is judged doubly robustly on the other.
"""

import argparse
import logging
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import rl
from rl.types import Array

ARMS = pd.Index(["No E-Mail", "Mens E-Mail", "Womens E-Mail"])
SETTINGS = {
    "env.episode_key": "none",
    "env.action_key": "segment",
    "env.reward_key": "visit",
    "env.ignore": ["conversion", "spend"],
    "env.prices": dict(zip(ARMS, (0, 1, 1), strict=True)),
}
BUDGETS = 0.1, 0.3, 0.5
DRAWS = 5  # of the dial's lottery between two settings


def logistic() -> Any:
    return make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))


def boosted() -> Any:
    return HistGradientBoostingClassifier(max_depth=3, early_stopping=True, random_state=0)


def t_learner(make: Any, x: Array, table: pd.DataFrame, seen: Array, unseen: Array) -> Array:
    arms = (seen[table.segment.to_numpy()[seen] == arm] for arm in ARMS)
    models = (make().fit(x[rows], table.visit.to_numpy()[rows]) for rows in arms)
    return np.column_stack([model.predict_proba(x[unseen])[:, 1] for model in models])


def best_first(predicted: Array, budget: float) -> Array:
    gain = predicted[:, 1:].max(axis=1) - predicted[:, 0]
    mailed = (gain > max(0, np.quantile(gain, 1 - budget))) * 1
    return mailed * (1 + predicted[:, 1:].argmax(axis=1))


def one_split(table: pd.DataFrame, seed: int) -> dict[tuple[str, float], float]:
    x = pd.get_dummies(table.drop(columns=["segment", "visit", "conversion", "spend"]), dtype=float)
    x, rng = x.to_numpy(float), np.random.default_rng(seed)
    seen, unseen = np.array_split(rng.permutation(len(table)), 2)
    test, scores = table.iloc[unseen], np.empty((len(unseen), len(ARMS)))
    for rest, own in KFold(5).split(unseen):
        scores[own] = t_learner(logistic, x, table, unseen[rest], unseen[own])
    rows, logged = np.arange(len(test)), ARMS.get_indexer(test.segment)
    scores[rows, logged] += len(ARMS) * (test.visit.to_numpy() - scores[rows, logged])

    policy, found = rl.fit(table.iloc[seen], SETTINGS | {"seed": seed}).policy, dict[Any, float]()
    rivals = {
        make.__name__: t_learner(make, x, table, seen, unseen) for make in (logistic, boosted)
    }
    for budget in BUDGETS:
        actors = (policy.start(np.full(len(test), budget), draw) for draw in range(DRAWS))
        plans = {
            "dial": np.array([ARMS.get_indexer(actor.act(test)) for actor in actors]),
            "allocate": ARMS.get_indexer(policy.allocate(test, budget * len(test)).action),
        } | {f"{name} T-learner": best_first(each, budget) for name, each in rivals.items()}
        found |= {(name, budget): scores[rows, plan].mean() for name, plan in plans.items()}
        found["men's e-mail at random", budget] = scores.mean(axis=0) @ [1 - budget, budget, 0]

    # A pilot: 92% got no e-mail, and 8% one of the two.
    mailed = table.segment != ARMS[0]
    few = table[mailed].sample(round((~mailed).sum() * 8 / 92), random_state=seed)
    policy = rl.fit(pd.concat([table[~mailed], few]), SETTINGS | {"seed": seed}).policy
    actions = policy.start(np.ones(len(table)), 0).act(table)
    return found | {("share mailed after a 92/8 pilot", 1.0): (actions != ARMS[0]).mean()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="the trial, as CSV")
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--first-split", type=int, default=0, help="develop from 100 up")
    options = parser.parse_args()
    logging.getLogger("rl").setLevel(logging.ERROR)
    table, first = pd.read_csv(options.file), options.first_split
    each = pd.DataFrame([pd.Series(one_split(table, first + i)) for i in range(options.splits)])
    print(each.mean().unstack().round(4).to_string(na_rep=""))
    print("By split:", each.iloc[:, -1].round(3).tolist())


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
