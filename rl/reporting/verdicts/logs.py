"""The verdict on logs: against the logging policy and, for a campaign, against luck."""

import numpy as np

from rl.data.summaries import Comparison, Evaluated, Interval
from rl.evidence.gains import LOGGING
from rl.ops.linear_program import best_within
from rl.reporting.results import RunRecord
from rl.reporting.tables.phrases import Phrases, Standing, Verdict
from rl.reporting.tables.rules import at_equal_cost, interval_text
from rl.reporting.tables.wording import figure
from rl.reporting.verdicts.rules import gain_sentence, standing_of

PAYS, NO_GAIN = "Choosing for each row pays.", "No gain is shown from choosing for each row."
HEADLINES: dict[Standing, str] = {
    "better": "The policy beats the logging policy.",
    "no different": "No gain is shown over the logging policy.",
    "worse": "The policy does worse than the logging policy.",
    "unknown": "These logs cannot compare the policy with the logging policy.",
}
ADVICE: dict[Standing, str] = {
    "better": "",
    "no different": "Try more logs, with more varied actions, or columns that say more.",
    "worse": "Keep what you do now. Give it as rule.function, or add the columns that it goes by.",
    "unknown": "Try it in a simulator, or on a small share of real decisions.",
}


def verdict_on_episodes(phrases: Phrases[RunRecord]) -> Verdict:
    evaluated = phrases.run.evaluated
    gain = at_equal_cost(evaluated, LOGGING)
    standing = standing_of(gain, evaluated) if gain else "unknown"
    said = [gain_sentence("Against it,", gain, phrases)] if gain and standing != "unknown" else []
    return Verdict(" ".join([HEADLINES[standing], *said, ADVICE[standing]]).strip(), standing)


def verdict_on_rows(phrases: Phrases[RunRecord]) -> Verdict:
    """One test can make it good, so that many cannot fake a gain."""
    evaluated = phrases.run.evaluated
    (overall,), (logging,) = evaluated.compared("overall"), evaluated.compared("logging")
    told = "better" if logging.gain_low > 0 else "worse" if logging.gain_high < 0 else None
    where = "At the same cost and over all budgets, the" if phrases.has_cost else "The"
    over_luck = f"{where} gain over '{overall.baseline}' is {_gain(overall, phrases)}."
    name, spent = (
        "the " * (logging.baseline == LOGGING) + logging.baseline,
        phrases.cost(logging.cost),
    )
    unlike = f", where that spent {spent}" * (spent != phrases.cost(logging.policy_cost))
    figures_there = (
        f"{phrases.at(logging.policy_cost)}{unlike}, the gain is {_gain(logging, phrases)}."
    )
    does = f"does {told} than" if told else "cannot be told from"
    over_logs = f"It {does} {name}. Against it{figures_there}"
    if logging.baseline == LOGGING and (told == "worse" or (not told and _chose_well(evaluated))):
        standing: Standing = "worse" if told else "no different"
        return Verdict(
            " ".join(
                [HEADLINES[standing], f"Against it{figures_there}", over_luck, ADVICE[standing]]
            ),
            standing,
        )
    if overall.gain_low > 0:
        return Verdict(f"{PAYS} {over_luck} {over_logs}", "better")
    advice, figures = _rows_needed(phrases)
    return Verdict(f"{NO_GAIN} {over_luck} {over_logs} {advice}", "no different", figures)


def _chose_well(evaluated: Evaluated) -> bool:
    """Whether the logging policy clearly earned more than any lottery of constant actions would."""
    (logging,) = evaluated.compared("logging")
    points = np.array([(each.reward, *each.cost) for each in evaluated.compared("constant")])
    at_random = best_within(points, np.array(logging.cost)).weights @ points[:, 0]
    return bool(logging.reward - at_random > logging.gain_high - logging.gain)


def _rows_needed(phrases: Phrases[RunRecord]) -> tuple[str, tuple[tuple[str, str], ...]]:
    evaluated = phrases.run.evaluated
    if not (needed := evaluated.rows_needed) or not evaluated.logged:
        return ADVICE["no different"], ()
    gain, rows, more = figure(needed.gain, 2), f"{evaluated.logged.episodes:,}", f"{needed.rows:,}"
    figures = (
        ("a useful gain for a row", gain),
        ("rows that would show it", more),
        ("rows logged", rows),
    )
    if needed.rows <= evaluated.logged.episodes:
        shown = f"These {rows} rows would most likely have shown a gain of {gain} a row"
        return f"{shown}, so try columns that say more about who responds.", figures
    return f"About {more} rows, against these {rows}, would show a gain of {gain} a row.", figures


def _gain(each: Comparison, phrases: Phrases[RunRecord]) -> str:
    interval = Interval(each.gain, each.gain_low, each.gain_high)
    return interval_text(interval, f"{phrases.in_reward} a row")
