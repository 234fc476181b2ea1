"""A weighted sum of linear models and forests, each of which predicts a number for every action."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from rl.data.files import nested, under
from rl.models.tabular.inputs import Inputs
from rl.models.tabular.trees import Forest
from rl.types import Array

Link = Literal["identity", "logistic", "softmax"]


def through(link: Link, scores: Any, xp: Any = np) -> Any:
    """`xp` is NumPy, or a library with the same functions."""
    if link == "logistic":
        return 0.5 + 0.5 * xp.tanh(0.5 * scores)
    if link == "softmax":
        odds = xp.exp(scores - xp.max(scores, axis=1, keepdims=True))
        return odds / xp.sum(odds, axis=1, keepdims=True)
    return scores


@dataclass(frozen=True)
class Model:
    link: Link
    bias: Array  # [actions]
    weights: Array  # [one-hot inputs, actions], or no rows for a model without a linear part
    forest: Forest

    @classmethod
    def constant(cls, bias: Array, link: Link = "identity") -> "Model":
        return cls(link, np.asarray(bias, float), np.zeros((0, len(bias))), Forest.blank())

    @classmethod
    def mean_of(cls, models: Sequence["Model"]) -> "Model":
        """Models of one kind, averaged before their link."""
        forest = Forest.joined([model.forest for model in models])
        return replace(
            models[0],
            bias=np.mean([model.bias for model in models], axis=0),
            weights=np.mean([model.weights for model in models], axis=0),
            forest=forest._replace(leaf=forest.leaf / len(models)),
        )

    def times(self, factors: Array) -> "Model":
        """A model with no link, with each action's prediction multiplied."""
        forest = self.forest._replace(leaf=self.forest.leaf * factors[self.forest.output, None])
        return Model(self.link, self.bias * factors, self.weights * factors, forest)

    def __call__(self, inputs: Inputs) -> Array:
        return through(self.link, self.scores(inputs))

    def scores(self, inputs: Inputs) -> Array:
        """[n, actions], before the link."""
        scores = np.tile(self.bias, (len(inputs.scaled), 1))
        if len(self.weights):
            scores += inputs.scaled @ self.weights[: inputs.scaled.shape[1]]
            for positions in inputs.positions.T:
                scores += self.weights[positions]
            for words, tf_idf in zip(inputs.words.T, inputs.tf_idf.T, strict=True):
                scores += self.weights[words] * tf_idf[:, None]
        self.forest.add_to(scores, inputs.for_trees)
        return scores


@dataclass(frozen=True)
class Ensemble:
    """A prediction is a level, which is its mean over the actions, and each action's effect.

    The two have their own weights, since a model that is good at one may be poor at the other.
    """

    models: tuple[Model, ...]
    blend: Array  # [models, 2]: the weights of each one's level and of its effects
    shares: Array  # [actions]: what each counts for in the level
    limits: Array  # [2, actions]: the least and the greatest prediction

    def __call__(self, inputs: Inputs) -> Array:
        return self.blended([model(inputs) for model in self.models])

    def blended(self, predictions: Sequence[Any], xp: Any = np) -> Any:
        total, shares = 0, xp.asarray(self.shares[:, None])
        for each, (level, effect) in zip(predictions, self.blend.tolist(), strict=True):
            total = total + effect * each + (level - effect) * (each @ shares)
        low, high = map(xp.asarray, self.limits)
        return xp.minimum(xp.maximum(total, low), high)

    @property
    def links(self) -> list[Link]:
        return [model.link for model in self.models]

    def arrays(self) -> dict[str, Array]:
        arrays = {"blend": self.blend, "shares": self.shares, "limits": self.limits}
        for i, model in enumerate(self.models):
            arrays |= nested(f"model{i}", {"bias": model.bias, "weights": model.weights})
            arrays |= nested(f"forest{i}", model.forest._asdict())
        return arrays

    @classmethod
    def load(cls, links: Sequence[Link], arrays: Mapping[str, Array]) -> "Ensemble":
        models = tuple(
            Model(link, forest=Forest(**under(f"forest{i}", arrays)), **under(f"model{i}", arrays))
            for i, link in enumerate(links)
        )
        return cls(models, arrays["blend"], arrays["shares"], arrays["limits"])
