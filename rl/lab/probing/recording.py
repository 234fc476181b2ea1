"""Record a policy's hidden states in a simulator, each with a label from `info`."""

from contextlib import closing
from dataclasses import replace
from functools import partial

from rl.data.context import Context
from rl.data.summaries import Evaluated
from rl.deploy.policy import Policy
from rl.envs.base import Environment
from rl.evidence.simulator.episodes import Evaluate
from rl.lab.probing.hidden_states import Recorder, Recording, state_readers
from rl.ops.seeds import derive
from rl.rollouts.players import at_setting

MAX_EPISODES = 5000


def record(
    policy: Policy, env: Environment, settings: Evaluate, summary: Evaluated, context: Context
) -> tuple[Recording | None, Evaluated]:
    """The states of the dial's boldest setting. If there are none, the summary says why."""

    def nothing(reason: str) -> tuple[None, Evaluated]:
        return None, replace(
            summary, warnings=(*summary.warnings, f"{reason}, so nothing was probed.")
        )

    assert settings.label
    family, boldest = policy.family, policy.certificate.corners[-1].setting
    seed = derive(context.seed, "record")
    if not (readers := state_readers(family, boldest, policy.autoencoder, seed)):
        return nothing("A table has no hidden states")
    with closing(env.open()) as simulator:
        recorder = Recorder(simulator, readers, settings.label, settings.recorded_steps)
        found = recorder.record(
            partial(at_setting, family, boldest),
            min(settings.episodes_for(None, env.batched), MAX_EPISODES),
            seed,
        )
    if len(set(found.label)) < 2:
        return nothing(f"{settings.label} never varied in the recorded steps")
    return found, summary
