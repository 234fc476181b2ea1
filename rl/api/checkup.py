"""What `rl.check` returns, and how that reads."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import prod

import numpy as np

from rl.data.actions import Actions
from rl.data.costs import described
from rl.data.findings import Fault, Finding, Findings
from rl.data.observations import Part
from rl.data.task import Task
from rl.data.transitions import Transitions
from rl.data.words import listed
from rl.evidence.assumptions import TERMS, UNCERTIFIABLE, told
from rl.logs.overview import signal_ranges
from rl.planning.sizes import Estimate, outlook
from rl.planning.trial import Timings
from rl.types import Array

# The words for what a fit finds only later, or stops at. Each may name `attributes` or `error`.
PROBLEMS = {
    Fault.REFUSED: "{error}",
    Fault.NO_COST_LOGGED: "No logged step has any {attributes}, so no budget is certified. Set "
    "env.max_cost, or env.cost=none if the task has no cost.",
}
WARNINGS = {
    Fault.NO_COST_SEEN: "No step of random actions had any {attributes}. If no episode of the fit "
    "has any either, no budget is certified. Set env.max_cost, or env.cost=none if the task has "
    "no cost.",
    Fault.KNOWN_TOO_LATE: "The figures would be false if these columns are not known before the "
    "decision: {attributes}. List them in env.ignore or, if they are known, in env.observations.",
}
REPAIRED = {
    *TERMS,
    Fault.SHARES_STATE,
    Fault.SHARES_LUCK,
    Fault.VARIES,
    Fault.UNSEEDED_GENERATOR,
    Fault.WANTS_A_NUMBER,
}
SEVERITIES = "repaired", "warning", "problem"
LABEL_WIDTH = 13


@dataclass(frozen=True)
class Checkup:
    """What a fit would meet. Its text is the report that `brl check` prints."""

    task: Task
    findings: Findings
    # These are for a simulator.
    timings: Timings | None = None
    estimate: Estimate | None = None  # of a run with the given settings
    random_play: Transitions | None = None
    rule_play: Transitions | None = None  # one episode, which may have been cut short
    is_brief: bool = False  # the simulator was too slow for a thorough trial
    logs: str | None = field(default=None, kw_only=True)  # how logs were read

    @property
    def problems(self) -> tuple[Finding, ...]:
        """The findings that would stop a fit, or leave it without a certificate."""
        return tuple(each for each in self.findings.each if _severity(each) == "problem")

    @property
    def is_certifiable(self) -> bool:
        return not self.problems

    def __str__(self) -> str:
        facts = (f"{label:<{LABEL_WIDTH}} {text}" for label, text in self._facts())
        findings = (f"{_severity(each)}: {_worded(each)}" for each in self._worth_telling())
        parts = self.logs or "\n".join(facts), "\n".join(findings), self._conclusion()
        return "\n\n".join(filter(None, parts))

    __repr__ = __str__

    def _facts(self) -> Iterator[tuple[str, str]]:
        task = self.task
        yield "observations", listed(map(_observed, task.layout.parts))
        yield "actions", _actions(task.actions) + (", with masks" if task.mask_key else "")
        yield "horizon", f"{task.horizon:,} steps" if task.horizon else "unknown; set env.horizon"
        if batch := self.random_play:
            yield "random play", _extent(batch)
            yield "  reward", signal_ranges(batch, batch.reward)
            for name, cost in zip(task.cost_names, batch.cost.T, strict=True):
                yield f"  {name}", signal_ranges(batch, cost)
        yield "most cost", _most_cost(task)
        if batch := self.rule_play:
            cost = described(batch.cost.sum(axis=0), task.costs, 6)
            totals = f"a reward of {batch.reward.sum():.6g} at a cost of {cost}"
            yield "rule", f"{_extent(batch)}, with {totals}"
        if timings := self.timings:
            yield "build", _duration(timings.build) if timings.build else "no time"
            yield "reset", _duration(timings.reset)
            yield "step", f"{_duration(timings.step)}, or {_rounded(1 / timings.step)} a second"
        if self.estimate:
            yield "a fit", outlook([self.estimate])

    def _worth_telling(self) -> list[Finding]:
        """The gravest come last. One that only follows from another is left out."""
        follows = Fault.UNREPEATABLE if self.findings.has(Fault.REMEMBERS) else None
        findings = (each for each in self.findings.each if each.fault != follows)
        return sorted(findings, key=lambda each: SEVERITIES.index(_severity(each)))

    def _conclusion(self) -> str:
        if self.problems:
            return "A fit cannot be certified until each problem above is put right."
        if self.logs:
            return "Nothing was found that would keep a fit from being certified."
        trial = "a brief trial, as the simulator is slow" if self.is_brief else "the trial"
        return f"Nothing that would keep a fit from being certified showed in {trial}."


def _severity(finding: Finding) -> str:
    if finding.fault in UNCERTIFIABLE or finding.fault in PROBLEMS:
        return "problem"
    return "repaired" if finding.fault in REPAIRED else "warning"


def _worded(finding: Finding) -> str:
    if words := (PROBLEMS | WARNINGS).get(finding.fault):
        return words.format(attributes=listed(finding.attributes), error=finding.error)
    return told(finding)


def _observed(part: Part) -> str:
    size = prod(part.shape)
    if part.kind == "image":
        text = f"an image of {' × '.join(map(str, part.shape))}"
    elif part.kind == "categories":
        text = f"one of {part.counts[0]:,} values" if size == 1 else f"{size:,} categories"
    else:
        text = "1 number" if size == 1 else f"{size:,} numbers"
    return f"{'.'.join(map(str, part.path))} ({text})" if part.path else text


def _actions(actions: Actions) -> str:
    if not actions.continuous:
        return f"{len(actions):,} to choose from"
    ends = zip(actions.low, actions.high, strict=True)
    ranges = [f"{low:.4g} to {high:.4g}" for low, high in ends]
    if len(ranges) == 1:
        return f"a number from {ranges[0]}"
    if len(set(ranges)) == 1:
        return f"{len(ranges):,} numbers, each from {ranges[0]}"
    return f"{len(ranges):,} numbers: {listed(ranges)}"


def _extent(batch: Transitions) -> str:
    lengths: Array = np.bincount(batch.episode)
    episodes = "1 episode" if len(lengths) == 1 else f"{len(lengths):,} episodes"
    steps = " to ".join(f"{each:,}" for each in sorted({lengths.min(), lengths.max()}))
    is_cut = not batch.ended.any() and lengths.max() != batch.task.horizon
    return f"{episodes} of {steps} steps" + (", cut short" if is_cut else "")


def _most_cost(task: Task) -> str:
    if task.max_cost is None:
        return "unknown, so certificates are approximate; env.max_cost makes them exact"
    return f"{described(task.maxima, task.costs, 6)} an episode"


def _duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{_rounded(seconds)} s"
    return f"{_rounded(seconds * 1e3)} ms" if seconds >= 1e-3 else f"{_rounded(seconds * 1e6)} µs"


def _rounded(number: float) -> str:
    """To two significant digits, which is all that a brief trial can tell."""
    return f"{float(f'{number:.2g}'):,.10g}"
