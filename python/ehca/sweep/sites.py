# SPDX-License-Identifier: GPL-2.0-or-later
"""The places from which a driver makes hcalls, as a run's trace shows them."""

import collections
import dataclasses
import itertools
import re

TRACE = ['-trace', 'ehca_hcall_stack', '-trace', 'ehca_fault']

_LINE = re.compile(r'ehca_hcall_stack ehca0: (\w+) at ?(.*)'
                   r"|ehca_fault ehca0: fault \d+ '")
# From these on, a stack shows what was interrupted, or user space.
_STACK_BOUNDARY = re.compile(
    r'(__do_softirq|\w*handle_irq_event\w*|syscall_exit)\+'
    r'|0x[0-9a-f]+$', re.IGNORECASE)
# The driver's and the kernel's wrappers, which every call goes through.
_WRAPPER = re.compile(r'(ehca_)?(plpar_)?hcall|hipz_')


@dataclasses.dataclass(frozen=True)
class Site:
    call: str
    stack: tuple[str, ...]

    @property
    def callers(self) -> list[str]:
        return [frame.partition(' ')[0] for frame
                in itertools.dropwhile(_WRAPPER.match, self.stack)]

    def __str__(self) -> str:
        return f"{self.call} at {' < '.join(self.callers)}"


@dataclasses.dataclass(frozen=True)
class Call:
    site: Site
    # Among the calls of its name, as a fault's nth counts.
    nth: int


class Trace:
    """The first adapter's calls, and the one at which a fault first fired."""

    def __init__(self, log: str) -> None:
        self.calls: list[Call] = []
        self.faulted_call: Call | None = None
        counts: collections.Counter[str] = collections.Counter()
        for name, frames in _LINE.findall(log):
            if name:
                counts[name] += 1
                stack = frames.split(' < ')
                # Without symbols, addresses are all that tells sites apart.
                inside = tuple(itertools.takewhile(
                    lambda frame: not _STACK_BOUNDARY.match(frame), stack))
                self.calls.append(Call(Site(name, inside or tuple(stack[:4])),
                                       counts[name]))
            elif self.calls and not self.faulted_call:
                self.faulted_call = self.calls[-1]

    @property
    def sites(self) -> list[Site]:
        return list(dict.fromkeys(call.site for call in self.calls))

    def nth(self, site: Site) -> int | None:
        """Which call to fail so as to strike a site; None if none came of it.

        The middle of a series survives best when other calls overtake it.
        """
        named = (call for call in self.calls if call.site.call == site.call)
        for each, group in itertools.groupby(named, lambda call: call.site):
            if each == site:
                series = list(group)
                return series[(len(series) - 1) // 2].nth
        return None

    def event_trigger(self) -> Call:
        """Just after the last QP has been set up, when all resources exist.

        An event before that call would make the call itself a mistake.
        """
        for earlier, call in reversed(list(itertools.pairwise(self.calls))):
            if earlier.site.call == 'H_MODIFY_QP':
                return call
        return self.calls[-1]
