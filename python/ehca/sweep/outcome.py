# SPDX-License-Identifier: GPL-2.0-or-later
"""Classify the result of a run with a fault, from its console and log."""

import dataclasses
import enum
import re
from collections.abc import Iterator

from ..errors import Error, Status


class Outcome(enum.StrEnum):
    """The values are those of docs/sweep.rst and of the JSON report."""

    OOPS = 'oops'
    HANG = 'hang'
    WARNING = 'warning'
    LEAK = 'leak'
    CLEAN = 'clean'
    NOT_FIRED = 'not-fired'

    @property
    def is_finding(self) -> bool:
        return self not in (Outcome.CLEAN, Outcome.NOT_FIRED)

    @property
    def rank(self) -> int:
        """0 for the most severe outcome."""
        return BY_SEVERITY.index(self)


BY_SEVERITY = (Outcome.OOPS, Outcome.HANG, Outcome.WARNING, Outcome.LEAK,
               Outcome.CLEAN, Outcome.NOT_FIRED)

# The kernel's warnings.  A driver's own error messages are left out, as they
# are the correct response to a fault.
_WARNING = re.compile(
    r'(?:WARNING: (?:at|CPU)|BUG[: ]|Badness |INFO: (?:task|rcu)|Bad page '
    r'|slab error|SLUB \S+: kmem_cache_destroy|Trying to (?:v?free|vunmap) '
    r'|kmem_cache_destroy).*')
_NIP = re.compile(r'NIP \[\w+\] \.?(\S+?)(?:/0x\w+)?( \[\w+\])?\s*$', re.M)
_CAUSE = re.compile(r'(?:Unable to handle kernel|kernel BUG|Oops: ).*')
_RULE = re.compile(r'(?<!\S)ehca\d+: ([a-z-]+): (.*)')
_LEAK_RULES = {'leak', 'in-use'}
_HANGS = {Status.HANG, Status.TIMEOUT}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Evidence:
    """What one guest's run has left behind."""

    console: str = ''
    log: str = ''
    # The panic, hang, reboot or shutdown that ended the run.
    failure: Error | None = None
    # Machine.leaks() at the end of the run.
    leaks: str = ''
    still_loaded: bool = False

    def _symptoms(self) -> Iterator[tuple[Outcome, str]]:
        if self.failure and self.failure.status in _HANGS:
            yield Outcome.HANG, str(self.failure).partition(';')[0]
        elif self.failure:
            cause, nip = (_CAUSE.search(self.console),
                          _NIP.search(self.console))
            yield Outcome.OOPS, (
                (cause[0] if cause else str(self.failure).partition(';')[0])
                + (f" in {nip[1]}{nip[2] or ''}" if nip else ''))
        for line in _WARNING.findall(self.console):
            yield Outcome.WARNING, line.strip()
        if self.still_loaded:
            yield Outcome.WARNING, 'the driver cannot be unloaded'
        elif self.leaks:
            yield Outcome.LEAK, f'left: {self.leaks}'
        for rule, message in _RULE.findall(self.log):
            yield (Outcome.LEAK if rule in _LEAK_RULES else Outcome.WARNING,
                   f'{rule}: {message}')

    def verdict(self,
                baseline: 'Evidence | None' = None) -> tuple[Outcome, str]:
        """The most severe symptom that the baseline run does not have."""
        def signature(symptom: tuple[Outcome, str]) -> str:
            # Ignore handles and PIDs, but not the counts of leaked resources.
            return (symptom[1] if symptom[1].startswith('left: ')
                    else re.sub(r'0x[0-9a-f]+|(?<![:\d])\d+', '', symptom[1]))

        known = (set(map(signature, baseline._symptoms())) if baseline
                 else set())
        return min((symptom for symptom in self._symptoms()
                    if signature(symptom) not in known),
                   key=lambda symptom: symptom[0].rank,
                   default=(Outcome.CLEAN, ''))
