"""What a trial of a simulator finds: each broken assumption, with the attributes to blame."""

from dataclasses import dataclass
from enum import StrEnum


class Fault(StrEnum):
    """An assumption that a simulator breaks. Results store these values."""

    # These are repaired.
    SHARES_STATE = "shares state"  # copies disturb each other, so one plays at a time
    SHARES_LUCK = "shares luck"  # one draw decides for a whole batch; likewise
    UNREPEATABLE = "unrepeatable"  # a seed does not decide an episode; likewise
    VARIES = "varies"  # new instances differ, so each episode gets one
    UNSEEDED_GENERATOR = "unseeded generator"  # reset leaves it alone, so we seed it
    WANTS_A_NUMBER = "wants a number"  # its step refuses an array of one, so it gets the number
    # These are repaired as the user asks, which changes what the certificate holds for.
    RESTORED = "restored"
    REBUILT = "rebuilt"
    # These are told to the user.
    ONE_EPISODE = "one episode"  # every seed gives the same episode
    ALWAYS_FAILS = "always fails"  # no episode of the trial reached its end
    # These leave nothing to certify.
    REMEMBERS = "remembers"  # an episode depends on those before it
    COUPLED = "coupled"  # a copy in a batch depends on the others' actions, and cannot play alone
    COSTS_MORE_IN_USE = "costs more in use"  # than in calibration
    DRIFTS = "drifts"  # one policy's cost changed as calibration went on
    TOO_FEW_SCENARIOS = "too few scenarios"  # to hold some out, and judge a new one by them
    # Only `rl.check` lists these. A fit stops at the first, and meets the others as it goes.
    REFUSED = "refused"
    NO_COST_SEEN = "no cost seen"  # in a simulator's trial
    NO_COST_LOGGED = "no cost logged"
    KNOWN_TOO_LATE = "known too late"  # columns that may follow the decision


@dataclass(frozen=True)
class Finding:
    fault: Fault
    attributes: tuple[str, ...] = ()  # as `rl.data.object_graph` names them; or columns, or costs
    error: str | None = None  # what the environment raised
    restorable: tuple[str, ...] = ()  # what `env.restore` would have to name
    is_borrowed: bool = False  # the state is shared because every instance is the user's object


@dataclass(frozen=True)
class Findings:
    each: tuple[Finding, ...] = ()

    def get(self, fault: Fault) -> Finding | None:
        return next((finding for finding in self.each if finding.fault == fault), None)

    def has(self, *faults: Fault) -> bool:
        return any(finding.fault in faults for finding in self.each)

    @property
    def plays_alone(self) -> bool:
        """Whether episodes must be played one at a time."""
        return self.has(Fault.SHARES_STATE, Fault.SHARES_LUCK, Fault.UNREPEATABLE, Fault.VARIES)

    @property
    def can_be_replayed(self) -> bool:
        return not self.has(Fault.UNREPEATABLE, Fault.VARIES, Fault.REMEMBERS)

    @property
    def allows_reuse(self) -> bool:
        """Whether an instance that has played is as good as a new one, and may wait beside them."""
        return self.can_be_replayed and not self.plays_alone
