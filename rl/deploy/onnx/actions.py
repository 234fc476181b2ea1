"""Each kind of family's `act`, as part of an ONNX graph."""

from functools import singledispatch
from math import inf
from typing import Any, NamedTuple

import ndonnx as ndx
import numpy as np

from rl.data.actions import Actions
from rl.deploy.onnx import tabular
from rl.deploy.onnx.inputs import ONNX, Observation, by_action, lookup, network_inputs, product, run
from rl.errors import InputError
from rl.families.base import Family
from rl.families.budget import BudgetFamily
from rl.families.conditioned import ConditionedFamily
from rl.families.constant import ConstantFamily
from rl.families.controllers import ControllerFamily
from rl.families.copy import DRAWN, CopyFamily
from rl.families.limited import CAPPED, LimitedFamily
from rl.families.multiplier import MultiplierFamily
from rl.families.on_policy import OnPolicyFamily, output_places
from rl.families.pool import PooledFamily
from rl.families.q_values import ValueFamily
from rl.families.table import TIE, TableFamily
from rl.families.uplift import UpliftFamily
from rl.models.controllers import INPUT_CLIP, NetworkController
from rl.models.network import lstm_step
from rl.ops import portable

HULL_ROUNDS = 16  # a round about halves the corners left, so this is several times enough
NO_ONNX_FORM = "This kind of policy has no ONNX form. Run it with rl.load_policy."


class State(NamedTuple):
    """The graph's values before the action, with a row for each episode."""

    observation: Observation
    step: Any
    allowed: Any
    knob: Any
    draw: Any  # [n, 1], uniform
    memory: Any  # None for a policy without one
    total: Any = None  # the cost so far, for a policy with a limit


@singledispatch
def outputs_of(family: Family, state: State) -> dict[str, Any]:
    """The graph's `action`, `next_knob` and any `next_memory`."""
    raise InputError(NO_ONNX_FORM)


@outputs_of.register
def _of_controllers(family: ControllerFamily, state: State) -> dict[str, Any]:
    actions = family.task.actions
    outputs = None
    memory = state.memory
    for k, controller in enumerate(family.controllers):
        if not isinstance(controller, NetworkController):
            raise InputError(NO_ONNX_FORM)
        x = network_inputs(controller.features, state.observation.expanded(), state.step)
        plays = state.knob[:, None] == k
        if controller.normalisation is not None:
            mean, deviation = (ndx.asarray(row) for row in controller.normalisation)
            x = ndx.clip((x - mean) / deviation, -INPUT_CLIP, INPUT_CLIP).astype(ndx.float32)
        if memory is None:
            y = run(controller.actor, x)
        else:
            y, after = lstm_step(
                controller.actor.shape, controller.actor.weights, x, state.memory, ONNX
            )
            memory = ndx.where(plays, after, memory)
        y = ndx.clip(y, -controller.limit, controller.limit) if controller.limit else y
        y = ndx.tanh(y) if controller.output == "squashed" else y
        outputs = y if outputs is None else ndx.where(plays, y, outputs)
    if actions.continuous:
        action = _continuous(actions, outputs)
    else:
        best = portable.best(ndx, outputs, state.allowed)[:, 0]
        action = lookup(actions.decode(np.arange(len(actions))), best)
    found = _keeping_the_knob(action, state)
    return found if memory is None else found | {"next_memory": memory}


@outputs_of.register
def _of_conditioned(family: ConditionedFamily, state: State) -> dict[str, Any]:
    inputs = network_inputs(family.features, state.observation.expanded(), state.step)
    condition = lookup(family.conditions[:, None], state.knob.astype(ndx.int64))
    outputs = run(family.actor, ONNX.join([inputs, condition]))[:, : len(family.task.actions)]
    return _keeping_the_knob(_continuous(family.task.actions, ndx.tanh(outputs)), state)


def _continuous(actions: Actions, outputs: Any) -> Any:
    """As `Actions.decode` does."""
    low, high = (ndx.asarray(bound.copy()) for bound in actions.span)
    values = low + (ndx.clip(outputs, -1, 1) + 1) * ((high - low) / 2)
    if actions.parts:
        values = ndx.where(ndx.asarray(actions.is_whole), ndx.floor(values + 0.5), values)
    values = ndx.minimum(values, ndx.asarray(np.array(actions.high)))
    return ndx.reshape(values.astype(getattr(ndx, actions.dtype)), (-1, *actions.shape))


def by_part(actions: Actions, action: Any) -> dict[str, Any]:
    """The graph's `action` or, for a Dict or a Tuple, an output for each of its parts."""
    return {
        ".".join(map(str, ("action", *part.path))): ndx.reshape(
            action[:, at].astype(getattr(ndx, part.dtype)), (-1, *part.shape)
        )
        for part, at in actions.places.items()
    } or {"action": action}


@outputs_of.register
def _of_on_policy(family: OnPolicyFamily, state: State) -> dict[str, Any]:
    seen = state.observation
    actions = family.task.actions
    if (x := seen.measured) is not None:
        size = ndx.abs(x).astype(ndx.float64)  # not every runtime has an arcsinh
        tamed = ndx.log(size + ndx.sqrt(size * size + 1)).astype(ndx.float32)
        seen = seen._replace(measured=ndx.sign(x) * tamed)
    inputs = network_inputs(family.features, seen.expanded(), state.step)
    condition = lookup(family.conditions, state.knob.astype(ndx.int64))
    outputs = run(family.actor, ONNX.join([inputs, condition]))
    if not actions.continuous:
        return _most_liked(family, outputs, state)
    amounts, choices = output_places(actions)
    each_amount = (outputs[:, i : i + 1] for i in range(amounts))
    each_choice = iter(choices)
    numbers = [
        (2 * ndx.argmax(outputs[:, next(each_choice)], axis=1, keepdims=True) + 1).astype(
            ndx.float32
        )
        / count
        - 1
        if count
        else next(each_amount)
        for count in actions.options.tolist()
    ]
    return _keeping_the_knob(_continuous(actions, ONNX.join(numbers)), state)


@outputs_of.register
def _of_budgets(family: BudgetFamily, state: State) -> dict[str, Any]:
    (reward, cost), present = _points(family, state)
    budget = state.knob[:, None]
    action_of, head_of = _numbering(family)
    present = present & ((budget > -inf) | ndx.asarray(head_of == 0))
    floor = portable.least_budget(ndx, cost, reward, present, family.max_multiplier.item())
    cost, reward, floor = (value.astype(ndx.float64) for value in (cost, reward, floor))
    low, high, p_high = portable.mixtures(
        ndx, cost, reward, present, ndx.maximum(budget, floor), HULL_ROUNDS
    )
    point = ndx.where(state.draw < p_high, high, low)[:, 0]
    time = _time(family, state)
    next_knob = lookup(family.grid.ravel(), time * family.heads + lookup(head_of, point))
    return {"action": lookup(family.task.actions.decode(action_of), point), "next_knob": next_knob}


@outputs_of.register
def _of_multipliers(family: MultiplierFamily, state: State) -> dict[str, Any]:
    (reward, *costs), present = _points(family, state)
    action_of, head_of = _numbering(family)
    penalised = reward.astype(ndx.float64)
    for multipliers, cost in zip(family.by_cost, costs, strict=True):
        penalised = penalised - ndx.asarray(multipliers[head_of]) * cost
    among = present & (state.knob[:, None] == ndx.asarray(head_of.astype(float)))
    best = portable.best(ndx, penalised, among)[:, 0]
    return _keeping_the_knob(lookup(family.task.actions.decode(action_of), best), state)


@outputs_of.register
def _of_uplift(family: UpliftFamily, state: State) -> dict[str, Any]:
    models = family.models
    inputs = tabular.encoded(models.encoding, state.observation)
    *signals, probabilities = (
        tabular.predicted(ensemble, inputs)
        for ensemble in (models.rewards, *models.costs, models.logging.probabilities)
    )
    supported = ndx.asarray(models.tried) & (probabilities >= ndx.asarray(models.logging.least))
    penalised, *costs = (
        ndx.where(supported, values, ndx.asarray(worst.copy()))
        for values, worst in zip(signals, models.worst(family.task.is_priced).T, strict=True)
    )
    if models.default is not None:
        is_alone = ndx.sum(supported.astype(ndx.int64), axis=1, keepdims=True) < 2
        is_default = ndx.asarray(np.arange(len(models.tried)) == models.default)
        penalised = ndx.where(is_alone & is_default, models.best_reward(), penalised)
    if (task := family.task).row_prices:
        amounts = ndx.asarray(np.array(task.actions.values if task.is_dose else [1], float))
        costs = [by_action(task.layout, state.observation, task.row_prices) * amounts]
    multipliers = lookup(family.multipliers, state.knob.astype(ndx.int64))
    for i, cost in enumerate(costs):
        least = ndx.min(ndx.where(state.allowed, cost, inf), axis=1, keepdims=True)
        penalised = penalised - multipliers[:, i : i + 1] * (cost - least)
    return _most_liked(family, penalised, state)


@outputs_of.register
def _of_copy(family: CopyFamily, state: State) -> dict[str, Any]:
    actions = family.task.actions
    inputs = network_inputs(family.features, state.observation.expanded(), state.step)
    outputs = run(family.network, inputs)
    if actions.continuous:
        return _keeping_the_knob(_continuous(actions, outputs), state)
    outputs = ndx.where(state.allowed, outputs, -inf).astype(ndx.float64)
    odds = ndx.exp(outputs - ndx.max(outputs, axis=1, keepdims=True))
    below = odds @ ndx.asarray(np.triu(np.ones((len(actions), len(actions)))))
    is_past = (below > state.draw * below[:, -1:]).astype(ndx.float64)
    drawn = is_past - ndx.asarray(np.arange(len(actions)) / len(actions))
    return _most_liked(family, ndx.where(state.knob[:, None] == DRAWN, drawn, odds), state)


@outputs_of.register
def _of_constants(family: ConstantFamily, state: State) -> dict[str, Any]:
    numbers = np.arange(len(family.task.actions))
    liking = np.where(numbers == family.actions[:, None], 1.0, -numbers)
    return _most_liked(family, lookup(liking, state.knob.astype(ndx.int64)), state)


@outputs_of.register
def _of_table(family: TableFamily, state: State) -> dict[str, Any]:
    origin, weight, bias = family.cells.affine
    seen = state.observation
    distances = seen.checked * ndx.asarray(bias[None])
    if seen.measured is not None:
        distances = distances + product(seen.measured - ndx.asarray(origin), weight)
    for code, column in zip(seen.codes, family.states[:, len(origin) :].T, strict=True):
        distances = distances + (code[:, None] != ndx.asarray(column.astype(int))).astype(
            ndx.float32
        )
    near = (distances <= ndx.min(distances, axis=1, keepdims=True) + TIE).astype(ndx.float32)
    knob = state.knob.astype(ndx.int64)
    _, steps, states = family.actions.shape
    entry = (knob * steps + ndx.minimum(state.step, steps - 1)) * states
    planned = lookup(family.actions.ravel(), entry + ndx.argmin(distances, axis=1))
    is_planned = planned.astype(ndx.int64)[:, None] == ndx.asarray(
        np.arange(len(family.task.actions))
    )
    advantages = (near[:, None, :] @ lookup(family.advantages, knob))[:, 0, :]
    alone = ndx.sum(near, axis=1, keepdims=True) == 1
    return _most_liked(family, ndx.where(is_planned & alone, 1.0, advantages), state)


@outputs_of.register
def _of_pool(family: PooledFamily, state: State) -> dict[str, Any]:
    if state.memory is not None:
        raise InputError(NO_ONNX_FORM)
    action = None
    for first, member in zip(family.firsts, family.members.values(), strict=False):
        setting = ndx.clip(state.knob - first, 0, len(member.knobs) - 1).astype(ndx.int64)
        knob = lookup(member.knobs.astype(float), setting)
        chosen = outputs_of(member, state._replace(knob=knob))["action"]
        plays = ndx.reshape(state.knob >= first, (-1, *[1] * len(family.task.actions.shape)))
        action = chosen if action is None else ndx.where(plays, chosen, action)
    return _keeping_the_knob(action, state)


@outputs_of.register
def _of_limited(family: LimitedFamily, state: State) -> dict[str, Any]:
    if state.memory is not None:
        raise InputError(NO_ONNX_FORM)
    levels = family.levels
    total = state.total[:, None]
    seen = state.observation
    passed = total > levels.risk.threshold
    between = (levels.totals[1:] + levels.totals[:-1]) / 2
    level = ndx.sum((total > ndx.asarray(np.append(between, np.inf))).astype(ndx.int64), axis=1)

    def with_total(level: Any) -> Observation:
        columns = [] if seen.measured is None else [seen.measured]
        columns.append(lookup(levels.inputs[:, None], level))
        return seen._replace(measured=ONNX.join(columns))

    inner = state._replace(observation=with_total(level))
    capped = (state.knob <= CAPPED) & (state.knob > 2 * CAPPED)
    if len(family.prices):
        later = ndx.maximum((family.task.horizon or 0) - state.step - 1, 0).astype(ndx.float64)
        needed = total + ndx.asarray(family.prices) + later[:, None] * float(family.prices.min())
        fits = state.allowed & (needed <= levels.risk.threshold)
        applies = capped[:, None] & ndx.any(fits, axis=1, keepdims=True)
        setting = ndx.where(capped, CAPPED - state.knob, 0.0).astype(ndx.int64)
        inner = inner._replace(
            allowed=(applies & fits) | (~applies & state.allowed),
            knob=ndx.where(capped, lookup(family.within.knobs.astype(float), setting), state.knob),
        )
    within = outputs_of(family.within, inner)
    safest_knob = ndx.zeros_like(state.knob) + float(family.safest.knobs[family.safest_setting])
    past = state._replace(knob=safest_knob)
    if family.safest_sees_total:
        past = past._replace(observation=with_total(ndx.zeros_like(level) + levels.passed))
    safest = outputs_of(family.safest, past)["action"]
    is_past = ndx.reshape(passed, (-1, *[1] * len(family.task.actions.shape)))
    return {
        "action": ndx.where(is_past, safest, within["action"]),
        "next_knob": ndx.where(capped | passed[:, 0], state.knob, within["next_knob"]),
    }


def _keeping_the_knob(action: Any, state: State) -> dict[str, Any]:
    return {"action": action, "next_knob": state.knob + 0}  # an output cannot be an input itself


def _most_liked(family: Family, liking: Any, state: State) -> dict[str, Any]:
    """The outputs of a family that keeps its knob, from a score for each action."""
    best = portable.best(ndx, liking * state.observation.checked, state.allowed)[:, 0]
    action = lookup(family.task.actions.decode(np.arange(len(family.task.actions))), best)
    return _keeping_the_knob(action, state)


def _numbering(family: ValueFamily) -> tuple[Any, Any]:
    """Each point's action and head."""
    return np.divmod(np.arange(len(family.task.actions) * family.heads), family.heads)


def _time(family: ValueFamily, state: State) -> Any:
    return ndx.minimum(state.step, family.features.steps - 1)


def _points(family: ValueFamily, state: State) -> tuple[list[Any], Any]:
    """Each (action, head) point's reward and costs, and whether it may be chosen."""
    inputs = network_inputs(family.features, state.observation.expanded(), state.step)
    allowed = state.allowed
    if family.support:
        odds = run(family.support.network, inputs)
        usual = ndx.max(odds, axis=1, keepdims=True)
        odds = ndx.where(allowed, odds, -inf)
        least = ndx.minimum(usual - family.support.margin, ndx.max(odds, axis=1, keepdims=True))
        allowed = odds >= least
    each = []
    action_of, _ = _numbering(family)
    for q in family.q_functions:
        shape = -1, len(family.task.actions), q.heads, q.signals
        values = ndx.reshape(run(q.network, inputs), shape)
        values = values + lookup(q.baseline[:, None], _time(family, state))
        low, high = (ndx.asarray(limit) for limit in q.limits)
        each.append(ndx.minimum(ndx.maximum(values, low), high))
    whole = ndx.concat(each, axis=2)
    signals = [ndx.reshape(whole[..., i], (-1, len(action_of))) for i in range(q.signals)]
    return signals, ndx.take(allowed, ndx.asarray(action_of), axis=1)
