"""Tasks. Importing this registers the built-in ones: `gymnasium.make("rl.envs:Corridors-v0")`."""

from gymnasium import register

register("Corridors-v0", "rl.envs.tasks.corridors:CorridorsEnv", max_episode_steps=9)
register("SlotFilling-v0", "rl.envs.tasks.slot_filling:SlotFillingEnv", max_episode_steps=10)
register("RandomFinite-v0", "rl.envs.tasks.finite:RandomFiniteEnv")
register("PigChase-v0", "rl.envs.tasks.pig_chase:PigChaseEnv", max_episode_steps=25)
register("TwoWay-v0", "rl.envs.tasks.two_way:TwoWayEnv", max_episode_steps=15)
register("Stock-v0", "rl.envs.tasks.stock:StockEnv", max_episode_steps=14)
