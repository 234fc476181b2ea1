"""Explore a simulator, or read logs, and store the transitions."""

from rl.data.files import write_record
from rl.data.risk import Risk
from rl.data.summaries import COLLECTED, LOGGED_SETS, MODELS, TRANSITIONS
from rl.data.transitions import write_transitions
from rl.envs.base import LogSource
from rl.learners.exploration.rounds import Collect
from rl.logs.settings import Offline
from rl.models.tabular.models import save_models
from rl.stages.call import Call
from rl.stages.entry import main
from rl.stages.sources import tuned_rule
from rl.steps.collect import collect, split_logs


def run(call: Call) -> None:
    if isinstance(env := call.choice("env"), LogSource):
        share, risk = call.section("offline", Offline).held_out, call.section("risk", Risk)
        splits, summary = split_logs(env.data, share, risk, call.context)
        for name, batch in zip(LOGGED_SETS, splits, strict=False):
            call.out.put(name, batch, write_transitions)
        if splits.models:
            call.out.put(MODELS, splits.models, save_models)
    else:
        explorer = call.choice("explorer") if call.settings["explorer"] else None
        exploring = call.section("collect", Collect), explorer
        batch, summary = collect(env, *exploring, call.context, tuned_rule(call))
        call.out.put(TRANSITIONS, batch, write_transitions)
    call.out.put(COLLECTED, summary, write_record)


if __name__ == "__main__":
    main("collect")
