"""The verdict on logs: against the logging policy and, for a campaign, against luck."""

from math import inf

import numpy as np

from rl.data.summaries import Comparison, Evaluated, Interval
from rl.data.words import listed
from rl.ops.linear_program import best_within
from rl.reporting.results import RunRecord
from rl.reporting.tables.gains import at_equal_cost
from rl.reporting.tables.intervals import interval_text
from rl.reporting.tables.phrases import Phrases, Standing, Verdict
from rl.reporting.tables.wording import figure
from rl.reporting.verdicts.incumbents import gain_sentence
from rl.reporting.verdicts.standings import Judgement, Thresholds, cannot_tell, judge, judge_gain

LEAK = "This result may rest on a leak."
PAYS = "Choosing for each row pays."
NO_GAIN = "No gain is shown from choosing for each row."
HEADLINES: dict[Standing, str] = {
    "better": "The policy beats the logging policy.",
    "no different": "No gain is shown over the logging policy.",
    "worse": "The policy does worse than the logging policy.",
    "unknown": "These logs cannot compare the policy with the logging policy.",
}
ADVICE: dict[Standing, str] = {
    "no different": "Try more logs, with more varied actions, or columns that say more.",
    "worse": "Keep what you do now. Give it as rule.function, or add the columns that it goes by.",
    "unknown": "Try it in a simulator, or on a small share of real decisions.",
}
OVER_SCORES: dict[Standing, str] = {
    "better": "The policy beats your scores.",
    "no different": "No gain is shown over your scores.",
    "worse": "Keep your scores, which do better.",
}
BEATS_THE_LOGS = "the policy beats the logging policy"
WHETHER_IT_PAYS = "choosing for each row pays"
NO_VARIETY = "Every logged reward is the same, so only logs in which it varies can settle it."
NO_COUNT = (
    "More rows of the same kind would not settle it. It needs logs that try each action on every "
    "kind of row, with every column that swayed the choice."
)
USEFUL_SHARE = 0.25  # of what the logging policy gains by choosing; set by hand


def led_by_leaks(verdict: Verdict, evaluated: Evaluated) -> Verdict:
    """The verdict, behind any inputs that may be known only after the decision."""
    if not evaluated.suspects:
        return verdict
    # A good headline is left out, so that nobody takes it away as the finding.
    rest = *verdict.preface, *[verdict.headline] * (not verdict.good), *verdict.reasons
    cause = (
        f"These columns may not be known before the decision: {listed(evaluated.suspects)}. List "
        "them in env.ignore or, if they are known, list every input in env.observations. As the "
        "table stands:"
    )
    return verdict._replace(headline=LEAK, standing="unknown", reasons=(cause, *rest), preface=())


def verdict_on_episodes(phrases: Phrases[RunRecord]) -> Verdict:
    """The verdict against the logging policy, at its own cost."""
    evaluated = phrases.run.evaluated
    gain = at_equal_cost(evaluated, "logging")
    found = judge_gain(gain, evaluated) if gain else Judgement("unknown")
    if (gap := evaluated.gap) and gap.is_played and found.standing in ("cannot tell", "unknown"):
        return cannot_tell(BEATS_THE_LOGS, [], inf, phrases)
    is_known = gain and found.standing != "unknown"
    said = [gain_sentence("Against it,", gain, phrases)] if gain and is_known else []
    return _against_the_logs(found, said, phrases)


def _against_the_logs(found: Judgement, said: list[str], phrases: Phrases[RunRecord]) -> Verdict:
    standing = found.standing
    if standing == "cannot tell":
        advice = [] if found.growth < inf else [ADVICE["unknown"]]
        return cannot_tell(BEATS_THE_LOGS, [*said, *advice], found.growth, phrases)
    verdict = Verdict(HEADLINES[standing], standing, tuple(said))
    return verdict if verdict.good else verdict.followed_by(ADVICE[standing])


def verdict_on_rows(phrases: Phrases[RunRecord]) -> Verdict:
    """One test can make it good, so that many cannot fake a gain."""
    verdict = _on_choosing(phrases)
    for scores in phrases.run.evaluated.compared("scores"):
        verdict = _against_scores(scores, verdict, phrases)
    return verdict


def _against_scores(
    scores: Comparison, on_choosing: Verdict, phrases: Phrases[RunRecord]
) -> Verdict:
    """The user's scores are the strongest thing that they have, unless the logs did better."""
    (overall,) = phrases.run.evaluated.compared("overall")
    where = "Within the same budgets, the" if phrases.has_cost else "The"
    said = f"{where} gain over a plan by your scores is {_gain(scores, phrases)}."
    found = judge(_interval(scores), Thresholds(USEFUL_SHARE * max(overall.gain, 0)))
    if not on_choosing.good and found.standing != "worse":
        return on_choosing.followed_by(said)
    reasons = said, on_choosing.headline, *on_choosing.reasons
    if found.standing in OVER_SCORES:
        return Verdict(OVER_SCORES[found.standing], found.standing, reasons)
    return cannot_tell("the policy beats your scores", reasons, found.growth, phrases)


def _on_choosing(phrases: Phrases[RunRecord]) -> Verdict:
    evaluated = phrases.run.evaluated
    (overall,) = evaluated.compared("overall")
    (logging,) = evaluated.compared("logging")
    told = "better" if logging.gain_low > 0 else "worse" if logging.gain_high < 0 else None
    where = "At the same cost and over all budgets, the" if phrases.has_cost else "The"
    over_luck = f"{where} gain over '{overall.baseline}' is {_gain(overall, phrases)}."
    is_logged = evaluated.logged is not None and evaluated.logged.played_by == "logging"
    name = "the logging policy" if is_logged else logging.baseline
    spent = phrases.cost(logging.cost)
    unlike = "" if spent == phrases.cost(logging.policy_cost) else f", where that spent {spent}"
    against = (
        f"Against it{phrases.at(logging.policy_cost)}{unlike}, the gain is "
        f"{_gain(logging, phrases)}."
    )
    lead = _lead_of_the_logs(evaluated)
    chose_well = lead > logging.gain_high - logging.gain
    if is_logged and (told == "worse" or (not told and chose_well)):
        found = judge(_interval(logging), Thresholds(USEFUL_SHARE * lead))
        return _against_the_logs(found, [against, over_luck], phrases)
    does = f"does {told} than" if told else "cannot be told from"
    said = [over_luck, f"It {does} {name}.", against]
    if overall.gain_low > 0:
        return Verdict(PAYS, "better", tuple(said))
    return _without_a_gain(overall, said, phrases)


def _lead_of_the_logs(evaluated: Evaluated) -> float:
    """What the logging policy earned beyond any lottery of constant actions."""
    (logging,) = evaluated.compared("logging")
    points = np.array([(each.reward, *each.cost) for each in evaluated.compared("constant")])
    at_random = best_within(points, np.array(logging.cost)).weights @ points[:, 0]
    return float(logging.reward - at_random)


def _without_a_gain(overall: Comparison, said: list[str], phrases: Phrases[RunRecord]) -> Verdict:
    """That there is none is a finding only where the rows were enough to show a useful one."""
    needed = phrases.run.evaluated.rows_needed
    logged = phrases.run.evaluated.logged
    if not (needed and logged):
        reason = NO_VARIETY if logged and logged.reward_error < 1e-12 else NO_COUNT
        return cannot_tell(WHETHER_IT_PAYS, [*said, reason], inf, phrases)
    gain = figure(needed.gain, 2)
    useful = (("a useful gain for a row", gain),)
    found = judge(_interval(overall), Thresholds(needed.gain))
    if needed.rows > logged.episodes or found.standing == "cannot tell":
        wanted = max(needed.rows, needed.to_ask_for)
        growth = wanted / logged.episodes if wanted > logged.episodes else found.growth
        reasons = [*said, f"A useful gain would be {gain} a row."]
        verdict = cannot_tell(WHETHER_IT_PAYS, reasons, growth, phrases)
        return verdict._replace(figures=(*useful, *verdict.figures))
    rows = f"{logged.episodes:,}"
    advice = (
        f"These {rows} rows would most likely have shown a gain of {gain} a row, so try columns "
        "that say more about who responds."
    )
    figures = *useful, ("rows logged", rows)
    return Verdict(NO_GAIN, "no different", (*said, advice), figures)


def _interval(each: Comparison) -> Interval:
    return Interval(each.gain, each.gain_low, each.gain_high)


def _gain(each: Comparison, phrases: Phrases[RunRecord]) -> str:
    return interval_text(_interval(each), f"{phrases.in_reward} a row")
