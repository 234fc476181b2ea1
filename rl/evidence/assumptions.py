"""What a certificate assumes beyond its bound, and what it says when that does not hold."""

from collections.abc import Iterable
from itertools import compress
from math import ceil, log

import numpy as np

from rl.data.costs import described, shown_names
from rl.data.findings import Fault, Finding
from rl.data.task import Task
from rl.data.words import listed
from rl.envs.scenarios import LEAST_HELD_OUT, LEAST_SAMPLE
from rl.ops.clusters import p_value_of_groups
from rl.types import Array

BLOCKS, FALSE_ALARM_RATE = 10, 1e-7
NEGLIGIBLE_TAIL = 0.01  # as a share of the discounted total
NOTABLE_FLOOR = 0.1  # of an exact bound, as a share of the greatest cost

NO_INCIDENT = (
    "No episode had a cost, so nothing says how large one could be, and no budget is certified. "
    "Set env.max_cost, or env.cost=none if the task has no cost."
)
DRIFTS = (
    "The cost of one and the same policy changed as calibration went on, so its episodes are not "
    "independent, and no budget is certified. Make reset restore all of the environment's state."
)
REMEMBERS = (
    "The environment's episodes depend on those before them, so no budget is certified. Make reset "
    "restore all of its state, call super().reset(seed=seed), and draw from self.np_random."
)
FAILED_AUDIT = (
    "Played episode after episode on one instance that was seeded only once, the policy cost more "
    "than in calibration, so no budget is certified. Make reset restore all of the environment's "
    "state, call super().reset(seed=seed), and draw from self.np_random."
)
COUPLED = (
    "What one copy in the VectorEnv earns or costs depends on the other copies' actions, so no "
    "budget is certified. Make the whole one environment, or give one whose copies are separate."
)
ONE_EPISODE = (
    "Every episode was the same episode: the environment is deterministic, whatever its seed. The "
    "certificate and all figures are for that one episode. If episodes should differ, as days do, "
    "draw them in reset from self.np_random. If the constructor draws them or takes the seed, set "
    "env.rebuild=true, and each episode gets a new instance."
)
TOO_FEW_SCENARIOS = (
    "The scenarios are too few to say what a new one would cost, so no budget is certified, and "
    f"the figures are for those listed. A fit needs {LEAST_SAMPLE} in each list that varies, and "
    f"rl.evaluate needs {LEAST_HELD_OUT}. If there are no others, set env.all_scenarios=true."
)
# Under each of these, one episode is not independent of another.
UNCERTIFIABLE = {
    Fault.REMEMBERS: REMEMBERS,
    Fault.COUPLED: COUPLED,
    Fault.COSTS_MORE_IN_USE: FAILED_AUDIT,
    Fault.DRIFTS: DRIFTS,
    Fault.TOO_FEW_SCENARIOS: TOO_FEW_SCENARIOS,
}
# What the user hears of the other faults, before training starts.
NOT_COPIED = (
    "The environment object is played itself, with no copies, so episodes run one at a time. To "
    "run them side by side, give its class or a function that makes one."
)
NOTES = {
    Fault.SHARES_STATE: "Copies of the environment disturb each other, so they run one at a time.",
    Fault.SHARES_LUCK: "Copies of the environment share their luck, so they run one at a time.",
    Fault.VARIES: "New instances of the environment differ, so each episode gets its own.",
    Fault.UNREPEATABLE: "The same seed and actions gave another episode, so runs won't repeat, and "
    "copies run one at a time.",
    Fault.UNSEEDED_GENERATOR: "The environment's reset leaves a generator unseeded, so it is "
    "seeded for each episode.",
    Fault.ONE_EPISODE: "Another seed changed nothing in a brief trial, so the certificate may be "
    "for one episode only. If the constructor takes the seed, set env.rebuild=true.",
    Fault.WANTS_A_NUMBER: "The environment's step refuses an array of one number, so it is given "
    "the number. In your own loop, pass action.item().",
    Fault.ALWAYS_FAILS: "Every episode of random actions failed.",
}
# What a certificate holds for, where the user has asked for a repair.
TERMS = {
    Fault.RESTORED: "The certificate holds for episodes that start with the constructor's value "
    "of {}. In your own loop, put that back before each reset, as rl.make_env does.",
    Fault.REBUILT: "The certificate holds for episodes that each start on a new instance, with a "
    "new seed. In your own loop, build one for each episode, as rl.make_env does.",
}
MOST_BLAMED = 4


def uncertifiable(findings: Iterable[Finding]) -> tuple[Fault, ...]:
    """The faults among these that leave nothing to certify."""
    return tuple(finding.fault for finding in findings if finding.fault in UNCERTIFIABLE)


def caveats_for(finding: Finding) -> list[str]:
    """Why it leaves nothing to certify, if it does, and then what is to blame."""
    if finding.fault not in UNCERTIFIABLE:
        return []
    caveats = [UNCERTIFIABLE[finding.fault]]
    if finding.attributes:
        names = listed(map(str.strip, finding.attributes), MOST_BLAMED)
        caveats.append(f"What outlasts reset, and changes later episodes, is in {names}.")
    if finding.fault == Fault.REMEMBERS:
        keys = "env.rebuild=true"
        if finding.restorable:
            keys = f"'env.restore=[{','.join(finding.restorable)}]' or {keys}"
        caveats.append(
            f"To certify episodes that each start afresh, try {keys}. Your own loop must then "
            "start them so too."
        )
    return caveats


def told(finding: Finding) -> str:
    """What was found and what follows from it, with the attributes to blame."""
    if finding.fault in UNCERTIFIABLE:
        return " ".join(caveats_for(finding))
    if finding.fault in TERMS:
        return TERMS[finding.fault].format(listed(finding.attributes))
    if finding.is_borrowed:
        return NOT_COPIED
    sentences = [NOTES[finding.fault]]
    if finding.attributes:
        sentences.append(f"See {listed(map(str.strip, finding.attributes), MOST_BLAMED)}.")
    if finding.error:
        sentences.append(finding.error)
    return " ".join(sentences)


def terms_of(findings: Iterable[Finding]) -> list[str]:
    """What a certificate holds for, where that is not one instance that is only reset."""
    return [told(finding) for finding in findings if finding.fault in TERMS]


def no_incident(task: Task, costs: Array) -> list[str]:
    """A caveat if some cost has no known maximum, and is 0 in all these rows of costs."""
    seen = np.count_nonzero(costs, axis=0) > 0
    if task.max_cost is not None or seen.all():
        return []
    names = listed(compress(task.costs, ~seen))
    return [f"Of {names}: {NO_INCIDENT}" if shown_names(task.costs) else NO_INCIDENT]


def floor_of_exact_bounds(task: Task, scenarios: int, alpha: float) -> list[str]:
    """A warning, if a kind of scenario that so few may all have missed rules out most budgets."""
    share = 1 - alpha ** (1 / scenarios)
    if share < NOTABLE_FLOOR:
        return []
    remedy = (
        "" if task.risk else " Without env.max_cost, the bound is approximate and has no floor."
    )
    return [
        f"With {scenarios} independent scenarios, no exact bound here can be under {share:.0%} of "
        "the most that an episode can cost. List more scenarios, or set env.all_scenarios=true if "
        f"there are no others.{remedy}"
    ]


def drifts(costs: Array) -> bool:
    """Whether consecutive blocks of episodes differ by far more than luck, by an F-test."""
    if len(costs) < 5 * BLOCKS or np.ptp(costs) <= 1e-9 * np.abs(costs).max():
        return False
    block = np.arange(len(costs)) * BLOCKS // len(costs)
    return p_value_of_groups(block, costs) < FALSE_ALARM_RATE


def tail_bound(task: Task, gamma_c: float, largest: Array, measured: float) -> Array:
    """An endless task's cost after the `measured` steps, if each later stretch costs the most."""
    if not task.continuing:
        return np.zeros(len(largest))
    left = gamma_c**measured
    return largest.clip(0) * left / (1 - left)


def tail_warnings(task: Task, gamma_c: float, tail: Array, measured: float) -> list[str]:
    if not tail.any() or gamma_c**measured <= NEGLIGIBLE_TAIL:
        return []
    enough = ceil(log(NEGLIGIBLE_TAIL) / log(gamma_c))
    where, fix = f"at the horizon of {task.horizon}", f"with env.horizon={enough}"
    if measured < (task.horizon or 0):
        where = f"where the environment truncates, after as few as {measured:.0f} steps"
        fix = f"if its episodes ran for {enough} steps"
    return [
        f"The measured cost stops {where}, and the task goes on. Every bound, and cost_high, adds "
        f"{described(tail, task.costs, 3)} for the rest. That would be negligible {fix}."
    ]
