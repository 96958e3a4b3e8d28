# SPDX-License-Identifier: GPL-2.0-or-later
"""The files of the driver, of its adapter and of the ports."""

from .. import driver
from ..case import ANY, Case, Run
from ..driver import DEVICE, answer, read

_PORT = f'{DEVICE}/ports/1'
_DEBUG_LEVEL = '/sys/bus/ibmebus/drivers/ehca/debug_level'
_LIMITS = {'eq': 12, 'cq': 900, 'qp': 800, 'mr': 7000, 'mw': 600}
_OTHER_NUMBERS = 'hw_ver', 'max_pd', 'max_ah'


def _adapter(run: Run) -> None:
    def attribute(name: str) -> str:
        return read(run, f'{DEVICE}/device/{name}')

    adapter = driver.adapter(run)
    expected = {
        'adapter_handle': f"{adapter['handle']:x}", 'num_ports': 2,
        **{f'max_{kind}': limit for kind, limit in _LIMITS.items()},
        **{f'cur_{kind}': adapter['resources'][kind] for kind in _LIMITS}}
    for name, value in expected.items():
        run.equal(name, attribute(name), str(value))
    for name in _OTHER_NUMBERS:
        run.check(int(attribute(name)) > 0, f'{name} is not positive')
    run.equal('the GUID', read(run, f'{DEVICE}/node_guid').replace(':', ''),
              f"{adapter['guid']:016x}")
    with run.fault('hcall=H_QUERY_HCA,status=H_HARDWARE'):
        for name in [*expected, *_OTHER_NUMBERS][1:]:
            run.equal(f'without H_QUERY_HCA, {name}', attribute(name), '')
        run.refused(f'cat {DEVICE}/sys_image_guid')


def _ports(run: Run) -> None:
    port = driver.adapter(run)['ports'][0]
    run.equal('the LID', int(read(run, f'{_PORT}/lid'), 16), port['lid'])
    run.equal('the P_Key', read(run, f'{_PORT}/pkeys/0'), '0xffff')
    run.equal('the GID prefix', read(run, f'{_PORT}/gids/0')[:20],
              'fe80:0000:0000:0000:')
    with run.fault('hcall=H_QUERY_PORT,status=H_HARDWARE'):
        for name in 'state', 'pkeys/0', 'gids/0':
            run.refused(f'cat {_PORT}/{name}')
    # Old firmware does not report the link, and ehca_query_port says 12X.
    with run.fault(answer('H_QUERY_PORT', driver.PORT_WIDTH, 0)):
        run.equal('the rate', read(run, f'{_PORT}/rate')[:14],
                  '30 Gb/sec (12X')
    for offset, complaint in [(driver.PORT_MTU, 'Unknown MTU size: 6'),
                              (driver.PORT_VLS, 'Vl Capability: 6')]:
        if not run.subject.contains(complaint[:-1].encode()):
            continue
        with run.logs(complaint):
            for value in range(1, 7):
                with run.fault(answer('H_QUERY_PORT', offset, value)):
                    run.equal('the state', read(run, f'{_PORT}/state'),
                              '4: ACTIVE')


def _debug_level(run: Run) -> None:
    def traces() -> bool:
        run.sh(f'dmesg -c; cat {_PORT}/state')
        return 'EHCA_DBG' in run.sh('dmesg')

    run.equal('the level', int(read(run, _DEBUG_LEVEL), 16), 0)
    run.sh(f'echo 2 >{_DEBUG_LEVEL}; echo x >{_DEBUG_LEVEL}')
    run.equal('the level', int(read(run, _DEBUG_LEVEL), 16), 2)
    run.check(traces(), 'the driver logs no traces at level 2')
    run.sh(f'echo 0 >{_DEBUG_LEVEL}')
    run.check(not traces(), 'the driver logs traces at level 0')


def _counters(run: Run) -> None:
    """ehca_process_perf redirects the query to the adapter's own agent."""
    def query(option: str) -> dict[str, str]:
        return dict(map(str.split, run.sh(
            f'port-counters {option} umad0 {lid} 2').splitlines()))

    run.subject.need(run.subject.contains(b'ehca_process_mad'),
                     'the driver does not redirect queries of counters')
    lid = driver.adapter(run)['ports'][1]['lid']
    query('-c')
    driver.mads(run, 10)
    counters = query('')
    run.equal('the LID of the redirect', counters['RedirectLID'], str(lid))
    # The port has also received the two requests of the second query.
    run.equal('PortRcvPkts', counters['PortRcvPkts'], '12')


CASES = [
    Case(name='sysfs/adapter', run=_adapter, driver_errors=ANY,
         summary="the adapter's attributes agree with the model",
         config={'adapters': [','.join(f'max-{kind}={limit}' for kind, limit
                                       in _LIMITS.items())]}),
    Case(name='sysfs/ports', run=_ports, driver_errors=ANY,
         summary="a port's attributes, also from odd firmware"),
    Case(name='sysfs/debug-level', run=_debug_level,
         summary='the debug level is set at run time'),
    Case(name='sysfs/counters', run=_counters,
         summary="a port's counters are read with a MAD"),
]
