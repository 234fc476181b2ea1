# Asynchronous actor-critic: online, for any actions, with a memory if asked.
_target_: rl.learners.online.a3c.learner.A3c
