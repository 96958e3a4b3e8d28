# SPDX-License-Identifier: GPL-2.0-or-later
"""Adapters that have too few resources for what the modules want."""

from .. import driver
from ..case import ANY, Case, Run

# The first two fail the probe, and the others ib_mad.  The last one is whole.
_STARVED = ['max-eq=1', 'max-pages=64', 'max-mr=1', 'max-cq=1', 'max-qp=1', '']
# Enough for ib_mad on both ports, and for a part of what IPoIB wants
_SCARCE = ['max-cq=3', 'max-qp=3', 'max-mr=5']


def _at_load(run: Run) -> None:
    run.sh('modprobe -a ib_ehca ib_umad')
    adapters = run.guest.qmp('query-ehca')
    run.equal('the EQs of each adapter',
              [each['resources']['eq'] for each in adapters],
              [0, 0, 2, 2, 2, 2])
    run.equal('the QPs of each adapter',
              [each['resources']['qp'] for each in adapters],
              [0, 0, 0, 0, 0, 2])
    run.eventually('the number of active ports',
                   lambda: driver.port_states(run).count('ACTIVE') >= 2, True)


def _upper_layers(run: Run) -> None:
    run.sh('load-modules && wait-for-ports')
    for first in range(0, 2 * len(_SCARCE), 2):
        driver.mads(run, ports=f'umad{first} umad{first + 1}')
    run.check('EHCA_ERR' in run.guest.console, 'no module has met a limit')


CASES = [
    Case(name='exhaustion/load', run=_at_load, driver_errors=ANY,
         summary='adapters lack EQs, pages, regions, CQs or QPs at the load',
         config={**driver.NOT_LOADED, 'adapters': _STARVED}),
    Case(name='exhaustion/upper-layers', run=_upper_layers, driver_errors=ANY,
         summary='they have enough for MADs, but not for IPoIB',
         config={**driver.NOT_LOADED, 'adapters': _SCARCE}),
]
