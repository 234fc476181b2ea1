"""Whether new episodes come from the world that an autoencoder learned.

New logs mostly come from another policy than the training data did, which alone is no drift. So
each step is compared with held-out training steps that took the same action in the nearest states,
and the test is on those comparisons, episode by episode.
"""

from collections.abc import Callable, Sequence

import numpy as np

from rl.data.transitions import Transitions, thinned
from rl.evidence.drift.findings import SIGNAL_TOLERANCE, Finding, check_enough, compared, jointly
from rl.models.autoencoder import Autoencoder
from rl.models.features import blocks
from rl.types import Array

# Set by hand on CartPole, corridors and slot filling. benchmarks/transfer.py has its false alarms.
MAX_STEPS, NEIGHBOURS = 20_000, 15
# Smaller differences than these are no drift: neighbouring states are only nearly alike, and a
# good policy spends its time at the edge of what was explored.
STATE_TOLERANCE, RANK_TOLERANCE = 0.1, 0.06


def findings(model: Autoencoder, reference: Transitions, new: Transitions) -> list[Finding]:
    check_enough(new.episodes, reference)
    both = thinned(new, MAX_STEPS), reference
    episodes = [batch.episode for batch in both]
    unfamiliar = [model.unfamiliar_states(b.observation, b.action) for b in both]
    tests = {"share of unfamiliar states": compared(unfamiliar, episodes, STATE_TOLERANCE)}

    # A table need not say where an episode's last step led.
    moves, states = [b.take(~b.last) for b in both], len(model.scaler.spread)
    if all(map(len, moves)):
        errors = [_errors(model, batch)[:, states : 2 * states].mean(axis=1) for batch in moves]
        ranks = _among_neighbours(model, moves, errors, _rank)
        tests["rank of errors in the next state"] = compared(
            ranks, [b.episode for b in moves], RANK_TOLERANCE
        )

    signals = [batch.signals for batch in both]
    gaps = _among_neighbours(model, both, signals, _gap)
    for i, name in enumerate(("reward", *reference.task.cost_names)):
        tolerance = SIGNAL_TOLERANCE * signals[1][:, i].std() + 1e-6 * abs(signals[1][:, i].mean())
        tests[f"{name} above like steps'"] = compared([g[:, i] for g in gaps], episodes, tolerance)
    return jointly(tests)


def of_states(model: Autoencoder, reference: Transitions, rows: Array) -> list[Finding]:
    """The findings for observations alone, where a state must be unfamiliar under every action."""
    check_enough(len(rows), reference)
    both = rows[:: -(-len(rows) // MAX_STEPS)], reference.observation
    taken = np.unique(reference.action, axis=0)
    taken = taken[:: -(-len(taken) // 32)] if taken.ndim > 1 else taken

    def is_unfamiliar(rows: Array) -> Array:
        actions = (np.full((len(rows), *action.shape), action) for action in taken)
        return np.min([model.unfamiliar_states(rows, each) for each in actions], axis=0)

    unfamiliar = list(map(is_unfamiliar, both))
    # Neighbouring rows may be one episode's, so they are counted in runs of its usual length.
    runs = np.arange(len(both[0])) * reference.episodes // len(reference)
    test = compared(unfamiliar, [runs, reference.episode], STATE_TOLERANCE)
    return jointly({"share of unfamiliar states": test})


def _errors(model: Autoencoder, batch: Transitions) -> Array:
    pieces = blocks(len(batch), model.decoder.shape.outputs)
    return np.vstack([model.squared_errors(batch.take(at)) for at in pieces]) / model.usual_error


def _rank(own: Array, others: Array, near: Array) -> Array:
    gap = own[:, None] - others
    return (np.where(np.abs(gap) <= 1e-3 * others, 0.5, gap > 0) * near).sum(axis=1)


def _gap(own: Array, others: Array, near: Array) -> Array:
    return own - near @ others


def _among_neighbours(
    model: Autoencoder,
    both: Sequence[Transitions],
    values: list[Array],
    score: Callable[[Array, Array, Array], Array],
) -> list[Array]:
    """Each new step's score against the reference, then each reference step's against the rest.

    `score` takes some steps' values, the reference's, and each neighbour's weight. A step with no
    neighbour gets NaN.
    """
    known = both[1]
    places = [
        np.column_stack([model.encoder(model.scaler(b.observation)), b.step / known.longest])
        for b in both
    ]
    scores = [np.full(each.shape, np.nan) for each in values]
    for side, batch in enumerate(both):
        for action in np.intersect1d(batch.action, known.action):
            rows, others = (np.flatnonzero(b.action == action) for b in (batch, known))
            theirs, count = places[1][others], min(NEIGHBOURS, len(others))
            for at in blocks(len(rows), len(others)):
                own = rows[at]
                distance = (theirs**2).sum(axis=1) - 2 * places[side][own] @ theirs.T
                if batch is known:
                    distance[batch.episode[own, None] == known.episode[others]] = np.inf
                # Steps as near as the farthest neighbour count too, so that equal states all do.
                reach = np.partition(distance, count - 1, axis=1)[:, count - 1 : count]
                near = (distance <= reach + 1e-6) & np.isfinite(distance)
                with np.errstate(invalid="ignore"):
                    weights = near / near.sum(axis=1, keepdims=True)
                scores[side][own] = score(values[side][own], values[1][others], weights)
    return scores
