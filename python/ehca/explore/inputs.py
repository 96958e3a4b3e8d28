# SPDX-License-Identifier: GPL-2.0-or-later
"""What one trial of a search is made of: a scenario and some faults."""

import dataclasses
import functools
import hashlib
import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Self

from ..config import Config
from ..linux.agent import LOAD_MODULES, WAIT_BRIEFLY
from ..trials.sites import Stack

# SLUB's checks, red zones and poison, and where each object was allocated
POISON = 'slub_debug=FZPU'
# A program with arguments, which needs no shell
_PLAIN_COMMAND = re.compile(r'[\w./]+[-./][\w./ -]*', re.ASCII)


def digest(*parts: object) -> str:
    """A short name that is the same in every process."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def repeated(option: str, values: Iterable[object]) -> list[str]:
    return [word for value in values for word in (option, str(value))]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Scenario:
    """What needs a boot of its own.  All of it adds to the user's options."""

    # A shell command between the load and the unload, and the CPU seconds and
    # the seconds after which it is killed
    workload: str = ''
    limits: tuple[int, ...] = (2, 30)
    # The file of the self-test's module in the corpus, if the workload uses it
    module: str = ''
    params: tuple[str, ...] = ()
    adapters: tuple[str, ...] = ()
    # A seed turns on the timing of a real link.
    seed: int | None = None
    poison: bool = False

    @functools.cached_property
    def name(self) -> str:
        return digest(*dataclasses.astuple(self))

    @property
    def script(self) -> str:
        steps = [LOAD_MODULES, WAIT_BRIEFLY]
        if self.workload:
            command = (self.workload if _PLAIN_COMMAND.fullmatch(self.workload)
                       else f'sh -c {shlex.quote(self.workload)}')
            cpu_seconds, seconds = self.limits
            steps.append(f'limited {cpu_seconds} {seconds} {command}')
        return f"{' && '.join(steps)}; unload-modules"

    def fields(self, config: Config, corpus: Path) -> dict[str, Any]:
        """What options() changes in a Config."""
        fields: dict[str, Any] = {
            'params': [*config.params, *self.params],
            'append': [*config.append, *[POISON] * self.poison],
            'adapters': self.adapters or config.adapters}
        if self.module:
            fields['files'] = {
                **config.files, f'/root/{self.module}': corpus / self.module}
        if self.seed is not None:
            fields.update(timing='link', seed=self.seed)
        return fields

    def options(self, corpus: Path) -> list[str]:
        """The options of ehca-run that boot this scenario."""
        return [*repeated('--param', self.params),
                *repeated('--append', [POISON] * self.poison),
                *repeated('--adapter', self.adapters),
                *(['--copy', f'{corpus / self.module}'] * bool(self.module)),
                *([] if self.seed is None
                  else ['--timing', 'link', '--seed', str(self.seed)])]

    def simpler(self) -> list[Self]:
        """The scenarios that each lack one setting of this one."""
        changes: list[dict[str, Any]] = [
            {'workload': '', 'module': '', 'limits': Scenario.limits},
            {'seed': None}, {'poison': False},
            {'adapters': tuple('' for _ in self.adapters)
             if len(self.adapters) > 1 else ()},
            *({'params': self.params[:index] + self.params[index + 1:]}
              for index in range(len(self.params)))]
        return [other for change in changes
                if (other := dataclasses.replace(self, **change)) != self]


@dataclasses.dataclass(frozen=True)
class Fault:
    spec: str
    # The stack of the site that the fault aims at
    stack: Stack = ()
    # Whether no working device or firmware would do this
    lie: bool = False


@dataclasses.dataclass(frozen=True)
class Input:
    scenario: Scenario
    faults: tuple[Fault, ...] = ()

    @functools.cached_property
    def name(self) -> str:
        return digest(self.scenario.name, self.specs)

    @property
    def specs(self) -> list[str]:
        return [fault.spec for fault in self.faults]

    @property
    def lies(self) -> bool:
        return any(fault.lie for fault in self.faults)

    def smaller(self) -> Iterator['Input']:
        """Reduced inputs; those that need no new boot come first."""
        scenario, faults = self.scenario, self.faults
        for index in range(len(faults)):
            yield Input(scenario, faults[:index] + faults[index + 1:])
        for index, fault in enumerate(faults):
            if count := re.search(r',count=(\d+)', fault.spec):
                for fewer in ['', ',count=2'][:int(count[1]) - 1]:
                    changed = dataclasses.replace(
                        fault, spec=fault.spec.replace(count[0], fewer))
                    yield Input(scenario, (*faults[:index], changed,
                                           *faults[index + 1:]))
        yield from (Input(each, faults) for each in scenario.simpler())

    @property
    def size(self) -> tuple[bool, int]:
        """Of two inputs that show one defect, the smaller is reported."""
        return self.lies, len(self.faults)
