"""`learner=auto`: all the learners that suit the data, which then compete in one calibration."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, make_dataclass, replace
from functools import reduce
from operator import or_
from typing import Any, get_type_hints

from rl.learners.base import BatchLearner, Fit, Learner
from rl.learners.constant import Constant
from rl.learners.continuous.miql import Miql
from rl.learners.continuous.msac import Msac
from rl.learners.declarations import Takes, needs_of, needs_where
from rl.learners.fitted.mftq import Mftq
from rl.learners.mppo.learner import Mppo
from rl.learners.problem import Problem
from rl.learners.table import Table
from rl.learners.uplift.learner import Uplift

POOLED: tuple[BatchLearner, ...] = Mftq(), Table(cells="auto"), Uplift(), Miql()
STAND_INS: tuple[Learner, ...] = Msac(), Miql(), Mppo()


def _keys() -> list[tuple[str, Any, None]]:
    """Every key of a pooled learner. None leaves each of them its own default."""
    kinds: dict[str, Any] = {}
    for member in POOLED:
        hints = get_type_hints(type(member), include_extras=True)
        kinds = {each.name: hints[each.name] for each in fields(member)} | kinds
    return [(name, kind | None, None) for name, kind in kinds.items()]


@dataclass(frozen=True)
class Auto(make_dataclass("_Keys", _keys(), frozen=True), BatchLearner):  # type: ignore[misc]
    """A pool of learners, each of which is handed the keys that it takes."""

    takes = reduce(or_, (each.takes for each in (*POOLED, *STAND_INS)))

    takes_weights = True  # only `uplift` is ever given weighted rows

    always_mftq: bool = False  # whether `mftq` runs even where a table is known to be enough

    def __post_init__(self) -> None:
        self._members()  # each checks its own keys

    @classmethod
    def lacks(cls, needs: Takes) -> Takes:
        return min((each.lacks(needs) for each in (*POOLED, *STAND_INS)), key=len)

    def members(self, problem: Problem) -> list[BatchLearner]:
        task, (mftq, table, uplift, miql) = problem.batch.task, self._members()
        needs = needs_of(task) | needs_where(LATENT=problem.features.encoder)
        if task.logged and not uplift.lacks(needs):
            return [uplift]  # the ends of its ranking already are the simple policies
        # A network could at best match such a table. With one step, `allocate` needs its model.
        enough = not table.lacks(needs) and table.is_enough(problem)
        network = [mftq] * (self.always_mftq or task.one_step or not enough)
        wanted = table, *network, miql, Constant()
        suited = [each for each in wanted if not each.lacks(needs)]
        return [each for each in suited if each is not table or Table.is_trusted(problem)]

    def unread(self, members: Sequence[BatchLearner]) -> list[str]:
        taken = {each.name for member in members for each in fields(member)}
        return [f"learner.{key}" for key in self._given() if key not in taken]

    def with_q_values(self) -> BatchLearner:
        return self._members()[0]

    def fit_batch(self, problem: Problem) -> Fit:
        """The fit of `mftq` alone, which is what explores. A run fits each of `members`."""
        return self.with_q_values().fit_batch(problem)

    def bytes_needed(self, actions: int) -> float:
        return self.with_q_values().bytes_needed(actions)

    def seconds_needed(self, actions: int) -> float:
        return self.with_q_values().seconds_needed(actions)

    def _given(self) -> dict[str, Any]:
        return {
            key: value
            for key, value in vars(self).items()
            if value is not None and key != "always_mftq"
        }

    def _members(self) -> list[Any]:
        given = self._given()
        return [
            replace(each, **{k: given[k] for k in given.keys() & vars(each)}) for each in POOLED
        ]
