"""Checking plain settings against their dataclasses, with errors in the user's own keys."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, fields, is_dataclass
from itertools import takewhile
from math import isfinite
from typing import Any, TypeVar, get_type_hints

from pydantic import ValidationError

from rl.data.files import adapter
from rl.envs import user_code
from rl.errors import InputError, suggestion

T = TypeVar("T")

TARGET = "_target_"
ARGUMENTS = ".kwargs.", ".scenarios.", ".reset_options."  # they go to the user's code as they are


def class_of(section: Any, key: str) -> type[Any]:
    """The dataclass that a section names, as `package.module.Class` or `file.py:Class`."""
    if not isinstance(section, Mapping) or TARGET not in section:
        group = key.rpartition(".")[2]
        raise InputError(
            f"'{key}' must come from a file in conf/{group}/ that has a {TARGET}, or that builds "
            "on one through its defaults list. A conf/config.yaml of your own must list it too."
        )
    target = str(section[TARGET])
    return user_code.load(target if ":" in target else ":".join(target.rsplit(".", 1)))


def target_of(section: object) -> str:
    """The name by which `class_of` finds the class of a built section."""
    return f"{type(section).__module__}.{type(section).__name__}"


def keys_of(kind: type[Any], prefix: str = "") -> Iterator[str]:
    """Every dotted key that a dataclass takes."""
    hints = get_type_hints(kind)
    for field in fields(kind):
        yield prefix + field.name
        if is_dataclass(hints[field.name]):
            yield from keys_of(hints[field.name], f"{prefix}{field.name}.")


def unknown_key(key: str, known: list[str]) -> InputError:
    leaf, known = key.rpartition(".")[2], [each for each in known if not each.endswith(TARGET)]
    moved = [other for other in known if other.rpartition(".")[2] == leaf]
    hint = f" Did you mean {' or '.join(moved)}?" if moved else suggestion(key, known)
    return InputError(f"There is no setting '{key}'.{hint or ' docs/settings.md lists them.'}")


def build(kind: type[T], values: Mapping[str, Any], key: str = "") -> T:
    prefix = f"{key}." if key else ""
    given = {name: value for name, value in values.items() if name != TARGET}
    try:
        built: T = adapter(kind).validate_python(given, extra="forbid")
    except ValidationError as error:
        raise _explained(error.errors()[0], kind, prefix) from None
    flags = {name: value for name, value in _leaves(given, prefix) if isinstance(value, bool)}
    for name, value in _leaves(asdict(built), prefix):  # type: ignore[call-overload]
        is_argument = any(part in name for part in ARGUMENTS)
        takes_any_type = is_argument or ".grid." in name
        if name in flags and not isinstance(value, bool) and not takes_any_type:
            raise InputError(f"{name}={flags[name]} is not allowed: it should be a number.")
        if isinstance(value, float) and not isfinite(value) and not is_argument:
            raise InputError(f"{name} must be a finite number, not {value}.")
    return built


def build_choice(section: Mapping[str, Any], key: str) -> Any:
    return build(class_of(section, key), section, key)


def _explained(error: Any, kind: type[Any], prefix: str) -> InputError:
    # After a place in a list comes only the name of the type that its item was tried as.
    names = takewhile(lambda part: isinstance(part, str), error["loc"])
    key = (prefix + ".".join(names)).rstrip(".")
    value, message = error["input"], error["msg"]
    match error["type"]:
        case "unexpected_keyword_argument":
            return unknown_key(key, list(keys_of(kind, prefix)))
        case "missing" if isinstance(value, Mapping):
            return InputError(f"{key} is not set. Add {key}=... to the command.")
        case "value_error":
            return InputError(f"{key}{': ' * bool(key)}{error['ctx']['error']}.")
        case "tuple_type" if value == "none":
            return InputError(f"{key} must be a list, in brackets. An empty one is {key}=[].")
        case "tuple_type":
            return InputError(f"{key} must be a list, in brackets: {key}=[{value}].")
        case "dataclass_type":
            return InputError(f"{key} is a section. Set one of its keys: {key}.KEY=VALUE.")
    message = message.replace("Input should", "it should").replace("Tuple", "the list")
    return InputError(f"{key}={value!r} is not allowed: {message}.")


def _leaves(value: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from _leaves(item, f"{prefix}{name}.")
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _leaves(item, prefix)
    else:
        yield prefix.rstrip("."), value
