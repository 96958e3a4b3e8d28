# SPDX-License-Identifier: GPL-2.0-or-later
"""Module parameters whose effect needs more than the common workloads."""

from .. import driver
from ..case import ANY, Case, Defect, Run
from ..driver import NOT_LOADED

_UNCORRECTED_LIMIT = Defect(
    'Uncorrected CQ limit', 'with number_of_cqs=0, QP1 has no CQ',
    certain=lambda subject: subject.has_parameter('number_of_cqs'))
_SECOND_QP1 = Defect(
    'open_aqp1 beside ib_mad',
    'with open_aqp1=1 and ib_mad, the probe has failed',
    certain=lambda _: True)

# The hardware levels that ehca_sense_attributes makes of some versions
_LEVELS = {0x01000002: 0x13, 0x01000007: 0x14, 0x02000000: 0x21,
           0x02000010: 0x22, 0x02000020: 0x23, 0x03000000: 0x22}
# From this driver on, the levels are those above.
_KNOWS_EHCA2 = 25


def _special_qps(run: Run) -> list[int]:
    return [qp['special'] for qp in run.guest.qmp('query-ehca-qps')
            if 'special' in qp]


def _open_aqp1(run: Run) -> None:
    driver.load(run, 'open_aqp1=1')
    run.equal('the special QPs', _special_qps(run), [1, 1])
    run.eventually('the ports', lambda: driver.port_states(run),
                   ['ACTIVE', 'ACTIVE'])
    driver.unload(run)
    for fault in ['H_ALLOC_RESOURCE,type=cq', 'H_DEFINE_AQP1,nth=1',
                  'H_DEFINE_AQP1,nth=2']:
        with (run.logs('Cannot create AQP1 for port'),
              run.fault(f'hcall={fault},status=H_HARDWARE')):
            driver.load(run, 'open_aqp1=1')
        run.equal(f'after {fault}, what is left', run.guest.leaks(), '')
        driver.unload(run)


def _open_aqp1_with_mad(run: Run) -> None:
    run.sh('modprobe ib_mad')
    driver.load(run, 'open_aqp1=1')
    run.check(driver.port_states(run),
              'with open_aqp1=1 and ib_mad, the probe has failed')


def _hardware_levels(run: Run) -> None:
    def level(*parameters: str) -> int:
        run.sh('dmesg -c')
        driver.load(run, 'debug_level=1', *parameters)
        driver.unload(run)
        return int(run.sh("dmesg | sed -n 's/.*hardware level=//p'"), 16)

    run.subject.need(run.subject.driver >= _KNOWS_EHCA2,
                     'the driver knows only the first hardware')
    for version, expected in _LEVELS.items():
        with run.fault(driver.answer('H_QUERY_HCA', driver.HCA_VERSION,
                                     version)):
            run.equal(f'the level of version {version:#x}', level(), expected)
    run.equal('the level', level('hw_level=0x12'), 0x12)


def _queue_limits(run: Run) -> None:
    run.subject.need(run.subject.has_parameter('number_of_qps'),
                     'the driver has no number_of_qps')
    run.sh('modprobe ib_mad')
    for kind, name in ('qp', 'QP'), ('cq', 'CQ'):
        with run.logs(f'Unable to create {name}, max number of 1 {name}s'):
            driver.load(run, f'number_of_{kind}s=1')
        driver.unload(run)
    with run.logs('number of QPs is out of range'):
        driver.load(run, 'number_of_qps=0')
    run.equal('the special QPs', _special_qps(run), [1, 1])
    driver.unload(run)
    with run.logs('number of CQs is out of range.* Value is set to'):
        driver.load(run, 'number_of_cqs=0')
    run.check(_special_qps(run), 'with number_of_cqs=0, QP1 has no CQ')


CASES = [
    Case(name='parameters/open-aqp1', run=_open_aqp1, config=NOT_LOADED,
         summary='the driver brings the ports up without ib_mad',
         driver_errors=ANY),
    Case(name='parameters/open-aqp1-mad', run=_open_aqp1_with_mad,
         summary='the same with ib_mad', config=NOT_LOADED,
         driver_errors=ANY, defects=[_SECOND_QP1]),
    Case(name='parameters/hw-level', run=_hardware_levels, config=NOT_LOADED,
         summary='each hardware level, sensed or given'),
    Case(name='parameters/queue-limits', run=_queue_limits, config=NOT_LOADED,
         summary='number_of_qps and number_of_cqs, low and out of range',
         driver_errors=ANY, defects=[_UNCORRECTED_LIMIT]),
]
