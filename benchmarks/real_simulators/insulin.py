"""simglucose's adult#001 for a day. Reward: minutes up to 180 mg/dL. Cost: minutes below 70.

pip install --no-deps simglucose==0.2.11 gym==0.9.4 six pathos dill multiprocess pox ppft
pip install "setuptools<80"
"""

from simglucose.controller.basal_bolus_ctrller import BBController
from simglucose.envs import T1DSimGymnaisumEnv
from simglucose.simulation.env import Observation

CONTROLLER = BBController()


def basal_bolus(observation, info, basal=1.0, bolus=1.0):
    dose = CONTROLLER.policy(Observation(observation.item()), 0, False, **info)
    return [min(basal * dose.basal + bolus * dose.bolus, 30)]


SOURCE = T1DSimGymnaisumEnv
SETTINGS = {
    "env.kwargs.patient_name": "adult#001",
    "env.horizon": 480,
    "env.rebuild": True,  # its reset ignores the seed
    "env.reward": lambda info: 3.0 * (info["bg"] <= 180),
    "env.cost": lambda info: 3.0 * (info["bg"] < 70),
    "env.cost_persists": True,  # a coma lasts all day
    "budgets": [5, 15, 60],
    "rule.function": basal_bolus,
    "rule.ranges": {"basal": [0.0, 2.0], "bolus": [0.0, 2.0]},
}
