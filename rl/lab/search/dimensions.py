"""One searched setting, and how Optuna draws its values."""

from dataclasses import dataclass, field
from typing import Any, Literal

from optuna import Trial

from rl.data.words import show

DIGITS = 3  # finer differences mean nothing, and make a value hard to read

Kind = Literal["choice", "range", "interval"]


@dataclass(frozen=True)
class Dimension:
    """A setting's key, and the values that a search may give it."""

    key: str
    values: tuple[Any, ...]  # every choice, or an interval's two ends
    kind: Kind = "choice"
    log: bool = False
    when: dict[str, list[str]] = field(default_factory=dict)  # other keys' values, as typed

    def applies(self, point: dict[str, Any]) -> bool:
        """Whether the settings that are known so far meet its condition."""
        return all(key in point and show(point[key]) in some for key, some in self.when.items())

    def draw(self, trial: Trial) -> Any:
        """The value that Optuna suggests for this trial."""
        # Two learners may search one key over different values, which Optuna must keep apart.
        name = f"{self.key} {self.when}"
        values = self.values
        if self.kind == "choice":
            return values[trial.suggest_categorical(name, range(len(values)))]
        if self.kind == "range" and not self.log:
            return values[trial.suggest_int(name, 0, len(values) - 1)]
        low = min(values)
        high = max(values)
        if self.kind == "interval" and isinstance(low, int):
            return trial.suggest_int(name, low, high, log=self.log)
        drawn = trial.suggest_float(name, low, high, log=self.log)
        if self.kind == "range":
            return min(values, key=lambda value: abs(value - drawn))
        return min(max(_rounded(drawn, high - low), low), high)


def _rounded(value: float, span: float) -> float:
    """A narrow interval, such as 0.99 to 0.999, keeps more digits."""
    digits = DIGITS
    while abs(value) > span * 10 ** (digits - DIGITS):
        digits += 1
    return float(f"{value:.{digits}g}")
