# SPDX-License-Identifier: GPL-2.0-or-later
"""The places in a run at which a fault can fire, and how to aim at each."""

import bisect
import dataclasses
import functools
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

Stack = tuple[str, ...]

# From such a frame on, a stack shows interrupted code or user space, which is
# no part of the site.
_BOUNDARY = re.compile(
    r'(__do_softirq|\w*handle_irq_event\w*|syscall_exit)\+|0x[0-9a-f]+$',
    re.IGNORECASE)
# The driver's and the kernel's hcall wrappers, which are in every stack.
_WRAPPER = re.compile(r'(ehca_)?(plpar_)?hcall|hipz_')
# Of an occasion's context, these tell one kind of occasion from another.
_SELECTORS = {
    'hcall': ('on',), 'on': ('on',), 'alloc': ('alloc',), 'irq': ('type',),
    'cqe': ('cqe', 'queue', 'opcode'), 'packet': ('opcode',),
    'receive': ('opcode',), 'eeprom': ('eeprom',)}
# A fault has 255 characters, and needs some for its other parameters.
_MAX_PATTERN = 160


def is_wrapper(frame: str) -> bool:
    return bool(_WRAPPER.match(frame))


def split(site: str) -> Stack:
    """The frames of a site of QMP, the innermost first."""
    return tuple(site.split(' < ')) if site else ()


def function(frame: str) -> str:
    """A frame's function, without the suffix of a compiler's clone."""
    return frame.partition('+')[0].partition('.')[0]


def module(frame: str) -> str:
    return frame.partition(' [')[2].removesuffix(']')


def _place(frame: str) -> str:
    return frame.partition(' ')[0]


def _has(stack: Iterable[str], pattern: Sequence[str]) -> bool:
    """Whether a stack matches a pattern, as in ib_site_matches()."""
    frames = iter(stack)
    return all(frame in frames for frame in pattern)


@dataclasses.dataclass(frozen=True)
class Site:
    """A kind of occasion, and the stack that it comes from.

    `kind` is the fault's parameter, or 'on' for the trigger of an action.
    `what` has the values of its selectors, such as an hcall's name.
    """

    kind: str
    what: tuple[str, ...]
    stack: Stack = ()

    @functools.cached_property
    def callers(self) -> Stack:
        return tuple(map(_place, itertools.dropwhile(is_wrapper, self.stack)))

    def __str__(self) -> str:
        return f"{' '.join(self.what)} at {' < '.join(self.callers)}"


class Point(NamedTuple):
    """One occasion.  A fault that ends with `aim` fires there, at `time`."""

    site: Site
    aim: str
    time: int


class Occasions:
    """The times at which a run could take a fault (x-query-ib-occasions).

    Without `exact` stacks, a site has only the innermost frame.
    """

    def __init__(self, logged: Iterable[Mapping[str, Any]],
                 exact: bool = True) -> None:
        self._times: dict[Site, list[int]] = {}
        # For each kind and its selectors: each whole stack, without its
        # modules, and its times
        self._stacks: dict[Site, list[tuple[Site, Stack, list[int]]]] = {}
        for each in logged:
            context = dict(item.split('=') for item
                           in each['context'].split(',') if item)
            general = Site(each['kind'], tuple(
                context[name] for name in _SELECTORS.get(each['kind'], ())
                if name in context))
            stack = split(each['site'])
            site = dataclasses.replace(general, stack=tuple(
                itertools.takewhile(lambda frame: not _BOUNDARY.match(frame),
                                    stack if exact else stack[:1])))
            self._times.setdefault(site, []).extend(each['times'])
            self._stacks.setdefault(general, []).append(
                (site, tuple(map(_place, stack)), each['times']))
        for times in self._times.values():
            times.sort()

    @property
    def sites(self) -> list[Site]:
        """In the order of their first occasions"""
        return sorted(self._times, key=self._times.__getitem__)

    def times(self, site: Site) -> list[int]:
        return self._times[site]

    def _pattern(self, site: Site) -> tuple[Stack, list[int]]:
        """Few frames that tell a site from the others, and their matches."""
        frames = site.callers
        rivals = self._stacks[dataclasses.replace(site, stack=())]
        chosen: list[int] = []

        def with_frame(index: int) -> Stack:
            return tuple(frames[each] for each in sorted([*chosen, index]))

        pattern: Stack = ()
        choices: Sequence[int] = range(min(1, len(frames)))
        while choices:
            left, index = min((sum(_has(stack, with_frame(index))
                                   for _, stack, _ in rivals), index)
                              for index in choices)
            if (pattern and left == len(rivals)
                    or len('/'.join(with_frame(index))) > _MAX_PATTERN):
                break
            pattern = with_frame(index)
            chosen.append(index)
            rivals = [each for each in rivals if _has(each[1], pattern)]
            choices = [index for index in range(len(frames))
                       if index not in chosen
                       and any(each[0] != site for each in rivals)]
        return pattern, sorted(time for *_, times in rivals for time in times)

    def points(self, site: Site, times: Iterable[int]) -> list[Point]:
        """Each of `times` is one of the site's."""
        pattern, matches = self._pattern(site)
        at = f"at={'/'.join(pattern)}," if pattern else ''
        return [Point(site, f'{at}nth={bisect.bisect_left(matches, time) + 1}',
                      time) for time in dict.fromkeys(times)]

    def first(self, site: Site) -> Point:
        return self.points(site, self._times[site][:1])[0]
