"""How many episodes are still to come before a time, from their rate at each hour of the day."""

from dataclasses import dataclass, field

HOUR, DAY = 3600.0, 24
KEPT_EACH_DAY = 0.85  # what an hour's earlier counts are still worth a day later
PRIOR_HOURS = 0.2  # each hour counts as if it had also been watched so long at the mean rate
MOST_HOURS = 60 * DAY  # of a silence; by then the earlier counts have faded


@dataclass
class Arrivals:
    last: float | None = None
    counts: list[float] = field(default_factory=lambda: [0.0] * DAY)
    watched: list[float] = field(default_factory=lambda: [0.0] * DAY)  # in hours

    def note(self, now: float) -> None:
        """An episode starts. Clocks that disagree never turn the time back."""
        end = now / HOUR
        at = end if self.last is None else max(self.last / HOUR, end - MOST_HOURS)
        while at < end:
            hour, stop = int(at), min(int(at) + 1, end)
            if at == hour:
                self.counts[hour % DAY] *= KEPT_EACH_DAY
                self.watched[hour % DAY] *= KEPT_EACH_DAY
            self.watched[hour % DAY] += stop - at
            at = stop
        self.last = max(now, self.last or now)
        self.counts[int(self.last / HOUR) % DAY] += 1

    def expected(self, now: float, until: float) -> float | None:
        """None until there is a rate to go by. While counts are few it errs high, to spend less."""
        if (now := max(now, self.last or now)) >= until:
            return 0.0
        if not (watched := sum(self.watched)):
            return None
        count, start, end = sum(self.counts), now / HOUR, until / HOUR
        mean, total = count / watched, 0.0
        for hour, (own, time) in enumerate(zip(self.counts, self.watched, strict=True)):
            ahead = _hours_before(end, hour) - _hours_before(start, hour)
            total += ahead * (own + PRIOR_HOURS * mean) / (time + PRIOR_HOURS)
        return total * (1 + count**-0.5)


def _hours_before(time: float, hour: int) -> float:
    """How much of the time since 1970 fell in that hour of the day."""
    days, rest = divmod(time, DAY)
    return days + min(max(rest - hour, 0), 1)
