"""EV2Gym's car park of 25 chargers. Reward: profit. Cost: overload, and unhappy drivers.

pip install ev2gym==2.0.0 "setuptools<80" && pip install --no-deps multicopula
"""

from pathlib import Path

import ev2gym
from ev2gym.baselines.heuristics import ChargeAsLateAsPossible
from ev2gym.models.ev2gym_env import EV2Gym
from ev2gym.rl_agent import cost, state

SOURCE = EV2Gym
SETTINGS = {
    "env.kwargs": {
        "config_file": "ev2gym/example_config_files/V2GProfitPlusLoads.yaml",
        "seed": 0,  # the site's loads are drawn from it, once
        "state_function": state.V2G_profit_max_loads,
        "reward_function": cost.ProfitMax_TrPenalty_UserIncentives_safety,
        "cost_function": cost.transformer_overload_usrpenalty_cost,
    },
    "env.build_in": Path(ev2gym.__file__).parents[1],  # its paths are relative
    "env.horizon": 112,
    "env.restore": ["transformers"],  # an episode overwrites their forecasts
    "env.cost_attribute": "cost",  # the last step's info has none
    "budgets": [100, 1000, 5000],
    "rule.function": lambda observation, env: ChargeAsLateAsPossible().get_action(env),
}
