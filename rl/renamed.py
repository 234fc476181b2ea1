"""The names that earlier releases stored or that users' config files hold, and their names today.

Rows are only ever added, since stored policies and results must open in every later release.
"""

RENAMED = {
    # Kinds of family, in a policy's family.json.
    "team": "controllers",
    # Sections of the settings.
    "family": "variants",
    # Modules, in a `_target_` or an `env.id`.
    "rl.envs.bit_flipping": "rl.envs.tasks.bit_flipping",
    "rl.envs.classic": "rl.envs.tasks.classic",
    "rl.envs.corridors": "rl.envs.tasks.corridors",
    "rl.envs.cue": "rl.envs.tasks.cue",
    "rl.envs.finite": "rl.envs.tasks.finite",
    "rl.envs.minigrid": "rl.envs.tasks.minigrid",
    "rl.envs.pig_chase": "rl.envs.tasks.pig_chase",
    "rl.envs.slot_filling": "rl.envs.tasks.slot_filling",
    "rl.envs.two_way": "rl.envs.tasks.two_way",
    "rl.learners.a3c.settings": "rl.learners.online.a3c.learner",
    "rl.learners.bftq": "rl.learners.fitted.bftq",
    "rl.learners.dqn": "rl.learners.online.dqn",
    "rl.learners.drqn": "rl.learners.online.drqn",
    "rl.learners.ftq": "rl.learners.fitted.ftq",
    "rl.learners.mftq": "rl.learners.fitted.mftq",
    "rl.learners.q_table": "rl.learners.online.q_table",
    "rl.learners.sb3.algorithms": "rl.learners.online.sb3.algorithms",
}


def current_name(name: str) -> str:
    """Today's form of a name, or of a dotted path or `module:Class` that begins with one."""
    for old, new in RENAMED.items():
        if name == old or name.startswith((f"{old}.", f"{old}:")):
            return new + name.removeprefix(old)
    return name


def current_target(target: str) -> str:
    """The same for a reference to code. A user's own file may be called team.py."""
    return current_name(target) if target.startswith("rl.") else target
