"""Overrides in Hydra's grammar, as the values that each key takes."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import islice
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import QuotedString, RangeSweep, Sweep
from hydra.errors import HydraException

from rl.data.urls import is_url
from rl.envs.scenarios import KEYS as SCENARIO_KEYS
from rl.errors import InputError
from rl.planning.config.workers import WORKERS

MAX_RUNS = 10_000
BY_ACTION = "env.prices", "env.allowed", "env.outcomes", "env.outcome_costs", "env.scores"
TEXT_KEYS = r"name|env\.path|env\.\w+_key|collect\.(policy|logs)|learner\.start_from|rule\.function"
NO_GRAMMAR = r"""[^][{}(),'"]+"""

# From a key to the values it takes; a sweep has several.
Axes = dict[str, list[Any]]


def split(text: str) -> list[str]:
    """Split on spaces outside quotes and brackets, and keep the quotes for Hydra."""
    words, depth, quote = [""], 0, ""
    for character in text:
        if quote:
            quote = "" if character == quote else quote
        elif character in "'\"":
            quote = character
        elif character.isspace() and depth <= 0:
            words.append("")
            continue
        else:
            depth += (character in "[{(") - (character in "]})")
        words[-1] += character
    words[-1] += quote  # Snakemake's --config strips a final quote
    return [word for word in words if word]


def parse(overrides: Iterable[str]) -> Axes:
    """A later override of a key replaces an earlier one. A leading + or ++ is never needed."""
    axes: Axes = {}
    for key, text in map(key_and_text, overrides):
        axes.pop(key, None)
        axes[key] = values_of(key, text)
    return axes


def single_values(overrides: Iterable[str]) -> dict[str, Any]:
    """For a command that makes no sweep."""
    axes = parse(overrides)
    for key, values in axes.items():
        if len(values) > 1:
            raise InputError(f"{key} takes one value here. A list goes in brackets: {key}=[a,b].")
    return {key: value for key, (value,) in axes.items()}


def key_and_text(override: str) -> tuple[str, str]:
    key, equals, text = override.partition("=")
    key = key.strip().lstrip("+")
    if not equals or not re.fullmatch(r"[\w-]+(\.[\w-]+)*", key):
        shown = "A URL" if is_url(override) else f"'{override}'"  # it may hold a password
        raise InputError(
            f"{shown} is not an override. Write key=value with no spaces, such as "
            "seed=0,1,2 or budgets=[0,0.5]."
        )
    return key, text


def sweep_in(key: str, text: str) -> Sweep | None:
    """The choice, range or interval that a text stands for, with its tags."""
    if _is_plain_text(key, text) or key in BY_ACTION or _scenarios_in_json(key, text):
        return None
    with _reading(key, text):
        value = _parser().parse_override(f"key={text}").value()
    return value if isinstance(value, Sweep) else None


def _is_plain_text(key: str, value: str) -> bool:
    """File names, labels and accented words would need quotes in Hydra's grammar, but not here."""
    if key == WORKERS and "@" in value:  # it will be refused, and no error may show its password
        return True
    if key == "env.query" or is_url(value.lstrip("'\"")):
        return True
    if key == "trial":
        return not re.search(r"""[,'"]""", value)
    if re.fullmatch(TEXT_KEYS, key) and re.fullmatch(NO_GRAMMAR, value) and value != "null":
        return True
    if re.fullmatch(NO_GRAMMAR, value) and "~" in value:
        return True
    if re.fullmatch(r"\d+(_\d+)+|0\d+", value) and os.path.exists(value):
        return True
    source = value.rpartition(":")[0] or value
    if "." in source and os.path.isfile(os.path.expanduser(source)):
        return True
    return not value.isascii() and not re.search(r"""[][{}(),'"]""", value)


@cache
def _parser() -> OverridesParser:
    return OverridesParser.create()


@contextmanager
def _reading(key: str, text: str) -> Iterator[None]:
    try:
        yield
    except (HydraException, ArithmeticError) as error:
        raise InputError(
            f"Cannot read {key}={text} ({str(error).splitlines()[0]}). Lists go in brackets, and "
            f"text with special characters in quotes: \"{key}='...'\"."
        ) from None


def values_of(key: str, text: str) -> list[Any]:
    if key in BY_ACTION and re.fullmatch(r"\{[^{}]*\}", text):
        return [_by_action(key, text)]
    if listed := _scenarios_in_json(key, text):
        return [listed]
    if _is_plain_text(key, text):
        is_quoted = len(text) > 1 and text[0] == text[-1] in "'\""
        return [text[1:-1] if is_quoted else text]

    if all(_is_plain_text(key, each.strip()) for each in text.split(",")) and key != "trial":
        return [each.strip() for each in text.split(",")]
    with _reading(key, text):
        override = _parser().parse_override(f"key={text}")
        if not override.is_sweep_override():
            return [_plain(override.value())]
        if not override.is_discrete_sweep():
            raise InputError(
                f"{key}={text} has no end. List the values, use range(a,b,step), or brl search."
            )
        values = [_plain(value) for value in islice(override.sweep_iterator(), MAX_RUNS + 1)]
    if not values:
        raise InputError(f"{key}={text} holds no values.")
    if isinstance(override.value(), RangeSweep):
        # range(0.1,0.4,0.1) reaches 0.30000000000000004, which must hash like a typed 0.3.
        values = [float(f"{v:.12g}") if isinstance(v, float) else v for v in values]
    return values


def _scenarios_in_json(key: str, text: str) -> Any:
    """Hydra's grammar takes no quoted keys, and a long list comes from a program."""
    with suppress(ValueError):
        return json.loads(text) if key in SCENARIO_KEYS else None
    return None


def _by_action(key: str, text: str) -> dict[str, str]:
    """Hydra's grammar takes no quoted keys, and would turn an action called 007 into 7."""
    word = r"""\s*(?:"([^"]*)"|'([^']*)'|([^,"':\s][^,:]*?))\s*"""
    entry = rf"{word}:{word}(?:,|$)"
    if not re.fullmatch(f"(?:{entry})+", text[1:-1]):
        example = "{mail:1,none:0}" if key == BY_ACTION[0] else "{action:column,other:column}"
        raise InputError(f"Cannot read {key}={text}. Write it as '{key}={example}'.")
    return {"".join(each[:3]).strip(): "".join(each[3:]) for each in re.findall(entry, text[1:-1])}


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {_plain(key): _plain(item) for key, item in value.items()}
    return value.text if isinstance(value, QuotedString) else value
