# SPDX-License-Identifier: GPL-2.0-or-later
"""Loading and unloading the driver."""

from ..case import Case, Run


def _mads(run: Run) -> None:
    run.check(': 3 answered' in run.sh('mad-ping umad0 umad1 3'),
              'the MADs were not answered')


CASES = [Case(name='probe/mads', summary='MADs pass between the ports',
              run=_mads)]
