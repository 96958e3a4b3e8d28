# SPDX-License-Identifier: GPL-2.0-or-later
"""Typed records as JSON: a NamedTuple is a list, a dataclass an object."""

import collections.abc
import dataclasses
import enum
import functools
import json
import types
import typing
from collections.abc import Callable
from typing import Any, TypeVar

_T = TypeVar('_T')
_Loader = Callable[[Any], Any]


def dumps(value: object) -> str:
    return json.dumps(value, default=lambda each: {
        field.name: getattr(each, field.name)
        for field in dataclasses.fields(each)})


def _expect(kind: Any, value: Any) -> Any:
    if not isinstance(value, kind):
        raise ValueError(f'{value!r:.40} has the wrong type')
    return value


@functools.cache
def _loader(hint: Any) -> _Loader:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (tuple, collections.abc.Sequence):
        item = _loader(arguments[0])
        return lambda data: tuple(map(item, _expect(list, data)))
    if origin is collections.abc.Mapping:
        item = _loader(arguments[1])
        return lambda data: {name: item(value) for name, value
                             in _expect(dict, data).items()}
    if isinstance(hint, types.UnionType) or hint in (str, int, bool):
        return functools.partial(_expect, hint)
    if hint is float:
        return functools.partial(_expect, (int, float))
    if issubclass(hint, enum.Enum):
        return typing.cast(_Loader, hint)
    fields = {name: _loader(each)
              for name, each in typing.get_type_hints(hint).items()}
    if issubclass(hint, tuple):
        return lambda data: hint(*(
            load(value) for load, value
            in zip(fields.values(), _expect(list, data), strict=True)))
    return lambda data: hint(**{name: load(_expect(dict, data)[name])
                                for name, load in fields.items()})


def load(kind: type[_T], data: Any) -> _T:
    """Raises ValueError if what json.loads() has made does not fit."""
    try:
        return typing.cast(_T, _loader(typing.cast(Any, kind))(data))
    except KeyError as error:
        raise ValueError(f'{error} is missing') from error
