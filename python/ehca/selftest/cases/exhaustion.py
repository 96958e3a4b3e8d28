# SPDX-License-Identifier: GPL-2.0-or-later
"""Adapters that have too few resources for what the modules want."""

from .. import driver
from ..case import ANY, Case, Defect, Fields, Run
from ..subject import Subject

# The first two fail the probe, and the others ib_mad.  The last one is whole.
_STARVED = ['max-eq=1', 'max-pages=1', 'max-mr=1', 'max-cq=1', 'max-qp=1', '']
# Enough for ib_mad on both ports, and for a part of what IPoIB wants
_SCARCE = ['max-cq=3', 'max-qp=5']

_UNINITIALIZED_LIST = Defect(
    'RDS without a region', r'NIP \[\w+\] \.?rds_ib_dev_free\+',
    certain=lambda subject: subject.version >= (2, 6, 37))


def _at_load(run: Run) -> None:
    run.sh('modprobe -a ib_ehca ib_umad')
    adapters = run.guest.qmp('query-ehca')
    run.equal('the EQs of each adapter',
              [each['resources']['eq'] for each in adapters],
              [0, 0, 2, 2, 2, 2])
    run.equal('the QPs of each adapter',
              [each['resources']['qp'] for each in adapters],
              [0, 0, 0, 0, 0, 4])
    run.eventually('the number of active ports',
                   lambda: driver.port_states(run).count('ACTIVE') >= 2, True)


def _ipoib(run: Run) -> None:
    run.subject.need_modules('ib_ipoib')
    run.sh('modprobe -a ib_ehca ib_umad ib_ipoib && wait-for-ports')
    run.check(len(run.sh('ls /sys/class/net | grep ^ib; true').split())
              < 2 * len(_SCARCE), 'IPoIB has met no limit')
    for first in range(0, 2 * len(_SCARCE), 2):
        driver.mads(run, ports=f'umad{first} umad{first + 1}')


def _needs_rds(subject: Subject) -> Fields:
    subject.need_modules('rds')
    return driver.NOT_LOADED


def _rds(run: Run) -> None:
    run.sh('modprobe -a ib_ehca ib_umad rdma_cm && wait-for-ports')
    with run.fault('hcall=H_REGISTER_SMR,status=H_NOT_ENOUGH_RESOURCES'):
        run.sh('modprobe rds && { modprobe rds_rdma; true; }')
    driver.mads(run)


CASES = [
    Case(name='exhaustion/load', run=_at_load, driver_errors=ANY,
         summary='adapters lack EQs, pages, regions, CQs or QPs at the load',
         config={**driver.NOT_LOADED, 'adapters': _STARVED}),
    Case(name='exhaustion/ipoib', run=_ipoib, driver_errors=ANY,
         summary='they have enough for MADs, but not for IPoIB',
         config={**driver.NOT_LOADED, 'adapters': _SCARCE}),
    Case(name='exhaustion/rds', run=_rds, driver_errors=ANY,
         summary='RDS gets no region', config=_needs_rds,
         defects=[_UNINITIALIZED_LIST]),
]
