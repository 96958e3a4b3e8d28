# SPDX-License-Identifier: GPL-2.0-or-later
"""Every event that the adapter can report, in both modes of its sources."""

import functools
from collections.abc import Callable
from typing import Any

from .. import driver
from ..case import ANY, Case, Run

# What parse_identifier and parse_ec say.  The oldest drivers word some
# messages differently, or lack them.
ADAPTER_EVENTS = {
    'mr-table-error': 'MRMWPTE error',
    'port-event': 'Port event',
    'mr-access-error': 'MR access error',
    'eq-error': 'EQ error',
    'key-mismatch': 'P/Q_Key mismatch',
    'sampling-complete': 'Sampling complete',
    'unaffiliated-access-error': 'Unaffiliated access error',
    'path-migration': 'Path migrat(ing|ion error)',
    'trace-stopped': 'Interface trace stopped',
    'first-error-capture': 'First error capture|Unknown identifier: 14 ',
    'adapter-malfunction': 'Adapter malfunction',
    'adapter-trace-stopped': 'Traced stopped',
}
PORT_EVENTS = {
    'port-down': 'port 2 is inactive',
    'port-active': 'port 2 is active',
    'port-disrupted': 'disruptive port 2 configuration change',
    'client-reregister': 'port 2 client reregister|Unknown event code: 34 ',
}
# ib_mad prints the number of the verbs event that its QP gets.
QP_EVENTS = {'comm-established': 4, 'sq-drained': 5}
QP_FATAL = 1
# More than ehca_process_eq takes in one batch, which is EHCA_EQE_CACHE_SIZE
_BURST = 30


def _inject(run: Run, event: str, **subject: Any) -> None:
    run.guest.qmp('ehca-inject-event', event=event, **subject)


def _reports(run: Run) -> None:
    for event, message in ADAPTER_EVENTS.items():
        with run.logs(message):
            _inject(run, event)
    for event, message in PORT_EVENTS.items():
        with run.logs(message):
            _inject(run, event, port=2)
    qp = driver.qp1(run, 1)['qp']
    # The driver drops this one, as the QP has no alternate path.
    _inject(run, 'path-migrated', qp=qp)
    for event, number in QP_EVENTS.items():
        with run.logs(rf'Fatal error \({number}\) on MAD QP'):
            _inject(run, event, qp=qp)
    driver.mads(run)


def _port_changes(run: Run) -> None:
    run.subject.need(run.subject.contains(b'LID changed'),
                     'the driver does not say what has changed')
    for offset, message in [(driver.PORT_LID, 'LID changed'),
                            (driver.PORT_SM_LID, 'SM changed'),
                            (driver.PORT_PKEYS + 4, 'P_Key changed')]:
        with (run.fault(driver.answer('H_QUERY_PORT', offset, 0x77)),
              run.logs(f'port 2 {message}')):
            _inject(run, 'port-changed', port=2)
        with run.logs(f'port 2 {message}'):
            _inject(run, 'port-changed', port=2)
    with (run.fault('hcall=H_QUERY_PORT,status=H_HARDWARE,count=1'),
          run.logs("Can't query port properties", 'port 2 is active')):
        _inject(run, 'port-active', port=2)
    driver.mads(run)


def _errors(run: Run) -> None:
    for event in 'qp-error', 'qp-error2':
        qp = driver.qp1(run, 1)
        with run.logs(rf"QP 0x\w+ \(resource={qp['handle']:x}\) has errors",
                      rf'Fatal error \({QP_FATAL}\) on MAD QP'):
            _inject(run, event, qp=qp['qp'])
        driver.reload(run)
    for event in 'cq-error', 'cq-error2':
        cq = run.guest.qmp('query-ehca-cqs')[0]
        with run.logs(rf"CQ 0x\w+ \(resource={cq['handle']:x}\) has errors"):
            _inject(run, event, cq=cq['cq'])
        driver.reload(run)
    for change, message in [
            ('status=H_R_STATE', 'No error data is available'),
            ('status=H_HARDWARE', 'Error data could not be fetched'),
            ('set=block+0x10,value=0x7f000000', 'Unknown error type: 7f')]:
        with run.fault(f'hcall=H_ERROR_DATA,{change}'), run.logs(message):
            _inject(run, 'qp-error', qp=driver.qp1(run, 1)['qp'])
        driver.reload(run)
    driver.mads(run)


def _burst(run: Run) -> None:
    guest, message = run.guest, ADAPTER_EVENTS['sampling-complete']
    cq = guest.qmp('query-ehca-cqs')[0]['cq']
    guest.qmp('stop')
    for _ in range(_BURST):
        _inject(run, 'sampling-complete')
    _inject(run, 'completion', cq=cq)
    with run.logs(ADAPTER_EVENTS['eq-error']):
        _inject(run, 'eq-error')
        guest.qmp('cont')
    run.equal('the number of events', guest.console.count(message), _BURST)
    driver.mads(run)


def _interrupts(run: Run) -> None:
    with run.fault('irq=spurious,type=eq'), run.fault('irq=spurious,type=neq'):
        driver.mads(run)
    with run.fault('irq=late,type=eq'):
        driver.mads(run)
    # The timer ehca_poll_eqs finds the entries.
    with run.fault('irq=lost,type=eq'):
        driver.mads(run, 1)
    # ehca_process_eq stops asking after 100 calls.
    with run.fault('hcall=H_QUERY_INT_STATE,status=H_BUSY,count=100'):
        driver.mads(run)
    with (run.fault('hcall=H_RESET_EVENTS,status=H_HARDWARE,effect=on'),
          run.logs("Can't clear notification events")):
        _inject(run, 'adapter-trace-stopped')


def _malfunction(run: Run) -> None:
    with run.logs('Adapter malfunction', 'port 1 is inactive'):
        run.guest.arm('adapter=fail')
    run.refused('mad-ping umad0 umad1')


def _in_both_modes(name: str, summary: str,
                   run: Callable[[Run], None]) -> list[Case]:
    case = functools.partial(Case, run=run, driver_errors=ANY)
    return [case(name=f'events/{name}', summary=summary),
            case(name=f'events/{name}-latched',
                 summary='the same with events=latched',
                 config={'adapters': ['events=latched']})]


CASES = [
    *_in_both_modes('reports', 'each event that is only a report', _reports),
    *_in_both_modes('burst', 'more events than one batch takes', _burst),
    *_in_both_modes('interrupts', 'spurious, late and lost interrupts',
                    _interrupts),
    Case(name='events/port-changes', run=_port_changes, driver_errors=ANY,
         summary='a new LID, subnet manager or P_Key'),
    Case(name='events/errors', run=_errors, driver_errors=ANY,
         summary='QPs and CQs fail, with and without error data'),
    Case(name='events/malfunction', run=_malfunction, driver_errors=ANY,
         summary='the driver is unloaded from an adapter that has failed'),
]
