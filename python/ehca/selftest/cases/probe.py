# SPDX-License-Identifier: GPL-2.0-or-later
"""Loading and unloading the driver, also while hcalls fail."""

from .. import driver
from ..case import ANY, Case, Defect, Run

_BUS_DRIVER = '/sys/bus/ibmebus/drivers/ehca'
# With each of these, ehca_probe must give up and free all that it has.
_PROBE_FAULTS = [
    'H_QUERY_HCA,nth=1',
    'H_ALLOC_RESOURCE,type=eq', 'H_ALLOC_RESOURCE,type=neq',
    'H_REGISTER_RPAGES,type=eq,nth=1', 'H_REGISTER_RPAGES,type=neq,nth=2',
    'H_ALLOC_RESOURCE,type=mr', 'H_REGISTER_RPAGES,type=mr']
# With each of these, ib_mad must do without the adapter.
_MAD_FAULTS = [
    'H_ALLOC_RESOURCE,type=cq', 'H_ALLOC_RESOURCE,type=qp',
    'H_DEFINE_AQP1,nth=1', 'H_DEFINE_AQP1,nth=2', 'H_MODIFY_QP,nth=2']
_FAILS = 'status=H_HARDWARE'
# The driver keeps its record of a region that it could not free, which the
# slab allocator then reports.
_KEPT_REGION = r'(?s)kmem_cache_destroy.*ehca_cleanup_mrmw_cache'

_NO_DEVICE_YET = Defect(
    'Error before the device', r'NIP \S+ \.?dev_driver_string\+.*ehca_probe',
    certain=lambda subject: subject.driver == 27)


def _reload(run: Run) -> None:
    before = driver.adapter(run)['resources']
    for _ in range(3):
        driver.mads(run)
        driver.reload(run)
        run.equal('what the driver holds', driver.adapter(run)['resources'],
                  before)


def _reboot(run: Run) -> None:
    driver.mads(run)
    run.guest.reboot()
    driver.mads(run)


def _bind(run: Run) -> None:
    run.subject.need(not run.guest.run(f'test -e {_BUS_DRIVER}/unbind').status,
                     'the bus cannot unbind a device')
    name = run.sh(f'basename $(readlink {driver.DEVICE}/device)').strip()
    run.sh(f'printf {name} >{_BUS_DRIVER}/unbind')
    run.equal('the ports', driver.port_states(run), [])
    run.guest.check_leaks()
    run.sh(f'printf {name} >{_BUS_DRIVER}/bind && wait-for-ports')
    driver.mads(run)


def _fail_probe(run: Run, fault: str) -> None:
    with run.fault(f'hcall={fault},{_FAILS}'):
        driver.load(run)
    run.equal(f'after {fault}, the ports', driver.port_states(run), [])
    run.equal(f'after {fault}, what is left', run.guest.leaks(), '')
    driver.unload(run)


def _failed_probes(run: Run) -> None:
    faults = list(_PROBE_FAULTS)
    if run.subject.contains(b'Cannot query port properties'):
        faults.append('H_QUERY_PORT,nth=1')
    if run.subject.contains(b'ehca_port_immutable'):
        faults.append('H_QUERY_PORT,nth=2')
    for fault in faults:
        _fail_probe(run, fault)
    run.sh('load-modules && wait-for-ports')
    driver.mads(run)


def _failed_qp1(run: Run) -> None:
    run.sh('modprobe ib_mad')
    for fault in _MAD_FAULTS:
        with run.fault(f'hcall={fault},{_FAILS}'):
            # With -1, the driver would put off H_MODIFY_QP.
            driver.load(run, 'nr_ports=2')
        run.equal(f'after {fault}, the QPs', run.guest.qmp('query-ehca-qps'),
                  [])
        driver.unload(run)


def _failed_unload(run: Run) -> None:
    driver.load(run)
    held = run.guest.leaks()
    with (run.logs('Cannot destroy internal MR', 'Cannot destroy EQ',
                   'destroy NEQ'),
          run.fault(f'hcall=H_FREE_RESOURCE,{_FAILS}')):
        run.sh('rmmod ib_ehca')
    run.equal('what is left', run.guest.leaks(), held)


def _busy(run: Run) -> None:
    for hcall in 'H_QUERY_HCA', 'H_ALLOC_RESOURCE':
        # ehca_plpar_hcall_norets and ehca_plpar_hcall9 try five times.
        with run.fault(f'hcall={hcall},status=long-busy,count=5'):
            driver.load(run)
        run.equal(f'with {hcall} stuck, the ports', driver.port_states(run),
                  [])
        driver.unload(run)
    for delay in '1_MSEC', '10_MSEC', '100_MSEC', '1_SEC':
        with run.fault(f'hcall=H_ALLOC_RESOURCE,count=1,'
                       f'status=H_LONG_BUSY_ORDER_{delay}'):
            driver.load(run)
        run.equal('the number of ports', len(driver.port_states(run)), 2)
        driver.unload(run)


CASES = [
    Case(name='probe/reload', summary='the driver is loaded again and again',
         run=_reload),
    Case(name='probe/reboot', summary='the driver works after a reboot',
         run=_reboot),
    Case(name='probe/bind', summary='the adapter is unbound and bound',
         run=_bind),
    Case(name='probe/failures', summary="each of the probe's hcalls fails",
         run=_failed_probes, config=driver.NOT_LOADED, driver_errors=ANY),
    Case(name='probe/guid-failure', summary='the query for the GUID fails',
         run=lambda run: _fail_probe(run, 'H_QUERY_HCA,nth=2'),
         config=driver.NOT_LOADED, driver_errors=ANY,
         defects=[_NO_DEVICE_YET]),
    Case(name='probe/qp1-failures', summary='setting up QP1 fails',
         run=_failed_qp1, config=driver.NOT_LOADED, driver_errors=ANY),
    Case(name='probe/unload-failures', summary='no resource can be freed',
         run=_failed_unload, driver_errors=ANY, unload=False,
         config={**driver.NOT_LOADED, 'allow': [_KEPT_REGION]}),
    Case(name='probe/busy', summary='the hypervisor is busy',
         run=_busy, config=driver.NOT_LOADED, driver_errors=ANY),
]
