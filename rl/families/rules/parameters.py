"""A rule's parameters, as settings and JSON hold them, and as the rule is given them.

Those formats would turn a tuple or an array into a list, and a key of 1 into "1". A value that
they would change is held as text, under a tag.
"""

import json
from collections.abc import Mapping
from math import isfinite
from typing import Any

from rl.data.plain import from_plain, to_plain

TAG = "python_value"
MISSING = "???"  # the config system's mark of a setting that has no value


def stored(value: Any) -> Any:
    """One parameter's value, as settings and JSON can hold it."""
    return value if _survives(value) else {TAG: json.dumps(to_plain(value))}


def restored(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters as the user gave them."""
    return {
        name: from_plain(json.loads(value[TAG])) if _is_tagged(value) else value
        for name, value in parameters.items()
    }


def _is_tagged(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {TAG}


def _survives(value: Any) -> bool:
    if isinstance(value, dict):
        return all(isinstance(key, str) and _survives(item) for key, item in value.items())
    if isinstance(value, list):
        return all(map(_survives, value))
    if isinstance(value, float):
        return isfinite(value)
    if isinstance(value, str):
        return value != MISSING
    return isinstance(value, int | None)
