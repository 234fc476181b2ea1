"""Linear models and forests, as part of an ONNX graph."""

from typing import Any

import ndonnx as ndx
import numpy as np

from rl.deploy.onnx.inputs import ONNX, Observation, lookup, product
from rl.deploy.onnx.texts import looked_up
from rl.models.tabular.ensemble import Ensemble, Model, through
from rl.models.tabular.inputs import Encoding, Inputs
from rl.models.tabular.trees import DEPTH, SPLITS, Forest


def encoded(encoding: Encoding, observation: Observation) -> Inputs:
    """As calling the encoding does, except that `positions` is a list of columns."""
    numbers, columns = observation.measured, []
    if numbers is None:  # a column that nothing reads, since a graph is poor at empty arrays
        scaled = observation.checked.astype(ndx.float64) * 0
    else:
        low, high, centre, spread = (ndx.asarray(row.copy()) for row in encoding.scale)
        scaled = (
            ndx.minimum(ndx.maximum(numbers.astype(ndx.float64), low), high) - centre
        ) / spread
        columns.append(numbers)
    if encoding.flags.size:
        flagged = ndx.take(
            ndx.stack(observation.codes, axis=1), ndx.asarray(encoding.flags[0].copy()), axis=1
        )
        columns.append((flagged == ndx.asarray(encoding.flags[1].copy())).astype(ndx.float32))
    starts, codes = encoding.starts.tolist(), list(observation.codes)
    for column, cuts in zip(encoding.coded.tolist(), encoding.cuts, strict=True):
        above = numbers[:, column : column + 1].astype(ndx.float64) > ndx.asarray(cuts.copy())
        codes.append(ndx.sum(above.astype(ndx.int64), axis=1))
    positions: Any = [code + start for code, start in zip(codes, starts, strict=True)]
    for_trees: Any = ONNX.join(columns) if columns else None
    return Inputs(scaled, positions, for_trees, *_of_words(encoding, observation))


def _of_words(encoding: Encoding, observation: Observation) -> tuple[Any, Any]:
    if not observation.words:
        return None, None
    words = ONNX.join(observation.words) + ndx.asarray(encoding.texts.copy())
    tf_idf = looked_up(encoding.rarity.copy(), words)
    length = ndx.sqrt(ndx.sum(tf_idf * tf_idf, axis=1, keepdims=True))
    return words - len(encoding.rarity), tf_idf / ndx.maximum(length, 1e-9)


def predicted(ensemble: Ensemble, inputs: Inputs) -> Any:
    return ensemble.blended([_of_model(model, inputs) for model in ensemble.models], ndx)


def _of_model(model: Model, inputs: Any) -> Any:
    scores = inputs.scaled[:, :1] * 0 + ndx.asarray(model.bias)
    if len(model.weights):
        scores = scores + product(inputs.scaled, model.weights[: inputs.scaled.shape[1]])
        if inputs.words is not None:
            of_words = looked_up(model.weights.copy(), inputs.words) * inputs.tf_idf[:, :, None]
            scores = scores + ndx.sum(of_words, axis=1)
        for positions in inputs.positions:
            scores = scores + lookup(model.weights, positions)
    if len(model.forest.leaf):
        sums = np.eye(len(model.bias))[model.forest.output]
        scores = scores + product(_leaves(model.forest, inputs.for_trees), sums)
    return through(model.link, scores, ndx)


def _leaves(forest: Forest, x: Any) -> Any:
    """[n, trees]: all trees are descended together, a level at a time."""
    trees = len(forest.leaf)

    def of_each_tree(table: Any, node: Any) -> Any:
        flat = ndx.reshape(node + ndx.asarray(np.arange(trees) * table.shape[1]), (-1,))
        return ndx.reshape(lookup(table.ravel(), flat), (-1, trees))

    node = ndx.zeros_like(x[:, :1], dtype=ndx.int64) + ndx.asarray(np.zeros(trees, np.int64))
    for _ in range(DEPTH):
        value = ndx.take_along_axis(x, of_each_tree(forest.input.astype(np.int64), node), axis=1)
        node = 2 * node + 1 + (value > of_each_tree(forest.threshold, node)).astype(ndx.int64)
    return of_each_tree(forest.leaf, node - SPLITS)
