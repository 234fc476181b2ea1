"""Explore a simulator, or read logs, and store the transitions."""

import logging
from dataclasses import replace

from rl.data.files import write_record
from rl.data.risk import Risk
from rl.data.summaries import COLLECTED, LOGGED_SETS, MODELS, TRANSITIONS, Collected
from rl.data.transitions import Transitions, write_transitions
from rl.envs.base import LoggedData, LogSource
from rl.evidence.one_step.models import models_for
from rl.logs.overview import coverage_warnings
from rl.logs.settings import Offline
from rl.logs.splitting import share_of_a_sample, split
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
    _checked(logs.batch)
    held_out = call.section("offline", Offline).held_out
    if logs.further and not held_out:
        held_out = share_of_a_sample(logs.batch)
    splits = split(logs.batch, held_out, stream(call.context.seed, "split"))
    for name, batch in zip(LOGGED_SETS, (splits.training, splits.held_out), strict=True):
        call.out.put(name, batch, write_transitions)
    collected = Collected.of(splits.training, (*logs.warnings, *coverage_warnings(logs.batch)))
    collected = replace(collected, returns=Collected.of(logs.batch, ()).returns)
    call.out.put(COLLECTED, collected, write_record)
    stream_of_rows = logs.further
    further = (lambda: map(_checked, stream_of_rows())) if stream_of_rows else None
    if models := models_for(splits, call.section("risk", Risk), further):
        call.out.put(MODELS, models, save_models)


def _checked(batch: Transitions) -> Transitions:
    check_max_cost(batch.task, batch.totals(batch.cost))
    if batch.outcome_costs is not None:
        check_max_cost(batch.task, batch.outcome_costs.reshape(-1, 1))
    return batch


if __name__ == "__main__":
    main("collect")
