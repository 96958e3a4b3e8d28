# SPDX-License-Identifier: GPL-2.0-or-later
"""Put into words what a guest's modules have left allocated."""

from collections.abc import Mapping, Sequence
from typing import Any

from .symbolizer import Symbolizer

_SHOWN_IN_FULL, _SHOWN = 5, 50


def describe(leak: Mapping[str, Any]) -> list[str]:
    """A heading and the frames, for an IbLeakInfo of QMP."""
    frames = leak['site'].split(' < ')
    return [f"{leak['count']} from {leak['allocator']} in "
            f"{frames[0].partition('+')[0]}:", *frames]


def summary(leaks: Sequence[Sequence[str]],
            symbolizer: Symbolizer) -> list[str]:
    """Each of `leaks` is from describe()."""
    rows = []
    for index, (heading, *frames) in enumerate(leaks[:_SHOWN]):
        rows += [heading, *(f'  {row}' for row in symbolizer.annotate(
            frames if index < _SHOWN_IN_FULL else frames[:1]))]
    if more := len(leaks[_SHOWN:]):
        rows.append(f'and from {more} more sites')
    return rows
