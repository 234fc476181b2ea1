"""How well a label can be read from hidden states, and how those states lie in a plane."""

import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.sparse import SparseEfficiencyWarning
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.manifold import TSNE, Isomap
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from rl.types import Array

# Set by hand, to keep a probe of a few thousand episodes to seconds.
FOLDS = 3
LEAST_IN_A_CLASS = 12
NEIGHBOURS = 15


def readability(states: Array, step: Array, label: Array) -> Iterator[dict[str, float]]:
    """A linear probe for each step. An episode has one row there, so folds share no episode."""
    for at in np.unique(step):
        counts = pd.Series(label[step == at]).value_counts()
        enough = counts.index[counts >= LEAST_IN_A_CLASS]
        if len(enough) < 2:
            continue
        rows = (step == at) & np.isin(label, enough)
        probe = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced"))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            guess = cross_val_predict(probe, states[rows], label[rows], cv=FOLDS)
        yield {
            "step": int(at),
            "accuracy": balanced_accuracy_score(label[rows], guess),
            "chance": 1 / len(enough),
            "episodes": int(rows.sum()),
        }


def projections(states: Array, seed: int) -> dict[str, Array]:
    """[rows, 2] by method. Equal states share a point, or they would be each other's neighbours."""
    distinct, row = np.unique(states.astype(float), axis=0, return_inverse=True)
    if len(distinct) < 4:
        return {}
    distinct = np.pad(distinct, ((0, 0), (0, int(distinct.shape[1] == 1))))
    near = min(NEIGHBOURS, len(distinct) // 2)
    methods = {
        "PCA": PCA(2, svd_solver="full"),
        "t-SNE": TSNE(2, perplexity=2 * near - 1, max_iter=500, random_state=seed % 2**32),
        "Isomap": Isomap(n_neighbors=near, n_components=2, eigen_solver="dense"),
    }
    with warnings.catch_warnings():
        # Isomap joins clusters that no neighbours link, and says so.
        warnings.filterwarnings("ignore", "The number of connected components")
        warnings.simplefilter("ignore", SparseEfficiencyWarning)
        return {name: method.fit_transform(distinct)[row] for name, method in methods.items()}
