"""What a verdict on single rows opens with: whether each action works, and for which rows."""

from rl.data.summaries import Effect
from rl.reporting.results import RunRecord
from rl.reporting.tables.intervals import interval_text
from rl.reporting.tables.phrases import Phrases

NEARLY_ALL = 0.99  # of the rows


def on_effects(phrases: Phrases[RunRecord]) -> tuple[str, ...]:
    evaluated = phrases.run.evaluated
    said = []
    if effects := evaluated.effects:
        each = "; ".join(_effect(effect, phrases) for effect in effects)
        said.append(f"On average, against '{effects[0].instead_of}': {each}.")
    if (share := evaluated.without_overlap) > 1 - NEARLY_ALL:
        said.append(
            f"For {share:.0%} of the rows the logs hardly try more than one action, and more rows "
            "of the same kind would not change that."
        )
        if evaluated.keeps_cheapest:
            said.append("They keep the cheapest action, and any gain comes from the others.")
    return tuple(said)


def _effect(effect: Effect, phrases: Phrases[RunRecord]) -> str:
    gain = interval_text(effect.gain, f"{phrases.in_reward} a row")
    where = f", on the {effect.share:.0%} of the rows where the logs try both"
    return f"'{effect.action}' adds {gain}{where * (effect.share < NEARLY_ALL)}"
