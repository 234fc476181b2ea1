"""Grid2Op for 8 hours. Reward: steps survived. Cost: steps with a line over 90%, or in a blackout.

pip install --no-deps grid2op==1.12.6 lightsim2grid pandapower deepdiff geojson colorama \
    orderly-set pandera typeguard typing-inspect mypy_extensions
"""

import sys

sys.modules.setdefault("gym", None)  # simglucose's gym 0.9 would break grid2op.gym_compat

import grid2op
from grid2op.gym_compat import BoxGymObsSpace, DiscreteActSpace, GymEnv
from lightsim2grid import LightSimBackend

SETTINGS = {"env.horizon": 96, "env.max_cost": 96, "budgets": [2, 5, 15]}
SETTINGS["env.reset_ranges"] = {"time serie id": [0, 19], "init ts": [2, 1899]}
SETTINGS |= {"env.reward": lambda terminated: not terminated, "env.cost_persists": True}
SETTINGS["env.cost"] = lambda terminated, env: terminated or env.init_env.get_obs().rho.max() > 0.9
SETTINGS["rule.function"] = lambda observation: 0  # its own action of doing nothing


def SOURCE():
    grid = grid2op.make("rte_case5_example", test=True, backend=LightSimBackend())
    env = GymEnv(grid)
    env.observation_space = BoxGymObsSpace(grid.observation_space, ["load_p", "rho", "topo_vect"])
    env.action_space = DiscreteActSpace(grid.action_space, ["set_bus"])
    return env
