"""`auto` on public logs with one decision per row, beside what a practitioner would use.

Each split learns from one half of a file, plans the other for 10%, 30% and 50% of its rows, and is
judged there. Gains are per 100 rows, over the cheapest action.

hillstrom    Kevin Hillstrom's e-mail trial (MineThatData, 2008), beside two T-learners
starbucks    Starbucks's promotion exercise, as Udacity distributes it, likewise
information  the campaign in Kim Larsen's R package Information, likewise
routing      MMLU's questions with RouteLLM's record of two models, beside TF-IDF and the same
bills        ParetoBandit's three models and their bills, in its own splits, beside TF-IDF and ridge
commands     the CPU time of `brl fit` and of `rl.fit`, on Hillstrom's and ZOZO's Open Bandit sample
"""

import argparse
import logging
import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, Ridge
from sklearn.model_selection import KFold
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import rl
from benchmarks.size import few, sized
from rl.ops.knapsack import within_total
from rl.types import Array

SHARES = 0.1, 0.3, 0.5
ROWS = {"env.episode_key": "none"}
HILLSTROM: dict[str, Any] = ROWS | {
    "env.action_key": "segment",
    "env.reward_key": "visit",
    "env.ignore": ["conversion", "spend"],
    "env.prices": {"No E-Mail": 0, "Mens E-Mail": 1, "Womens E-Mail": 1},
}
STARBUCKS: dict[str, Any] = ROWS | {
    "env.action_key": "Promotion",
    "env.reward_key": "purchase",
    "env.ignore": ["ID"],
    "env.prices": {"No": 0, "Yes": 1},
}
INFORMATION: dict[str, Any] = ROWS | {
    "env.action_key": "TREATMENT",
    "env.reward_key": "PURCHASE",
    "env.ignore": ["UNIQUE_ID"],
    "env.prices": {0: 0, 1: 1},
}
MODELS, DOLLARS = ("llama", "mistral", "gemini"), (0.0001, 0.0003, 0.001, 0.003)  # a prompt
TREES: dict[str, Any] = {
    "n_estimators": 150,
    "learning_rate": 0.04,
    "num_leaves": 12,
    "min_child_samples": 40,
}
ROUTING: dict[str, Any] = {
    "env.outcomes": {"mixtral": "mixtral", "gpt4": "gpt4"},
    "env.prices": {"mixtral": 0, "gpt4": 1},
    "env.ignore": ["subject"],
}
OPEN_BANDIT = ROWS | {
    "env.action_key": "item_id",
    "env.reward_key": "click",
    "env.cost": "none",
    "env.propensity_key": "propensity_score",
}
_E_MAILS = "the table of Kevin Hillstrom's MineThatData E-Mail Analytics Challenge (2008)"
# For each part, the files that it reads, and where they come from.
SOURCES = {
    "hillstrom": {"*hillstrom.csv*": _E_MAILS},
    "starbucks": {"*starbucks.csv*": "Starbucks's promotion exercise, as Udacity distributes it"},
    "information": {"*information.csv*": "the campaign in Kim Larsen's R package Information"},
    "bills": {"*three_models.csv*": "ParetoBandit's example data, with a column for its split"},
    "routing": {"*routing.csv*": "RouteLLM's MMLU record, as prompt, subject, mixtral and gpt4"},
    "commands": {
        "hillstrom.csv.gz": _E_MAILS,
        "open_bandit.csv.gz": "ZOZO's sample of the Open Bandit Dataset",
    },
}
Found = dict[tuple[str, Any], float]


def best_first(predicted: Array, share: float) -> Array:
    gain, action = predicted[:, 1:].max(axis=1) - predicted[:, 0], np.zeros(len(predicted), int)
    chosen = np.argsort(-gain, kind="stable")[: min(int(share * len(gain)), np.sum(gain > 0))]
    action[chosen] = 1 + predicted[chosen, 1:].argmax(axis=1)
    return action


def judged(
    table: pd.DataFrame,
    settings: dict[str, Any],
    seed: int,
    halves: Any,
    scores: Array,
    rivals: dict[str, Array],
) -> Found:
    """`scores` are unbiased for each action's reward in each row of the second half."""
    (seen, unseen), arms = halves, pd.Index(settings["env.prices"])
    result, test = rl.fit(table.iloc[seen], settings | {"seed": seed}), table.iloc[unseen]
    gains, found = 100 * (scores - scores[:, :1]), Found()
    for share in SHARES:
        plan = result.policy.allocate(test, share * len(test))
        dial = result.policy.start(np.full(len(test), share), seed).act(test)
        plans = {"plan": arms.get_indexer(plan.action), "dial": arms.get_indexer(dial)}
        plans |= {name: best_first(predicted, share) for name, predicted in rivals.items()}
        found |= {(name, share): gains[np.arange(len(test)), a].mean() for name, a in plans.items()}
        found["what the plan expects", share] = 100 * plan.expected_gain.mean()
        found["at random", share] = share * gains.mean(axis=0).max()
    assert result.verdict
    return found | {("verdicts that find a gain", SHARES[0]): 1.0 * result.verdict.good}


def halves_of(table: pd.DataFrame, seed: int) -> list[Array]:
    return np.array_split(np.random.default_rng(seed).permutation(len(table)), 2)


def trial(table: pd.DataFrame, settings: dict[str, Any], codes: list[str], seed: int) -> Found:
    action, reward = settings["env.action_key"], settings["env.reward_key"]
    inputs = table.drop(columns=[action, reward, *settings["env.ignore"]])
    x = StandardScaler().fit_transform(pd.get_dummies(inputs.astype(dict.fromkeys(codes, str))))
    arm, y = pd.Index(settings["env.prices"]).get_indexer(table[action]), table[reward].to_numpy()

    logistic = partial(LogisticRegression, max_iter=1000)
    trees = partial(LGBMClassifier, **TREES, colsample_bytree=0.5, n_jobs=1, verbose=-1)

    def t_learner(seen: Array, unseen: Array, make: Callable[[], Any] = logistic) -> Array:
        each = (seen[arm[seen] == a] for a in range(arm.max() + 1))
        models = (make().fit(x[rows], y[rows]) for rows in each)
        return np.column_stack([model.predict_proba(x[unseen])[:, 1] for model in models])

    seen, unseen = halves = halves_of(table, seed)
    scores, own = np.empty((len(unseen), arm.max() + 1)), (np.arange(len(unseen)), arm[unseen])
    for rest, fold in KFold(5).split(unseen):
        scores[fold] = t_learner(unseen[rest], unseen[fold])
    scores[own] += (y[unseen] - scores[own]) * len(arm) / np.bincount(arm)[arm[unseen]]
    rivals = {"logistic": t_learner(seen, unseen), "LightGBM": t_learner(seen, unseen, trees)}
    return judged(table, settings, seed, halves, scores, rivals)


def routing(table: pd.DataFrame, seed: int) -> Found:
    seen, unseen = halves = halves_of(table, seed)
    words, right = (
        TfidfVectorizer(sublinear_tf=True, min_df=2),
        table[["mixtral", "gpt4"]].to_numpy(int),
    )
    x, new = (
        words.fit_transform(table.prompt.iloc[seen]),
        words.transform(table.prompt.iloc[unseen]),
    )
    tuned = {"Cs": [0.1, 0.3, 1, 3], "cv": 3, "scoring": "neg_log_loss", "l1_ratios": [0]}
    makers: dict[str, Callable[[], Any]] = {
        "TF-IDF, logistic": LogisticRegression,
        "the same, tuned": lambda: LogisticRegressionCV(**tuned, use_legacy_attributes=False),
    }
    rivals = {
        name: np.column_stack([make().fit(x, y).predict_proba(new)[:, 1] for y in right[seen].T])
        for name, make in makers.items()
    }
    return judged(table, ROUTING, seed, halves, right[unseen], rivals)


def bills(table: pd.DataFrame, seeds: range) -> None:
    """Each figure is the mean reward, and then the share of the total that was spent."""
    seen, unseen = (table[table.split == each].drop(columns="split") for each in ("train", "test"))
    names = [f"{model}_cost" for model in MODELS]
    settings = {
        "env.outcomes": dict(zip(MODELS, MODELS, strict=True)),
        "env.outcome_costs": dict(zip(MODELS, names, strict=True)),
    }
    totals = np.array(DOLLARS) * len(unseen)
    words = TfidfVectorizer(sublinear_tf=True, min_df=2)
    x, new = words.fit_transform(seen.prompt), words.transform(unseen.prompt)
    reward, cost = (Ridge(3).fit(x, seen[list(each)]).predict(new) for each in (MODELS, names))
    cost = np.maximum(cost, seen[names].min().to_numpy())
    plans = {"TF-IDF, ridge": [within_total(reward, cost, total) for total in totals]}
    for seed in seeds:
        policy = rl.fit(seen, settings | {"seed": seed}).policy
        each = (policy.allocate(unseen[["prompt"]], total).action for total in totals)
        plans[f"plan, seed {seed}"] = list(map(pd.Index(MODELS).get_indexer, each))
    every = np.arange(len(unseen))
    for name, actions in plans.items():
        earned = unseen[list(MODELS)].to_numpy()[every, actions].mean(axis=1)
        spent = unseen[names].to_numpy()[every, actions].sum(axis=1) / totals
        print(f"{name:<16}{earned.round(4)} {earned.mean():.4f}; {spent.round(3)}", flush=True)


def commands(folder: Path) -> None:
    for name, settings in ("hillstrom", HILLSTROM), ("open_bandit", OPEN_BANDIT):
        path = str(folder.resolve() / f"{name}.csv.gz")
        words = [f"{key}={value}" for key, value in settings.items()]
        programs = {
            "brl fit": ["-m", "rl.cli", "fit", path, *words],
            "a program that calls rl.fit": ["-c", f"import rl; rl.fit({path!r}, {settings})"],
        }
        for what, arguments in programs.items():
            with TemporaryDirectory() as scratch:
                before = sum(os.times()[2:4])
                subprocess.run(
                    [sys.executable, *arguments], cwd=scratch, check=True, capture_output=True
                )
            print(f"{name}: {what} takes {sum(os.times()[2:4]) - before:.1f} CPU s", flush=True)
        for _ in range(2):  # the first loads the libraries
            began = process_time()
            rl.fit(path, settings)
        print(f"{name}: rl.fit alone takes {process_time() - began:.1f} CPU s", flush=True)


def main() -> None:
    splitters: dict[str, Callable[[pd.DataFrame, int], Found]] = {
        "hillstrom": lambda table, seed: trial(table, HILLSTROM, [], seed),
        "starbucks": lambda table, seed: trial(
            table, STARBUCKS, ["V1", "V4", "V5", "V6", "V7"], seed
        ),
        "information": lambda table, seed: trial(table, INFORMATION, [], seed),
        "routing": routing,
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "folder", nargs="?", type=Path, default=Path(), help="with hillstrom.csv.gz, and so on"
    )
    parser.add_argument("--only", nargs="+", choices=SOURCES, default=few(SOURCES))
    parser.add_argument("--splits", type=int, default=sized(16, 2))
    parser.add_argument("--first-split", type=int, default=0, help="develop from 100 up")
    options = parser.parse_args()
    logging.getLogger("rl").setLevel(logging.ERROR)
    for name in options.only:
        for pattern, source in SOURCES[name].items():
            if not any(options.folder.glob(pattern)):
                sys.exit(f"Name a FOLDER that holds {pattern}, which is {source}.")
    for name in options.only:
        if name == "commands":
            commands(options.folder)
            continue
        table = pd.read_csv(next(options.folder.glob(*SOURCES[name])))
        seeds = range(options.first_split, options.first_split + options.splits)
        if name == "bills":
            bills(table, seeds)
            continue
        each = pd.DataFrame([pd.Series(splitters[name](table, seed)) for seed in seeds])
        means = each.T.groupby(level=0).mean().T
        shown = each.mean().unstack().assign(mean=means.mean())
        shown["error of the gap to the plan"] = means.sub(means["plan"], axis=0).sem()
        print(name, shown.round(3).to_string(na_rep=""), sep="\n", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
