"""How often what is said of a rule is wrong, where the truth is known.

Taking an offer costs 1 and earns its worth with some noise, so a threshold on the worth is optimal.
`rows` and `steps` measure a threshold on logs of one step and of four, beside the logging policy.
`simulator` and `campaign` ask whether `auto` beats an optimal rule. `gain` compares two rules.
"""

import logging
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd

import rl
from benchmarks.running import count_outcomes
from benchmarks.size import sized
from rl.reporting.incumbents import RULE
from rl.reporting.verdicts.incumbents import BEATS, BEATS_TUNED, KEEP_TUNED

STEPS, NOISE = 4, 0.5


class Offers(gym.Env[Any, Any]):
    observation_space, action_space = gym.spaces.Box(0, 1, (2,)), gym.spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.seen = self.np_random.random(2)
        return self.seen, {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        reward = action * (self.seen[0] + self.np_random.normal(0, NOISE))
        self.seen = self.np_random.random(2)
        return self.seen, reward, False, False, {"cost": action}


def threshold(seen: Any, least: float = 0.5, column: int = 0) -> int:
    return int(seen[column] > least)


def logs(episodes: int, steps: int, rng: np.random.Generator) -> pd.DataFrame:
    """The logger takes better offers more often, and does not record its probabilities."""
    worth, other, luck = rng.random((3, episodes * steps))
    taken = 1 * (luck < 0.2 + 0.6 * worth)
    table = pd.DataFrame({"worth": worth, "other": other, "action": taken, "cost": taken})
    table["reward"] = taken * (worth + rng.normal(0, NOISE, len(worth)))
    return table.assign(episode=np.arange(len(worth)) // steps) if steps > 1 else table


def misses(row: Any, **truths: float) -> dict[str, bool]:
    return {f"{k} missed": not row[f"{k}_low"] <= v <= row[f"{k}_high"] for k, v in truths.items()}


def trial(kind: str, seed: int) -> dict[str, Any]:
    logging.disable()
    rng, steps = np.random.default_rng(seed), 1 if kind in ("rows", "campaign") else STEPS
    least = rng.uniform(0.2, 0.8)
    rule, given = partial(threshold, least=least), dict[str, Any](seed=seed, workers=1)
    reward, cost = steps * (1 - least**2) / 2, steps * (1 - least)
    given |= {"env.horizon": steps} if steps > 1 else {"env.episode_key": "none"}
    if kind in ("rows", "steps"):
        row = rl.evaluate(rule, logs(sized(3000, 400) // steps, steps, rng), given).iloc[0]
        found = misses(row, reward=reward, cost=cost, gain=reward - steps * 0.3)
        return found | {"bound failed": row.budget < cost}
    if kind == "gain":  # over a rule that takes as many offers, but blindly
        given |= {"rule.function": partial(rule, column=1), "evaluate.episodes": 200}
        row = rl.evaluate(rule, Offers, given).iloc[0]
        return misses(row, reward=reward, gain=reward - cost / 2) | {
            "bound failed": row.budget < cost
        }
    given |= {"rule.function": rule, "budgets": [cost / 2, cost]}
    given |= {"rule.ranges": {"least": [0, 1]}} if seed % 2 else {}
    if kind == "simulator":
        given |= {"collect.episodes": 1000, "collect.rounds": 1, "learner.updates": 1500}
        given |= {"calibrate.episodes": 4000, "evaluate.episodes": 300}
    result = rl.fit(Offers if kind == "simulator" else logs(4000, 1, rng), given)
    own = result.baselines.set_index("baseline").loc[RULE.noun]
    assert result.verdict
    claims = result.verdict.headline in map(RULE.say, (BEATS, BEATS_TUNED, KEEP_TUNED))
    return {"gain claimed": claims, "saving claimed": own.cost_saved_low > 0}


def main() -> None:
    count_outcomes(__doc__, trial, ("rows", "steps", "gain", "simulator", "campaign"), 100)


if __name__ == "__main__":
    main()
