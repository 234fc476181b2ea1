"""100 calls, worth 1 or 3. Each that waits over 2 minutes costs 1. pip install ciw==3.2.7"""

import ciw
from gymnasium.spaces import Box, Discrete

import rl


def simulate(decide, seed):  # from_callback seeds Ciw's generators
    def turn_away(at_agents, Q, **_):
        worth = 3 if ciw.rng.random() < 0.3 else 1
        admit = decide([at_agents, Q.nodes[2].number_of_individuals, worth])
        decide.add(reward=worth * admit)
        return 1 - admit

    def leave(call, completed=True):
        decide.add(cost=sum(record.waiting_time for record in call.data_records) > 2)

    arrivals = ciw.dists.Sequential([*ciw.rng.exponential(1 / 3.2, 100), float("inf")])
    centre = {"number_of_servers": [3, 2], "routing": [[0.0, 0.5], [0.0, 0.0]]}
    centre["service_distributions"] = [ciw.dists.Exponential(1), ciw.dists.Lognormal(0, 0.8)]
    queues = ciw.Simulation(ciw.create_network([arrivals, None], [turn_away, None], **centre))
    queues.nodes[-1].accept = leave
    queues.simulate_until_max_time(1000)  # long after the last call has left


def head_count(observation, most: int = 8):
    return int(observation[0] + observation[1] < most)


SOURCE = rl.from_callback(simulate, Box(0, 100, (3,)), Discrete(2))
RULE = {"rule.function": head_count, "rule.ranges": {"most": [3, 20]}}
SETTINGS = {"env.horizon": 100, "budgets": [2, 5, 15]} | RULE
