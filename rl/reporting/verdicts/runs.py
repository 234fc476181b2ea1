"""The verdict on a run: better, no different or worse than the strongest thing that the user has,
or else "cannot tell".

Each check allows for three standard errors, and for a share of the reward's range, so that only a
failure that is both real and large is named. docs/results.md has how often they are right.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import hypot, inf
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from rl.data.findings import Fault
from rl.data.summaries import Baseline, Corner, Evaluated
from rl.evidence.settling import growth_needed
from rl.evidence.unseen import fall_and_rise
from rl.ops.bellman import COSTS, REWARD
from rl.ops.linear_program import best_within
from rl.reporting.incumbents import tuned_by
from rl.reporting.results import Experiment, RunRecord
from rl.reporting.tables.gains import at_equal_cost
from rl.reporting.tables.phrases import Phrases, Standing, Verdict
from rl.reporting.tables.wording import figure
from rl.reporting.verdicts.effects import on_effects
from rl.reporting.verdicts.incumbents import verdict_on_incumbent
from rl.reporting.verdicts.logs import led_by_leaks, verdict_on_episodes, verdict_on_rows
from rl.reporting.verdicts.standings import (
    CLEAR_GAIN,
    CLEAR_LOSS,
    cannot_tell,
    judge_gain,
    reward_deviation,
)
from rl.types import Array

ERRORS = 3.0
# A share of the reward's range, set by hand on Gymnasium's grids and the built-in tasks.
FAR_OFF = 0.25
# Simple policies play few episodes, so "no gain" over them excludes only a gain of these shares,
# of the range and of the standard deviation of an episode's reward. They are set by hand.
USEFUL_SHARE = 0.1
USEFUL_DEVIATIONS = 0.3
MAX_SHOWN = 6
MOST_FAILURES = 0.5  # as a share of the episodes
FAILED = "Learning has failed."
INCOMPARABLE = Verdict(
    "No gain can be shown, since the environment's episodes depend on those before them.",
    "unknown",
    ("Each policy met it in another state.",),
)
NO_RIVAL = Verdict(
    "Cannot tell what the policy is worth, since no episodes were left for a comparison.",
    "cannot tell",
    ("Raise max_steps or max_minutes.",),
)

TOO_FEW = Verdict(
    "Cannot tell what the policy is worth in a new scenario, since too few are listed.",
    "cannot tell",
    ("List more, or set env.all_scenarios=true if there are no others.",),
)


class _Flaw(NamedTuple):
    """A sign that learning has failed."""

    text: str
    standing: Standing
    figures: tuple[tuple[str, str], ...]


def verdicts(
    experiment: Experiment, frontier: pd.DataFrame, without: Sequence[RunRecord] = ()
) -> list[Verdict]:
    """The verdicts of a few runs, the bad ones first. Of the good ones, the first is enough."""
    search = experiment.search
    found = []
    for run in experiment.runs:
        wanted = (not search or run.trial == search.winner) and run not in without
        if wanted and (verdict := verdict_of(Phrases.of(run, frontier))):
            if len(experiment.runs) > 1:
                verdict = verdict.followed_by(f"({run.trial}, seed {run.seed})")
            found.append(verdict)
    bad = [each for each in found if not each.good]
    if len(bad) > MAX_SHOWN:
        bad[MAX_SHOWN:] = [
            Verdict(f"{len(bad) - MAX_SHOWN} more runs have a bad verdict.", "unknown")
        ]
    return bad + [each for each in found if each.good][:1]


def verdict_of(phrases: Phrases[RunRecord]) -> Verdict | None:
    """One run's verdict. Results of an earlier release may hold too little for one."""
    found = _on_the_figures(phrases)
    if found is None:
        return None
    return led_by_leaks(found._replace(preface=on_effects(phrases)), phrases.run.evaluated)


def without_evidence(evaluated: Evaluated) -> Verdict | None:
    """The cause, if the episodes cannot show what the policy is worth."""
    if evaluated.faults == (Fault.TOO_FEW_SCENARIOS,):
        return TOO_FEW
    if evaluated.faults:
        return INCOMPARABLE
    if evaluated.failed_share > MOST_FAILURES:
        share = f"{evaluated.failed_share:.0%}"
        headline = (
            f"No gain can be shown, since the environment failed in at least {share} of the "
            "policy's episodes, at any budget."
        )
        reasons = (
            "Those count at env.max_cost, so the figures mostly measure the failures.",
            "Leave out env.on_failure to see the error, and mend that first.",
        )
        return Verdict(
            headline, "unknown", reasons, (("the share of episodes that failed", share),)
        )
    return None


def _on_the_figures(phrases: Phrases[RunRecord]) -> Verdict | None:
    run = phrases.run
    evaluated = run.evaluated
    if found := without_evidence(evaluated):
        return found
    if found := verdict_on_incumbent(phrases, is_only_tuned=bool(tuned_by(run.learner))):
        return found
    if evaluated.comparisons:
        return verdict_on_rows(phrases)
    on_logs = verdict_on_episodes(phrases) if evaluated.logged else None
    if not evaluated.corners or (on_logs and on_logs.standing == "worse"):
        return on_logs
    dial = [corner.measured for corner in evaluated.corners]
    simple = list(evaluated.simple)
    if logged := evaluated.logged:
        simple.append(logged.named("the logging policy"))
    if not simple:
        return NO_RIVAL
    undiscounted = run.settings["gamma"] == run.settings["gamma_c"] == 1
    comparable = undiscounted and run.settings.get("risk", {}).get("limit") is None
    if evaluated.scenarios and evaluated.scenarios.is_split:  # exploration played other ones
        comparable = False
    explorer = [run.collected.explorer] if run.collected.explorer and comparable else []
    scale = float(np.ptp([each.reward for each in (*dial, *simple[:1], *explorer)]))
    if logged:  # no random policy shows the range, so the spread of the logged returns stands in
        scale = max(scale, logged.reward_error * logged.episodes**0.5)

    rivals = [each for each in simple + explorer if _keeps_the_budgets(each, run)]
    losses = _losses(_doubted(dial, "up"), _doubted(rivals, "down"), scale, phrases)
    flaws = list(losses)[:1]
    # An online learner predicts under its own discount.
    if "collect" in run.jobs:
        seen = [evaluated.best_return or 0, *run.collected.returns[1:] * undiscounted]
        flaws += _wrong_predictions(evaluated.corners, max(seen), scale, phrases)
    if flaws:
        reasons = *(flaw.text for flaw in flaws), _advice(run)
        figures = tuple(each for flaw in flaws for each in flaw.figures)
        return Verdict(FAILED, flaws[0].standing, reasons, figures)
    return on_logs or _gain(phrases, dial, simple, scale)


def _doubted(policies: Sequence[Baseline], way: Literal["up", "down"]) -> list[Baseline]:
    """The policies, with errors that allow for unseen episodes that move the reward this way.

    With few episodes the standard error is itself in doubt, as in Student's t.
    """
    found = []
    for each in policies:
        errors = np.array(each.paired_errors) if each.paired_errors else each.errors
        if each.episodes:
            errors *= special.stdtrit(each.episodes - 1, 0.95) / special.ndtri(0.95)
        if each.unseen:
            fall, rise = fall_and_rise(each.means, each.unseen)
            moves = rise if way == "down" else np.zeros_like(rise)
            moves[REWARD] = fall[REWARD] if way == "down" else rise[REWARD]
            errors = np.hypot(errors, moves / ERRORS)
        found.append(Baseline.with_errors(each.name, each.means, errors))
    return found


def _keeps_the_budgets(rival: Baseline, run: RunRecord) -> bool:
    """Whether a baseline keeps to some budget and to any limit, and so can show a failure.

    Past a limit the policy turns to its safest play, which a baseline never does.
    """
    if run.settings.get("risk", {}).get("limit") is not None:
        return not any(rival.cost)
    least = (rival.means - 2 * rival.errors)[COSTS]
    return bool((least <= np.array(run.evaluated.largest_budget or np.inf)).all())


def _frontier_at(points: Sequence[Baseline], cost: Array) -> tuple[float, float]:
    """The reward of the points' best mixture within the costs, and its error.

    Any cost that is out of reach is kept as low as it can be, and the others are then left free.
    """
    means = np.array([p.means for p in points])
    errors = np.array([p.reward_error for p in points])
    if (best := best_within(means, cost)).excess.any():
        best = best_within(means, np.where(best.excess > 0, cost + best.excess, np.inf))
    return float(best.weights @ means[:, 0]), float(best.weights @ errors)


def _losses(
    dial: list[Baseline], rivals: list[Baseline], scale: float, phrases: Phrases[RunRecord]
) -> Iterator[_Flaw]:
    """The rivals that beat the dial at their own cost, the clearest first."""
    cost_error = np.max([each.errors[COSTS] for each in dial], axis=0)
    gaps = []
    for rival in rivals:
        within = rival.means[COSTS] + 2 * np.hypot(rival.errors[COSTS], cost_error)
        reward, error = _frontier_at(dial, within)
        noise = ERRORS * hypot(error, rival.reward_error)
        if (gap := rival.reward - reward) > max(noise, CLEAR_LOSS * scale, 1e-6 * abs(reward)):
            gaps.append((gap, reward, rival))
    for _, reward, rival in sorted(gaps, key=lambda each: -each[0]):
        ours = phrases.reward(reward)
        theirs = phrases.reward(rival.reward)
        text = f"The policy earns at most {ours}"
        text += f" within a cost of {phrases.cost(rival.cost)}" if phrases.has_cost else ""
        text += f", against {theirs} for {rival.name}."
        figures = (f"the reward of {rival.name}", theirs), ("its cost", phrases.cost(rival.cost))
        yield _Flaw(text, "worse", (*figures, ("the policy's reward at that cost", ours)))


def _wrong_predictions(
    corners: Sequence[Corner], best_seen: float, scale: float, phrases: Phrases[RunRecord]
) -> Iterator[_Flaw]:
    logged = phrases.run.evaluated.logged
    over_the_logs = at_equal_cost(phrases.run.evaluated, "logging")
    if over_the_logs and judge_gain(over_the_logs, phrases.run.evaluated).standing == "better":
        return  # the evidence does not rest on the learner's predictions
    rows = []
    for corner in corners:
        is_higher = (corner.predicted or 0) > corner.measured.reward
        (measured,) = _doubted([corner.measured], "up" if is_higher else "down")
        rows.append((corner.predicted, measured.reward, measured.reward_error))
    if not (known := [row for row in rows if row[0] is not None]):
        return
    predicted, realised, error = np.array(known, float).T
    # From logs a learner is meant to be cautious, so only a promise that is too high is wrong.
    misses = predicted - realised if logged else np.abs(predicted - realised)
    scale = max(scale, 0.05 * np.abs(realised).max()) or np.inf
    worst = misses.argmax()
    highest = predicted.max()
    if highest > best_seen + FAR_OFF * scale:
        said, seen = map(phrases.reward, (highest, best_seen))
        text = f"It predicts a reward of {said}, though no episode has earned more than {seen}."
        yield _Flaw(text, "unknown", (("the reward predicted", said), ("the best seen", seen)))
    elif (misses - ERRORS * error).mean() > FAR_OFF * scale:
        said, seen = map(phrases.reward, (predicted[worst], realised[worst]))
        found = "held-out logs give" if logged else "it earns"
        text = f"It predicts a reward of {said} where {found} {seen}."
        yield _Flaw(text, "unknown", (("the reward predicted", said), ("the one measured", seen)))


def _gain(
    phrases: Phrases[RunRecord], dial: list[Baseline], simple: list[Baseline], scale: float
) -> Verdict:
    """The verdict against the best mixture of the simple policies, in a simulator."""
    run = phrases.run
    rivals = "random and constant actions" if len(simple) > 1 else "random actions"
    leads = _leads(_doubted(dial, "down"), _doubted(simple, "up"), toward=1)
    if any(lead.mean > max(lead.margin, CLEAR_GAIN * scale) for lead in leads):
        return Verdict(f"The policy beats {rivals}.", "better", (_for_example(phrases, simple),))
    safest = np.min([(each.means - 2 * each.errors)[COSTS] for each in _doubted(simple, "up")], 0)
    highest = [(each.means + ERRORS * each.errors)[COSTS] for each in _doubted(dial, "down")]
    names = run.evaluated.costs or ["its cost"]
    for name, least, theirs in zip(names, np.min(highest, axis=0), safest, strict=True):
        if least < theirs:
            text = f"The policy can keep {name} to {figure(least, 3)}, below that of {rivals}."
            return Verdict(text, "better", figures=((f"the least of {name}", figure(least, 3)),))

    hopes = _leads(_doubted(dial, "up"), _doubted(simple, "down"), toward=0)
    useful = max(USEFUL_SHARE * scale, USEFUL_DEVIATIONS * reward_deviation(run.evaluated))
    useful = useful or USEFUL_DEVIATIONS * run.evaluated.widest_deviation
    most = max(hope.mean + hope.margin for hope in hopes)
    # Where nothing in all of training earned otherwise, a larger evaluation would not either.
    is_flat = not scale and len(set(run.collected.returns)) == 1
    if most <= useful or is_flat:
        causes = "Either the task allows none, or learning has failed."
        return Verdict(f"No gain is shown over {rivals}.", "no different", (causes, _advice(run)))
    to_exclude = max(growth_needed(useful - hope.mean, hope.margin) for hope in hopes)
    seen = _leads(dial, simple, toward=0)
    to_show = (
        growth_needed(plain.mean, lead.margin + plain.mean - lead.mean)
        for plain, lead in zip(seen, leads, strict=True)
        if plain.mean > CLEAR_GAIN * scale
    )
    growth = min(to_exclude, min(to_show, default=inf))
    reasons = [_for_example(phrases, simple)]
    if len(simple) > 1 and phrases.has_cost:
        reasons.append("The comparison is with the best mixture of those at the same cost.")
    return cannot_tell(f"the policy beats {rivals}", reasons, growth, phrases)


class _Lead(NamedTuple):
    mean: float
    margin: float


def _leads(dial: list[Baseline], simple: list[Baseline], toward: float) -> list[_Lead]:
    """Each setting's reward, less that of the best mixture of the simple policies at its cost.

    A rival whose few episodes happened to cost much would make the policy look good, so the costs
    are first moved `toward` the rivals' side, by so many times two standard errors.
    """
    rivals = [replace(p, cost=tuple((p.means - 2 * toward * p.errors)[COSTS])) for p in simple]
    found = []
    for setting in dial:
        reward, error = _frontier_at(rivals, (setting.means + 2 * toward * setting.errors)[COSTS])
        margin = max(ERRORS * hypot(error, setting.reward_error), 1e-6 * abs(reward))
        found.append(_Lead(setting.reward - reward, margin))
    return found


def _for_example(phrases: Phrases[RunRecord], simple: list[Baseline]) -> str:
    """The budget with the widest lead, beside the best single baseline that costs no more."""
    rows = phrases.rows
    costs, budgets = (
        rows[[name + end for end in phrases.ends]].to_numpy() for name in ("cost", "budget")
    )
    at = int(np.argmax(rows.reward.to_numpy() - [_frontier_at(simple, each)[0] for each in costs]))
    within = [
        each for each in simple if (each.means[COSTS] <= np.maximum(costs[at], budgets[at])).all()
    ]
    rival = (
        max(within, key=lambda each: each.reward)
        if within
        else min(simple, key=lambda each: each.cost)
    )
    which = f"The {'best' if within else 'cheapest'} of those"
    if within and phrases.has_cost:
        which += " within its budget"
    return (
        f"It earns {phrases.earns(rows.reward.iloc[at])}{phrases.at(costs[at])}. {which}, "
        f"'{rival.name}', earns {phrases.reward(rival.reward)}{phrases.at(rival.cost)}."
    )


def _advice(run: RunRecord) -> str:
    returns = run.collected.returns
    learner = run.settings["learner"]
    if incumbent := tuned_by(run.learner):
        return incumbent.if_tuning_fails
    if "collect" not in run.jobs:
        return "Try more learner.steps, or another learner."
    if run.evaluated.logged:
        more = "more logs, or columns that say more about each step"
    elif returns and returns[0] == returns[1]:
        return (
            f"Every training episode earned {figure(returns[0], 3)}, so there was nothing to learn "
            "from. Try more collect.episodes, a longer env.horizon, or a reward for progress."
        )
    else:
        more = "more collect.episodes, or gamma below 1 if episodes are long"
    tips = [] if run.learner == "auto" else ["learner=auto"]
    if "updates" in learner:
        tips.append("more learner.updates")
    return f"Try {', '.join([*tips, more])}."
