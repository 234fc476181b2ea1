"""A whole policy as one stateless ONNX graph: the dial, the networks and the choice of action."""

from typing import Any

import ndonnx as ndx
import numpy as np
import onnx
from spox._future import ValuePropBackend, value_prop_backend

from rl.data.costs import suffixes
from rl.data.files import to_json
from rl.deploy.onnx.actions import State, by_part, outputs_of
from rl.deploy.onnx.inputs import by_action, lookup, observation_inputs, product, refusing
from rl.deploy.policy import Policy
from rl.errors import InputError
from rl.families.totals import reads_total
from rl.families.user_code import code_name
from rl.ops.linear_program import TOLERANCE, ParametricProgram


def to_onnx(policy: Policy) -> bytes:
    """The policy as a serialised ONNX model."""
    # By default a runtime is started for every operation on constants, which takes seconds.
    with value_prop_backend(ValuePropBackend.REFERENCE):
        return _graph(policy)


def _graph(policy: Policy) -> bytes:
    family = policy.family
    task = policy.family.task
    if name := code_name(family):
        raise InputError(
            f"This policy plays the rule {name}, which is Python code, and ONNX holds "
            "only networks and tables. Fit again with a named learner, such as learner=mppo, or "
            "mftq or uplift for logs. It is still compared with the rule, but never plays it."
        )
    budgets = {f"budget{each}": _numbers() for each in suffixes(task.costs)}
    budget = ndx.stack(list(budgets.values()), axis=1)
    knob = _numbers()
    step = ndx.argument(shape=("n",), dtype=ndx.int64)
    draws = ndx.argument(shape=("n", 2), dtype=ndx.float64)
    arguments, observation = observation_inputs(task.layout)
    arguments |= budgets | {"step": step, "knob": knob, "draws": draws}
    flawed = ndx.any(ndx.isnan(budget), axis=1) & (step == 0)
    total = None
    if reads_total(family):
        total = arguments["cost_so_far"] = _numbers()
        flawed = flawed | ~(total >= 0)
    has_budget = refusing(flawed.astype(ndx.int64))
    observation = observation._replace(checked=observation.checked * has_budget)
    allowed = lookup(np.ones((1, len(task.actions)), bool), step * 0)
    if task.mask_key:
        allowed = arguments["mask"] = ndx.argument(shape=("n", len(task.actions)), dtype=ndx.bool)
    if task.eligibility:
        flags = by_action(task.layout, observation, [name or 1.0 for name in task.eligibility])
        allowed = flags == 1
        unclear = ndx.any((flags != 0) & ~allowed, axis=1) | ~ndx.any(allowed, axis=1)
        observation = observation._replace(
            checked=observation.checked * refusing(unclear.astype(ndx.int64))
        )
    memory = None
    if size := family.blank_memory(1).size:
        arguments["memory"] = ndx.argument(shape=("n", size), dtype=ndx.float32)
        memory = ndx.where(step[:, None] == 0, 0.0, arguments["memory"])
    knob = ndx.where(step == 0, _dial(policy, budget, draws[:, 0]), knob)
    state = State(observation, step, allowed, knob, draws[:, 1:], memory, total)
    outputs = outputs_of(family, state)
    model = ndx.build(arguments, by_part(task.actions, outputs.pop("action")) | outputs)
    model.producer_name = "budgeted-rl"
    about = {"certificate": to_json(policy.certificate), "task": to_json(task)}
    onnx.helper.set_model_props(model, about)
    return bytes(model.SerializeToString())


def _numbers() -> Any:
    return ndx.argument(shape=("n",), dtype=ndx.float64)


def _dial(policy: Policy, budget: Any, draw: Any) -> Any:
    """The first knob, as `Certificate.draw` chooses it."""
    programs = policy.certificate.programs
    order, settings = policy.certificate.draw_order
    weights, missed = _solved(programs.trusted, budget)
    if len(programs.beyond.corners) > 1:
        is_beyond = ndx.all(budget > ndx.asarray(programs.richest), axis=1, keepdims=True)
        weights = ndx.where(is_beyond, _solved(programs.beyond, budget)[0], weights)
    eased = ndx.maximum(budget - ndx.asarray(programs.margin), ndx.asarray(programs.least))
    only, *others = programs.fallback.corners
    safest = _solved(programs.fallback, eased)[0] if others else np.eye(len(order))[[only]]
    weights = ndx.where(missed, ndx.asarray(safest), weights)
    reached = product(weights, np.eye(len(order))[:, order].cumsum(axis=1))
    drawn = ndx.sum((reached <= draw[:, None] * reached[:, -1:]).astype(ndx.int64), axis=1)
    # A later step's budget is not read, and may be NaN.
    return lookup(policy.family.knobs[settings] * 1.0, ndx.minimum(drawn, len(order) - 1))


def _solved(program: ParametricProgram, budget: Any) -> tuple[Any, Any]:
    """The weights that `ParametricProgram.solve` gives, and whether they miss the budget."""
    clipped = ndx.minimum(ndx.maximum(budget, ndx.asarray(program.low)), ndx.asarray(program.high))
    variables = product(clipped, program.maps[:-1].reshape(len(program.low), -1))
    variables = ndx.reshape(variables, (-1, *program.maps.shape[1:])) + ndx.asarray(
        program.maps[-1]
    )
    basis = ndx.argmax(ndx.min(variables, axis=1), axis=1)
    own = lookup(program.maps.T.copy(), basis)
    chosen = ndx.sum(own[:, :, :-1] * clipped[:, None, :], axis=2) + own[:, :, -1]
    is_point = lookup(program.bases, basis)[:, :, None] == ndx.asarray(
        np.arange(len(program.points))
    )
    weights = ndx.sum(
        ndx.where(is_point & (chosen >= TOLERANCE)[:, :, None], chosen[:, :, None], 0.0), axis=1
    )
    weights = weights / ndx.sum(weights, axis=1, keepdims=True)
    excess = product(weights, program.points[:, 1:]) - clipped
    return weights, ndx.any(excess > ndx.asarray(program.rounding), axis=1, keepdims=True)
