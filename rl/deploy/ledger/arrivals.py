"""How many episodes are still to come before a time, from their rate by hour and by weekday."""

from dataclasses import dataclass, field
from math import inf

import numpy as np

from rl.types import Array

HOUR = 3600.0  # seconds
DAY = 24  # hours
WEEK = 7  # days
DAYS_KEPT = 22
KEPT_EACH_DAY = 0.9  # what a day's counts are still worth a day later
PRIOR_HOURS = 0.2  # each hour counts as if it had also been watched so long at the mean rate
PRIOR_DAYS = 0.15  # and likewise each weekday
EARLY_HOURS = 6  # a surplus within these may be a batch that has come early


@dataclass
class Arrivals:
    """Counts are filed by their own time, so that one wrong clock disturbs no other."""

    days: dict[str, list[int]] = field(default_factory=dict)  # by day since 1970, and by hour
    first: float | None = None
    latest: float | None = None
    longest_gap: float = 0.0

    def note(self, now: float, until: float | None) -> None:
        """An episode starts."""
        previous = now if self.latest is None else self.latest
        self.latest = now
        if self.first is None or max(now, previous) < self.first:  # one early stamp moves nothing
            self.first = min(now, previous)
        if now < self.first or now >= (until or inf):
            return
        if previous >= self.first:
            self.longest_gap = max(self.longest_gap, now - previous)
        if until is None:
            return
        day, hour = divmod(int(now // HOUR), DAY)
        self.days.setdefault(str(day), [0] * DAY)[hour] += 1
        if len(self.days) > DAYS_KEPT:
            del self.days[min(self.days, key=int)]

    def expected(self, now: float, until: float) -> float | None:
        """None until there is a rate to go by. While counts are few it errs high, to spend less."""
        if self.first is not None and now < self.first:  # this clock is behind the ledger's
            now = self.latest or now
        if now >= until:
            return 0.0
        today = int(now // HOUR // DAY)
        known = [day for day in map(int, self.days) if today - 3 * DAYS_KEPT < day <= today]
        if not known or self.first is None or now <= self.first:
            return None
        days = np.arange(min(known), today + 1)
        counts = np.array([self.days.get(str(day), [0] * DAY) for day in days.tolist()], float)
        hours = DAY * days[:, None] + np.arange(DAY)
        now /= HOUR
        watched = _overlap(hours, self.first / HOUR, now)
        counts[hours > now] = 0
        if not counts.any():
            return None
        fading = KEPT_EACH_DAY ** (today - days)[:, None]
        # A batch that is under way says nothing yet of its hour's rate.
        is_recent = (hours + 1 > now - EARLY_HOURS) & (watched.sum() > DAY - EARLY_HOURS)
        weights = fading * ~is_recent
        rates = _weekly_rates(days, weights * counts, weights * watched)
        week = np.arange(WEEK * DAY).reshape(WEEK, DAY)

        def usual(start: float, end: float) -> float:
            return float((rates * (_hours_before(end, week) - _hours_before(start, week))).sum())

        end = until / HOUR
        surplus = (is_recent * (counts - rates[days % WEEK] * watched)).sum()
        early = np.clip(surplus, 0, usual(now, min(end, now + EARLY_HOURS)))
        return float((usual(now, end) - early) * (1 + counts.sum() ** -0.5))


def _weekly_rates(days: Array, counts: Array, watched: Array) -> Array:
    """[weekdays, hours], from [days, hours] of episodes and of the time that was watched."""
    mean = counts.sum() / max(watched.sum(), 1e-9)
    by_hour = (counts.sum(axis=0) + PRIOR_HOURS * mean) / (watched.sum(axis=0) + PRIOR_HOURS)
    prior = max(PRIOR_DAYS * by_hour.sum(), 1e-9)
    seen = np.bincount(days % WEEK, counts.sum(axis=1), WEEK)
    usual = np.bincount(days % WEEK, watched @ by_hour, WEEK)
    return np.outer((seen + prior) / (usual + prior), by_hour)


def _overlap(hours: Array, start: float, end: float) -> Array:
    return (np.minimum(hours + 1, end) - np.maximum(hours, start)).clip(0)


def _hours_before(time: float, hour_of_week: Array) -> Array:
    """How much of the time since 1970 fell in each hour of the week."""
    weeks, rest = divmod(time, WEEK * DAY)
    return weeks + (rest - hour_of_week).clip(0, 1)
