"""A whole policy as one stateless ONNX graph: the dial, the networks and the choice of action."""

from typing import Any

import ndonnx as ndx
import numpy as np
import onnx

from rl.data.files import to_json
from rl.policy.onnx.actions import State, outputs_of
from rl.policy.onnx.inputs import lookup, observation_inputs, refusing
from rl.policy.policy import Policy


def to_onnx(policy: Policy) -> bytes:
    family, task = policy.family, policy.family.task
    budget, knob = (ndx.argument(shape=("n",), dtype=ndx.float64) for _ in range(2))
    step = ndx.argument(shape=("n",), dtype=ndx.int64)
    draws = ndx.argument(shape=("n", 2), dtype=ndx.float64)
    arguments, observation = observation_inputs(task.layout)
    arguments |= {"budget": budget, "step": step, "knob": knob, "draws": draws}
    has_budget = refusing((ndx.isnan(budget) & (step == 0)).astype(ndx.int64))
    observation = observation._replace(checked=observation.checked * has_budget)
    allowed = lookup(np.ones((1, len(task.actions)), bool), step * 0)
    if task.mask_key:
        allowed = arguments["mask"] = ndx.argument(shape=("n", len(task.actions)), dtype=ndx.bool)
    memory = None
    if size := family.blank_memory(1).size:
        arguments["memory"] = ndx.argument(shape=("n", size), dtype=ndx.float32)
        memory = ndx.where(step[:, None] == 0, 0.0, arguments["memory"])
    knob = ndx.where(step == 0, _dial(policy, budget, draws[:, 0]), knob)
    outputs = outputs_of(family, State(observation, step, allowed, knob, draws[:, 1:], memory))
    model = ndx.build(arguments, outputs)
    model.producer_name = "budgeted-rl"
    about = {"certificate": to_json(policy.certificate), "task": to_json(task)}
    onnx.helper.set_model_props(model, about)
    return bytes(model.SerializeToString())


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
