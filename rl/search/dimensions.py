"""One searched setting: from Hydra's choice, range or interval to Optuna's suggestions."""

from dataclasses import dataclass, field
from math import isfinite
from typing import Any

from hydra.core.override_parser.types import IntervalSweep, RangeSweep
from optuna import Trial

from rl.data.words import show
from rl.errors import InputError
from rl.planning.config.expanding import listed_values
from rl.planning.config.overrides import sweep_in

DIGITS = 3  # finer differences mean nothing, and make a value hard to read


@dataclass(frozen=True)
class Dimension:
    key: str
    values: tuple[Any, ...]  # every choice, or an interval's two ends
    kind: str = "choice"  # or range, or interval
    log: bool = False
    when: dict[str, list[str]] = field(default_factory=dict)  # other keys' values, as typed

    def applies(self, point: dict[str, Any]) -> bool:
        return all(key in point and show(point[key]) in some for key, some in self.when.items())

    def draw(self, trial: Trial) -> Any:
        # Two learners may search one key over different values, which Optuna must keep apart.
        name, values = f"{self.key} {self.when}", self.values
        if self.kind == "choice":
            return values[trial.suggest_categorical(name, range(len(values)))]
        if self.kind == "range" and not self.log:
            return values[trial.suggest_int(name, 0, len(values) - 1)]
        low, high = min(values), max(values)
        if self.kind == "interval" and isinstance(low, int):
            return trial.suggest_int(name, low, high, log=self.log)
        drawn = trial.suggest_float(name, low, high, log=self.log)
        if self.kind == "range":
            return min(values, key=lambda value: abs(value - drawn))
        return min(max(_rounded(drawn, high - low), low), high)


def dimension(key: str, written: Any, when: dict[str, list[str]] | None = None) -> Dimension:
    """`written` is a text in Hydra's grammar or, from a file, a list or one value."""
    sweep = sweep_in(key, written) if isinstance(written, str) else None
    tags = sweep.tags if sweep else set()
    kind = "range" if isinstance(sweep, RangeSweep) else "choice"
    values: list[Any]
    if isinstance(sweep, IntervalSweep):
        values, kind = [sweep.start, sweep.end], "interval"
        if not (values[0] < values[1] and isfinite(values[1] - values[0])):
            raise InputError(f"{key}={written} must run from a number to a greater one.")
    else:
        values = listed_values(key, written)
    if tags - {"log"} or not values:
        raise InputError(f"{key}={written} needs values, and the only tag is log.")
    if tags and (kind == "choice" or min(values) <= 0):
        raise InputError(f"{key}={written}: the log tag needs a range or an interval above 0.")
    return Dimension(key, tuple(values), kind, bool(tags), when or {})


def _rounded(value: float, span: float) -> float:
    """A narrow interval, such as 0.99 to 0.999, keeps more digits."""
    digits = DIGITS
    while abs(value) > span * 10 ** (digits - DIGITS):
        digits += 1
    return float(f"{value:.{digits}g}")
