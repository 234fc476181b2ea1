# Asynchronous actor-critic: online, for any actions, with a memory if asked.
_target_: rl.learners.a3c.settings.A3c
