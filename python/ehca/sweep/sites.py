# SPDX-License-Identifier: GPL-2.0-or-later
"""Find the sites from which a driver makes hcalls, in QEMU's trace."""

import collections
import dataclasses
import itertools
import re

TRACE = ['-trace', 'ehca_hcall_stack', '-trace', 'ehca_fault']

_LINE = re.compile(r'ehca_hcall_stack ehca0: (\w+) at ?(.*)'
                   r"|ehca_fault ehca0: fault \d+ '")
# From such a frame on, a stack shows interrupted code or user space, which is
# no part of the site.
_STACK_BOUNDARY = re.compile(
    r'(__do_softirq|\w*handle_irq_event\w*|syscall_exit)\+'
    r'|0x[0-9a-f]+$', re.IGNORECASE)
# The driver's and the kernel's hcall wrappers, which are in every stack.
_WRAPPER = re.compile(r'(ehca_)?(plpar_)?hcall|hipz_')


def is_wrapper(frame: str) -> bool:
    return bool(_WRAPPER.match(frame))


@dataclasses.dataclass(frozen=True)
class Site:
    """An hcall's name and the stack that made it, innermost frame first."""

    call: str
    stack: tuple[str, ...]

    @property
    def callers(self) -> list[str]:
        return [frame.partition(' ')[0] for frame
                in itertools.dropwhile(is_wrapper, self.stack)]

    def __str__(self) -> str:
        return f"{self.call} at {' < '.join(self.callers)}"


@dataclasses.dataclass(frozen=True)
class Call:
    site: Site
    # The call's number among those of its name, as a fault's nth counts them.
    nth: int


class Trace:
    """The first adapter's hcalls, and the one at which a fault first fired."""

    def __init__(self, log: str) -> None:
        self.calls: list[Call] = []
        self.faulted_call: Call | None = None
        counts: collections.Counter[str] = collections.Counter()
        for name, frames in _LINE.findall(log):
            if name:
                counts[name] += 1
                stack = frames.split(' < ')
                # A stack without symbols is all addresses; keep its first
                # four, so that its site differs from others.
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
        """The nth that makes a fault fire at a site; None if it has no call.

        Of consecutive calls from the site, choose the middle one: the fault
        then still fires there if other calls shift the numbers a little.
        """
        named = (call for call in self.calls if call.site.call == site.call)
        for each, group in itertools.groupby(named, lambda call: call.site):
            if each == site:
                series = list(group)
                return series[(len(series) - 1) // 2].nth
        return None

    def event_trigger(self) -> Call:
        """The call after the last H_MODIFY_QP, when all resources exist.

        An earlier event would change the QP's state, and so make the driver's
        H_MODIFY_QP break a rule.
        """
        for earlier, call in reversed(list(itertools.pairwise(self.calls))):
            if earlier.site.call == 'H_MODIFY_QP':
                return call
        return self.calls[-1]
