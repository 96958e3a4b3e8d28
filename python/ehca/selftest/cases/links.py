# SPDX-License-Identifier: GPL-2.0-or-later
"""Cables that are pulled, and plugged in late."""

from .. import driver
from ..case import ANY, Case, Run

_UNPLUGGED = {'adapters': ['link2=off'], **driver.NOT_LOADED}


def _set_link(run: Run, port: int, up: bool) -> None:
    with run.logs(f"port {port} is {'active' if up else 'inactive'}"):
        run.guest.qmp('ehca-set-link', port=port, up=up)


def _pull(run: Run) -> None:
    for port, states in 2 * [(1, ['DOWN', 'ACTIVE']), (2, ['ACTIVE', 'DOWN'])]:
        _set_link(run, port, False)
        run.equal('the ports', driver.port_states(run), states)
        _set_link(run, port, True)
        driver.mads(run)
    _set_link(run, 2, False)


def _load_unplugged(run: Run) -> None:
    run.subject.need(driver.has_autodetect(run),
                     'the driver has no nr_ports=-1')
    driver.load(run, 'nr_ports=-1')
    run.sh('load-modules && wait-for-ports')
    run.equal('the ports', driver.port_states(run), ['ACTIVE', 'DOWN'])


def _late(run: Run) -> None:
    _load_unplugged(run)
    _set_link(run, 2, True)
    driver.mads(run)
    driver.mads(run, ports='umad1 umad0')


def _late_failure(run: Run) -> None:
    _load_unplugged(run)
    with (run.fault('hcall=H_MODIFY_QP,status=H_HARDWARE'),
          run.logs('Could not modify SQP')):
        _set_link(run, 2, True)
    run.equal("QP1's state", driver.qp1(run, 2)['state'], 'reset')


def _never(run: Run) -> None:
    run.sh('modprobe ib_mad')
    with run.logs('Port 2 is not active'):
        driver.load(run, 'nr_ports=2', 'port_act_time=2')
    run.equal('the QPs', run.guest.qmp('query-ehca-qps'), [])
    driver.reload(run, 'nr_ports=1')
    run.equal('the ports', driver.port_states(run), ['ACTIVE'])
    run.equal('num_ports',
              driver.read(run, f'{driver.DEVICE}/device/num_ports'), '1')


CASES = [
    Case(name='links/pull', run=_pull,
         summary='each cable is pulled and plugged in; one stays out'),
    Case(name='links/pull-latched', run=_pull,
         summary='the same with events=latched',
         config={'adapters': ['events=latched']}),
    Case(name='links/late', run=_late, config=_UNPLUGGED,
         summary='a cable is plugged in after the load, with nr_ports=-1'),
    Case(name='links/late-failure', run=_late_failure, config=_UNPLUGGED,
         summary='the same, but QP1 then cannot be set up', driver_errors=ANY),
    Case(name='links/never', run=_never, config=_UNPLUGGED, driver_errors=ANY,
         summary='a port stays down with nr_ports=2; nr_ports=1 avoids it'),
]
