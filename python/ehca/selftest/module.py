# SPDX-License-Identifier: GPL-2.0-or-later
"""Build the test module, and run its tests in a guest.

guest/linux/module/runner.h has the module's side of the conversation.
"""

import functools
import shlex
import shutil
from pathlib import Path
from typing import Any

from .. import paths
from ..errors import Error, Status
from ..linux import kbuild
from ..linux.module import Module
from .case import Run
from .subject import Skip, Subject

NAME = 'ehca_test'
IN_GUEST = f'/{NAME}.ko'
PARAMETERS = f'/sys/module/{NAME}/parameters'


def build(subject: Subject) -> Path:
    """Build the test module; Subject.once() shares it among the cases."""
    tree, release = subject.build_tree, subject.kernel.release
    if tree is None:
        raise Skip("the test module needs the kernel's build tree; give it to "
                   '--kernel-build')
    subject.need(shutil.which('make'), 'the test module needs make')
    product = kbuild.build(tree, paths.existing(paths.TEST_MODULE),
                           subject.folder / NAME, NAME)
    module = Module(product)
    if not module.may_fit(release):
        raise Error(Status.BAD_MODULES, f'{tree} is the build tree of Linux '
                    f'{module.release}, not of {release}; give the right one '
                    'to --kernel-build')
    return product


class Host:
    """Runs tests of the loaded module, and does what they ask for."""

    def __init__(self, run: Run) -> None:
        self._run, self._guest = run, run.guest
        self._qmp = functools.partial(run.guest.qmp,
                                      adapter=run.guest.first_adapter())
        self._faults: list[int] = []

    def _remove_faults(self) -> list[str]:
        """Return a complaint about each that has not fired."""
        faults = [fault for fault in self._qmp('query-ehca-faults')
                  if fault['id'] in self._faults]
        self._faults = []
        for fault in faults:
            self._qmp('ehca-remove-fault', id=fault['id'])
        return [f"the fault {fault['spec']} never fired" for fault in faults
                if not fault['hits']]

    def _value(self, name: str) -> Any:
        adapter = self._guest.qmp('query-ehca')[0]
        if name == 'qp1-receives':
            return sum(qp['rq-posted'] for qp in self._qmp('query-ehca-qps')
                       if qp.get('special') == 1)
        known = {'generation': adapter['model'].removeprefix('ehca'),
                 'guid': adapter['guid'],
                 **{f"lid{port['port']}": port['lid']
                    for port in adapter['ports']}}
        return known[name] if name in known else self._guest.qmp(
            'qom-get', path=adapter['adapter'], property=name)

    def _answer(self, request: str, failures: list[str]) -> str:
        match request.split():
            case ['faults', *specs]:
                failures += self._remove_faults()
                self._faults = [self._guest.arm(spec) for each in specs
                                for spec in each.split(';')]
            case ['link', port, state]:
                self._qmp('ehca-set-link', port=int(port), up=state == 'up')
            case ['completion']:
                # For the newest CQ, whose number is the highest
                self._qmp('ehca-inject-event', event='completion',
                          cq=self._qmp('query-ehca-cqs')[-1]['cq'])
            case ['value', name]:
                return str(self._value(name))
            case _:
                raise Error(Status.FAILED, f'{NAME} asks for {request!r}')
        return 'done'

    def test(self, name: str) -> list[str]:
        """Run a test, and return a line for each check that has failed."""
        failures: list[str] = []
        answer: str | None = name
        while answer is not None:
            reply = self._run.sh(f'echo {shlex.quote(answer)} >{PARAMETERS}/do'
                                 f' && cat {PARAMETERS}/reply')
            answer = None
            for line in reply.strip().split('\n'):
                kind, _, text = line.partition(' ')
                if kind == 'ask':
                    answer = self._answer(text, failures)
                elif kind == 'skip':
                    raise Skip(text)
                elif kind == 'failed':
                    failures.append(text)
                elif kind != 'done' or text == '0':
                    failures.append(f'the module says {line!r}')
        return [f'{name}: {failure}'
                for failure in failures + self._remove_faults()]

    def tests(self, *names: str) -> None:
        """Run tests up to the first that fails, which ends the case."""
        for name in names:
            if failures := self.test(name):
                self._run.failures += failures[:-1]
                raise Error(Status.FAILED, failures[-1])
