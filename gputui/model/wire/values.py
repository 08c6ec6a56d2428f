"""Converts the model's dataclasses to JSON values and back, checking each value against its annotation."""

import dataclasses
import sys
import types
import typing
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, Literal, NamedTuple

from gputui.model.events import Event
from gputui.model.frame import Process
from gputui.model.stacks import Call, Local
from gputui.system.masking import mask_source, mask_text

# Converters also get the value's predecessor, from which steady fields are carried over.
Converter = Callable[[Any, Any], Any]

LARGEST_NUMBER = 2**64
# What an older release wrote was masked less well, so these are masked again as they are read.
MASKS: dict[tuple[type, str], Callable[[str], str]] = {
    (Process, "command"): lru_cache(256)(mask_text),
    (Call, "source"): lru_cache(4096)(mask_source),
    (Event, "text"): mask_text,
    (Local, "value"): mask_text,
}


class BadValue(ValueError):
    pass


class Field(NamedTuple):
    name: str
    default: Any
    steady: bool
    load: Converter
    numbers: frozenset[type]  # those that it takes as they are


def _numbers(hint: Any) -> frozenset[type]:
    options = typing.get_args(hint) if typing.get_origin(hint) in (types.UnionType, typing.Union) else (hint,)
    return frozenset((int, float) if float in options else (int,) if int in options else ())


@cache
def _fields(cls: Any) -> tuple[Field, ...]:
    hints = typing.get_type_hints(cls)
    return tuple(
        Field(
            field.name,
            field.default if field.default_factory is dataclasses.MISSING else field.default_factory(),
            "steady" in field.metadata,
            _masking(loader(hints[field.name]), MASKS.get((cls, field.name))),
            _numbers(hints[field.name]),
        )
        for field in dataclasses.fields(cls)
    )


def _masking(load_text: Converter, mask: Callable[[str], str] | None) -> Converter:
    if mask is None:
        return load_text

    def convert(raw: Any, previous: Any) -> Any:
        text = load_text(raw, previous)
        return text and mask(text)

    return convert


def dump(value: Any, previous: Any = None) -> Any:
    """Leaves out fields that have their default, and steady fields that are as in `previous`."""
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, tuple):
        earlier = _by_identity(previous)
        return [dump(item, earlier.get(item.identity) if earlier else None) for item in value]
    if isinstance(value, dict):
        return value
    result = {}
    for name, default, steady, _, _ in _fields(value.__class__):
        current, before = getattr(value, name), getattr(previous, name, default)
        if current != (before if steady else default):
            result[name] = dump(current, before)
    return result


def load(cls: Any, raw: Any, previous: Any = None) -> Any:
    """The reverse of `dump`. Unknown keys are skipped, so that a later release may add some."""
    if not isinstance(raw, dict):
        raise BadValue("expected an object")
    values = []
    for name, default, steady, convert, numbers in _fields(cls):
        if name in raw:
            value = raw[name]
            if type(value) in numbers and -LARGEST_NUMBER <= value <= LARGEST_NUMBER:  # nearly all, so spare the calls
                values.append(value)
                continue
            try:
                values.append(convert(value, getattr(previous, name, None)))
            except BadValue as error:
                raise BadValue(f"{name}: {error}") from None
        elif default is dataclasses.MISSING:
            raise BadValue(f"{name} is missing")
        else:
            values.append(getattr(previous, name, default) if steady else default)
    return cls(*values)


def _by_identity(items: Any) -> dict[Any, Any]:
    if isinstance(items, tuple) and items and hasattr(items[0], "identity"):
        return {item.identity: item for item in items}
    return {}


def _raw_identity(raw: Any) -> Any:
    if not isinstance(raw, dict):
        return None
    identity = (raw["pid"], raw.get("start_ticks")) if "pid" in raw else raw.get("index")
    try:
        hash(identity)
    except TypeError:
        return None
    return identity


def loader(hint: Any) -> Converter:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):
        options = [option for option in arguments if option is not types.NoneType]
        inner = loader(options[0]) if len(options) == 1 else _scalar(*options)
        if types.NoneType not in arguments:
            return inner
        return lambda raw, previous: None if raw is None else inner(raw, previous)
    if origin is Literal:
        return _choice(arguments)
    if origin is tuple:
        return _sequence(loader(arguments[0]))
    if origin is dict:
        return _mapping(loader(arguments[1]))
    if dataclasses.is_dataclass(hint):
        return lambda raw, previous: load(hint, raw, previous)
    return _scalar(hint)


def _scalar(*kinds: type) -> Converter:
    accepted = {*kinds, int} if float in kinds else set(kinds)
    largest_float = sys.float_info.max if str in kinds else LARGEST_NUMBER  # a scalar may be any number

    def convert(raw: Any, _previous: Any) -> Any:
        kind = type(raw)
        if kind not in accepted:
            raise BadValue(f"expected {kinds[0].__name__}")
        if kind is not str and not abs(raw) <= (largest_float if kind is float else LARGEST_NUMBER):
            raise BadValue("the number is out of range")
        return raw

    return convert


def _choice(choices: tuple[Any, ...]) -> Converter:
    def convert(raw: Any, _previous: Any) -> Any:
        if raw not in choices:
            raise BadValue(f"expected one of {', '.join(choices)}")
        return raw

    return convert


def _sequence(item: Converter) -> Converter:
    def convert(raw: Any, previous: Any) -> Any:
        if not isinstance(raw, list):
            raise BadValue("expected a list")
        earlier = _by_identity(previous)
        return tuple(item(entry, earlier.get(_raw_identity(entry)) if earlier else None) for entry in raw)

    return convert


def _mapping(item: Converter) -> Converter:
    def convert(raw: Any, _previous: Any) -> Any:
        if not isinstance(raw, dict):
            raise BadValue("expected an object")
        return {key: item(entry, None) for key, entry in raw.items()}

    return convert
