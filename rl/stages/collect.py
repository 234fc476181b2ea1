"""Explore a simulator, or read logs, and store the transitions."""

import logging
from dataclasses import replace

from rl.data.files import write_record
from rl.data.risk import Risk
from rl.data.summaries import COLLECTED, LOGGED_SETS, MODELS, TRANSITIONS, Collected
from rl.data.transitions import write_transitions
from rl.envs.base import LoggedData, LogSource
from rl.evidence.one_step.models import models_for
from rl.logs.overview import coverage_warnings
from rl.logs.settings import Offline
from rl.logs.splitting import split
from rl.models.tabular.models import save_models
from rl.ops.seeds import stream
from rl.rollouts.checks import check_max_cost
from rl.stages.call import Call
from rl.stages.entry import main
from rl.stages.sources import goal_of, source_of

log = logging.getLogger(__name__)


def run(call: Call) -> None:
    env = call.choice("env")
    if isinstance(env, LogSource):
        return _split_logs(call, env.data)
    explore = source_of(call).explore
    assert explore
    batch, collected = explore(env, goal_of(call))
    call.out.put(TRANSITIONS, batch, write_transitions)
    call.out.put(COLLECTED, collected, write_record)


def _split_logs(call: Call, logs: LoggedData) -> None:
    for note in logs.notes:
        log.info("%s", note)
    check_max_cost(logs.batch.task, logs.batch.totals(logs.batch.cost))
    if logs.batch.outcome_costs is not None:
        check_max_cost(logs.batch.task, logs.batch.outcome_costs.reshape(-1, 1))
    held_out = call.section("offline", Offline).held_out
    splits = split(logs.batch, held_out, stream(call.context.seed, "split"))
    for name, batch in zip(LOGGED_SETS, (splits.training, splits.held_out), strict=True):
        call.out.put(name, batch, write_transitions)
    collected = Collected.of(splits.training, (*logs.warnings, *coverage_warnings(logs.batch)))
    collected = replace(collected, returns=Collected.of(logs.batch, ()).returns)
    call.out.put(COLLECTED, collected, write_record)
    if models := models_for(splits, call.section("risk", Risk)):
        call.out.put(MODELS, models, save_models)


if __name__ == "__main__":
    main("collect")
