# Asynchronous actor-critic: online, for any actions, with a memory if asked.
_target_: rl.lab.agents.a3c.learner.A3c
