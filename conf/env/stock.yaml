# A shop whose goods spoil, with two costs: waste and missed orders.
_target_: rl.envs.tasks.stock.Stock # env.costs picks among waste, missed and deliveries
