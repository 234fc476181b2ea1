"""Where the clock ends a fit's loops, and that the same cuts end them there again."""

from types import SimpleNamespace

import pytest

from rl.learners.pacing import ClockPacer, Pacer


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr("rl.learners.pacing.monotonic", lambda: clock.now)
    return clock


def steps_taken(pacer, planned, clock, seconds_at):
    limit = pacer.loop(planned)
    done = 0
    while done < limit(done):
        clock.now += 10 * seconds_at(done)
        done += 10
    return done


@pytest.mark.parametrize(
    "seconds_at",
    [
        lambda done: 0.2,
        lambda done: 0.1 if done < 300 else 0.5,
        lambda done: 1.5 if done < 10 else 0.15,
    ],
    ids=["steady", "slows down", "starts slowly"],
)
def test_a_loop_ends_at_its_deadline_and_its_cuts_repeat_it(clock, seconds_at):
    pacer = ClockPacer(1000, deadline=100)
    taken = steps_taken(pacer, 1000, clock, seconds_at)
    assert clock.now == pytest.approx(100, abs=5)
    assert len(pacer.cuts) <= 8
    assert steps_taken(Pacer(pacer.cuts), 1000, clock, lambda done: 0) == taken


def test_a_loop_with_time_to_spare_takes_what_it_planned(clock):
    pacer = ClockPacer(1000, deadline=100)
    assert steps_taken(pacer, 1000, clock, lambda done: 0.01) == 1000
    assert pacer.cuts == []


def test_loops_share_the_time_as_they_share_the_steps(clock):
    pacer = ClockPacer(1000, deadline=100)
    first = steps_taken(pacer, 300, clock, lambda done: 0.2)
    assert clock.now == pytest.approx(30, abs=2)
    second = steps_taken(pacer, 700, clock, lambda done: 0.2)
    assert clock.now == pytest.approx(100, abs=4)
    again = Pacer(pacer.cuts)
    assert [steps_taken(again, n, clock, lambda done: 0) for n in (300, 700)] == [first, second]
