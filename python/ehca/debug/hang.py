# SPDX-License-Identifier: GPL-2.0-or-later
"""Say what a machine is doing when it does not do what was expected."""

import contextlib
from collections.abc import Callable
from typing import Any

from ..errors import Error
from .symbolizer import Symbolizer

_OPERATIONS, _SLEEPS = 8, 8


def describe(query: Callable[..., Any], card: str,
             symbolizer: Symbolizer) -> list[str]:
    """Each CPU's stack and each adapter's last operations, if QEMU answers.

    The tasks that sleep in a module follow, if QEMU watches them.  query()
    runs a QMP command.
    """
    rows = []
    with contextlib.suppress(Error):
        for cpu in query(f'query-{card}-stacks'):
            rows += [f"CPU {cpu['cpu']} is "
                     f"{'idle' if cpu['halted'] else 'running'}:",
                     *(f'  {row}' for row in symbolizer.stack(cpu['stack']))]
        for adapter in query(f'query-{card}'):
            name = adapter['adapter']
            history = query(f'query-{card}-history', adapter=name,
                            count=_OPERATIONS)
            rows += [f'the last operations of {name}:' if history
                     else f'{name} has had no operation',
                     *(f"  {entry['time'] / 1e9:.6f} s  {entry['text']}"
                       for entry in history)]
        for sleep in query('x-query-ib-linux')['sleeps'][-_SLEEPS:]:
            rows += [f"a task sleeps since {sleep['time'] / 1e9:.6f} s:",
                     *(f'  {row}' for row
                       in symbolizer.annotate(sleep['site'].split(' < ')))]
    return rows
