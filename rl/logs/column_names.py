"""What a column's name suggests that it holds. Each pattern is for a whole name, in `words`."""

import re
from functools import cache

from rl.data.words import folded

_ID = "( ?(id|key|no|nr|num|number|code|index|name))?"
_PEOPLE = (
    "customer|cust|user|client|household|hh|patient|person|visitor|subscriber|buyer|student|pupil"
    "|participant|driver|employee|player|donor|borrower|guest|respondent"
)


def _holding(words: str) -> str:
    return rf"(.* )?({words})( .*)?"


PEOPLE = rf"({_PEOPLE}){_ID}|(account|member|subject|lead|device|family) ?(id|key|no|nr|index)"
UNITS = rf"{PEOPLE}|(account|member|subject|lead|device|family|shop|store){_ID}|u?u?id|e ?mail"
CLUSTERS = (
    r"(.* )?(school|class|classroom|village|clinic|hospital|ward|practice|doctor|teacher|cluster"
    rf"|site|branch|team|firm|company|tenant|farm|office|session|conversation){_ID}"
)
# Their values turn up again in use, however many there are.
CATEGORIES = _holding(
    "zip|zipcode|postcode|postal|post code|city|town|county|region|state|country|area|district"
    "|product|item|sku|brand|category|type|model|genre|topic|language|industry|occupation|job"
    "|campaign|channel|source|keyword|page|domain|publisher|route|diagnosis|segment"
)
TIMES = _holding("date|time|timestamp|day|week|month|hour|minute|year|period|doy")
COUNTERS = _holding("step|t|turn|round|index|idx|seq|sequence|stage|tick|slot|nth")
IDENTIFIERS = rf"{UNITS}|.+ (id|uuid|key|no|nr|number|index|idx)"

EARLIER = _holding(
    r"pre|prior|prev|previous|last|past|before|baseline|lag\d*|lagged|hist|history|historical|since"
    "|preperiod|pretest|pretreatment|predicted|pred|expected|estimated|est|forecast|quoted|planned"
    "|lifetime|avg|average|mean|usual|max|limit"
)
BILLS = _holding("bill|billed|billing|charged|spent|paid|actual|invoiced?|usage|realised|realized")
FUTURE = _holding(
    "after|afterwards|later|future|final|followup|follow up|subsequent"
    r"|next \d* ?(day|week|month)s?"
)
LATER = rf"{FUTURE}|post (?!code|count).*|.* post|" + _holding(
    "outcome|response|responded|reply|replied|answer|completion|latency|verdict|judge|feedback"
    "|opened|clicked|converted|purchased|redeemed|refunded|resolved|billed|actual|realised|realized"
)
LATER_TEXTS = rf"{LATER}|" + _holding("output|generation|result|resolution|solution|transcript")
REQUESTS = _holding("prompt|question|query|input|request|instruction|message|problem")
IDLE_ACTIONS = _holding("0|false|no|none|nothing|control|holdout|placebo|wait|skip")


@cache
def words(name: str) -> str:
    """The words of a name, in lower case with single spaces, however they were joined."""
    apart = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", folded(apart)))


def is_named(pattern: str, name: str) -> bool:
    return bool(re.fullmatch(pattern, words(name)))
