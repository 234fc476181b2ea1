"""A whole policy as one stateless ONNX graph: the dial, the networks and the choice of action."""

from math import inf
from typing import Any

import ndonnx as ndx
import numpy as np
import onnx

from rl.data.files import to_json
from rl.errors import InputError
from rl.nets.controllers import REACH, NetworkController
from rl.nets.features import Features
from rl.nets.network import remember
from rl.ops import portable
from rl.ops.bellman import COST, REWARD
from rl.policy.families import BudgetFamily, MultiplierFamily, ValueFamily
from rl.policy.onnx_inputs import ONNX, lookup, network_inputs, observation_columns, run
from rl.policy.policy import Policy
from rl.policy.team import Family, Team

HULL_ROUNDS = 16  # a round about halves the corners left, so this is several times enough


def to_onnx(policy: Policy) -> bytes:
    family, task = policy.family, policy.family.task
    features = _features(family)
    budget, knob = (ndx.argument(shape=("n",), dtype=ndx.float64) for _ in range(2))
    step = ndx.argument(shape=("n",), dtype=ndx.int64)
    draws = ndx.argument(shape=("n", 2), dtype=ndx.float64)
    time = ndx.minimum(step, features[0].steps - 1)
    arguments, columns = observation_columns(task.layout)
    arguments |= {"budget": budget, "step": step, "knob": knob, "draws": draws}
    inputs = [network_inputs(each, columns, step) for each in features]
    allowed = lookup(np.ones((features[0].steps, len(task.actions)), bool), time)
    if task.mask_key:
        allowed = arguments["mask"] = ndx.argument(shape=("n", len(task.actions)), dtype=ndx.bool)
    knob = ndx.where(step == 0, _dial(policy, budget, draws[:, 0]), knob)
    memory = None
    if isinstance(family, Team):
        if size := family.blank_memory(1).size:
            arguments["memory"] = ndx.argument(shape=("n", size), dtype=ndx.float32)
            memory = ndx.where(step[:, None] == 0, 0.0, arguments["memory"])
        (action, memory), next_knob = (
            _by_controller(family, inputs, allowed, knob, memory),
            knob + 0,
        )
    else:
        action, next_knob = _by_values(
            family, inputs[0], time, allowed, knob[:, None], draws[:, 1:]
        )
    outputs = {"action": action, "next_knob": next_knob}
    model = ndx.build(arguments, outputs if memory is None else outputs | {"next_memory": memory})
    model.producer_name = "budgeted-rl"
    about = {"certificate": to_json(policy.certificate), "task": to_json(task)}
    onnx.helper.set_model_props(model, about)
    return bytes(model.SerializeToString())


def _networks(team: Team) -> list[NetworkController]:
    networks = [each for each in team.controllers if isinstance(each, NetworkController)]
    if not networks:
        raise InputError("This kind of policy has no ONNX form. Run it with rl.load_policy.")
    return networks


def _features(family: Family) -> list[Features]:
    return (
        [each.features for each in _networks(family)]
        if isinstance(family, Team)
        else [family.features]
    )


def _by_controller(
    team: Team, inputs: list[Any], allowed: Any, knob: Any, memory: Any
) -> tuple[Any, Any]:
    """The action, and the next memory if there is one."""
    actions, outputs, kept = team.task.actions, None, memory
    for k, (controller, x) in enumerate(zip(_networks(team), inputs, strict=True)):
        if controller.normalisation is not None:
            mean, deviation = (ndx.asarray(row) for row in controller.normalisation)
            x = ndx.clip((x - mean) / deviation, -REACH, REACH).astype(ndx.float32)
        if memory is None:
            y = run(controller.actor, x)
        else:
            y, after = remember(controller.actor.shape, controller.actor.weights, x, memory, ONNX)
            kept = ndx.where(knob[:, None] == k, after, kept)
        y = ndx.clip(y, -controller.limit, controller.limit) if controller.limit else y
        y = ndx.tanh(y) if controller.output == "squashed" else y
        outputs = y if outputs is None else ndx.where(knob[:, None] == k, y, outputs)
    if not actions.continuous:
        best = portable.best(ndx, outputs, allowed)[:, 0]
        return lookup(actions.decode(np.arange(len(actions))), best), kept
    low, high = (ndx.asarray(np.array(bound)) for bound in (actions.low, actions.high))
    values = ndx.minimum(low + (ndx.clip(outputs, -1, 1) + 1) * ((high - low) / 2), high)  # type: ignore[arg-type]
    return ndx.reshape(values.astype(getattr(ndx, actions.dtype)), (-1, *actions.shape)), kept


def _by_values(
    family: ValueFamily, inputs: Any, time: Any, allowed: Any, own: Any, draw: Any
) -> tuple[Any, Any]:
    """The action, and the next knob."""
    actions, heads = len(family.task.actions), family.heads
    if family.support:
        odds = run(family.support.network, inputs)
        usual, odds = ndx.max(odds, axis=1, keepdims=True), ndx.where(allowed, odds, -inf)
        least = ndx.minimum(usual - family.support.margin, ndx.max(odds, axis=1, keepdims=True))
        allowed = odds >= least

    q = _values(family, inputs, time)
    cost, reward = (ndx.reshape(q[..., i], (-1, actions * heads)) for i in (COST, REWARD))
    action_of, head_of = np.divmod(np.arange(actions * heads), heads)
    present = ndx.take(allowed, ndx.asarray(action_of), axis=1)
    if isinstance(family, BudgetFamily):
        present = present & ((own > -inf) | ndx.asarray(head_of == 0))
        floor = portable.least_budget(ndx, cost, reward, present, family.max_price.item())
        cost, reward, floor = (value.astype(ndx.float64) for value in (cost, reward, floor))
        low, high, p_high = portable.mixtures(
            ndx, cost, reward, present, ndx.maximum(own, floor), HULL_ROUNDS
        )
        point = ndx.where(draw < p_high, high, low)[:, 0]
        next_knob = lookup(family.grid.ravel(), time * heads + lookup(head_of, point))
    else:
        assert isinstance(family, MultiplierFamily)
        worth = reward.astype(ndx.float64) - ndx.asarray(family.multipliers[head_of]) * cost
        among = present & (own == ndx.asarray(head_of.astype(float)))
        point, next_knob = portable.best(ndx, worth, among)[:, 0], own[:, 0]
    return lookup(family.task.actions.decode(action_of), point), next_knob


def _values(family: ValueFamily, inputs: Any, time: Any) -> Any:
    each = []
    for q in family.q_functions:
        values = ndx.reshape(run(q.network, inputs), (-1, len(family.task.actions), q.heads, 2))
        values = values + lookup(q.baseline[:, None], time)
        low, high = (ndx.asarray(limit) for limit in q.limits)
        each.append(ndx.minimum(ndx.maximum(values, low), high))
    return ndx.concat(each, axis=2)


def _dial(policy: Policy, budget: Any, draw: Any) -> Any:
    """The first knob. Below the first corner is the fallback, and past the last nothing changes."""
    certificate = policy.certificate
    corners = certificate.corners
    bounds = np.array([m.cost_bound for m in corners])
    knobs = policy.family.knobs[[certificate.fallback, *(m.setting for m in corners)]].astype(float)
    passed = ndx.sum((budget[:, None] >= ndx.asarray(bounds)).astype(ndx.int64), axis=1)
    rise = np.concatenate([[0], 1 / np.diff(bounds), [0]])
    p_high = ndx.clip(budget, bounds[0], bounds[-1]) - lookup(np.append(0, bounds), passed)
    return lookup(knobs, passed + (draw < p_high * lookup(rise, passed)).astype(ndx.int64))
