"""The user's own predicted gains, as one more candidate for a blend."""

import numpy as np

from rl.models.tabular.ensemble import Model
from rl.models.tabular.folds import Fold, Rows
from rl.models.tabular.linear import one_hot_width
from rl.models.tabular.trees import Forest
from rl.types import Array


def scores_model(rows: Rows, effects: Array, fold: Fold) -> Model:
    """Each action's mean effect, plus a multiple of its score. `effects` are unbiased, but noisy.

    The multiple is fitted, since scores may be in any units, and it is never negative.
    """
    weights = np.zeros((one_hot_width(rows), rows.actions))
    spread = rows.encoding.scale[-1]
    for action, key in enumerate(rows.score_keys):
        if key:
            place, _ = rows.layout.place_of(key)
            weights[place, action] = spread[place]
    weights -= weights @ rows.shares[:, None]
    sampling, scaled = rows.sampling.take(fold.seen), rows.inputs.scaled[fold.seen]
    scores = scaled @ weights[: scaled.shape[1]]
    usual = sampling.mean(scores)
    varying = scores - usual
    variance = sampling.mean(varying**2) @ rows.shares
    covariance = float(sampling.mean(varying * effects[fold.seen]) @ rows.shares)
    factor = max(0, covariance) / (variance or 1)
    bias = sampling.mean(effects[fold.seen]) - factor * usual
    return Model("identity", bias, factor * weights, Forest.blank())
