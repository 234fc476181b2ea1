"""A whole policy as one stateless ONNX graph: the dial, the networks and the choice of action."""

from math import inf
from typing import Any

import ndonnx as ndx
import numpy as np
import onnx

from rl.data.files import to_json
from rl.ops import portable
from rl.ops.bellman import COST, REWARD
from rl.policy.families import BudgetFamily, Family, MultiplierFamily
from rl.policy.onnx_inputs import lookup, network_inputs, run
from rl.policy.policy import Policy

HULL_ROUNDS = 16  # a round about halves the corners left, so this is several times enough


def to_onnx(policy: Policy) -> bytes:
    family, task = policy.family, policy.family.task
    actions, heads = len(task.actions), family.heads
    budget, knob = (ndx.argument(shape=("n",), dtype=ndx.float64) for _ in range(2))
    step = ndx.argument(shape=("n",), dtype=ndx.int64)
    draws = ndx.argument(shape=("n", 2), dtype=ndx.float64)
    time = ndx.minimum(step, family.features.steps - 1)
    arguments, inputs = network_inputs(family.features, time)
    arguments |= {"budget": budget, "step": step, "knob": knob, "draws": draws}
    allowed = lookup(np.ones((family.features.steps, actions), bool), time)
    if task.mask_key:
        allowed = arguments["mask"] = ndx.argument(shape=("n", actions), dtype=ndx.bool)
    if family.support:
        odds = run(family.support.network, inputs)
        usual, odds = ndx.max(odds, axis=1, keepdims=True), ndx.where(allowed, odds, -inf)
        least = ndx.minimum(usual - family.support.margin, ndx.max(odds, axis=1, keepdims=True))
        allowed = odds >= least

    q = _values(family, inputs, time)
    cost, reward = (ndx.reshape(q[..., i], (-1, actions * heads)) for i in (COST, REWARD))
    action_of, head_of = np.divmod(np.arange(actions * heads), heads)
    present = ndx.take(allowed, ndx.asarray(action_of), axis=1)
    own = ndx.where(step == 0, _dial(policy, budget, draws[:, 0]), knob)[:, None]
    if isinstance(family, BudgetFamily):
        present = present & ((own > -inf) | ndx.asarray(head_of == 0))
        floor = portable.least_budget(ndx, cost, reward, present, family.max_price.item())
        cost, reward, floor = (value.astype(ndx.float64) for value in (cost, reward, floor))
        low, high, p_high = portable.mixtures(
            ndx, cost, reward, present, ndx.maximum(own, floor), HULL_ROUNDS
        )
        point = ndx.where(draws[:, 1:] < p_high, high, low)[:, 0]
        next_knob = lookup(family.grid.ravel(), time * heads + lookup(head_of, point))
    else:
        assert isinstance(family, MultiplierFamily)
        worth = reward.astype(ndx.float64) - ndx.asarray(family.multipliers[head_of]) * cost
        among = present & (own == ndx.asarray(head_of.astype(float)))
        point, next_knob = portable.best(ndx, worth, among)[:, 0], own[:, 0]
    action = lookup(task.actions.decode(action_of), point)

    model = ndx.build(arguments, {"action": action, "next_knob": next_knob})
    model.producer_name = "budgeted-rl"
    about = {"certificate": to_json(policy.certificate), "task": to_json(task)}
    onnx.helper.set_model_props(model, about)
    return bytes(model.SerializeToString())


def _values(family: Family, inputs: Any, time: Any) -> Any:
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
