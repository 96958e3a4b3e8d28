# SPDX-License-Identifier: GPL-2.0-or-later
"""The driver's user interface, through libibverbs and libibumad."""

import re
from collections.abc import Callable
from typing import Any

from ..case import ANY, Case, Defect, Fields, Run
from ..peers import exchange
from ..subject import Skip, Subject

_SKIPPED = 77
# Versions of the driver.  Early ones shift some attributes out of their words.
_FIRST_DRIVER, _UNSHIFTED, _LAST_DRIVER = 15, 26, 29
# Only a driver that uses large pages has this message.
_FALLS_BACK = b'try to register mr with'
_RESOURCES = ('qps', 'cqs', 'mrs')


def _case(name: str, summary: str, run: Callable[[Run], object],
          config: Fields = {}, **fields: Any) -> Case:
    def checked(subject: Subject) -> Fields:
        subject.need(subject.contains(b'infiniband_verbs', 'ib_uverbs'),
                     'the kernel has no ib_uverbs')
        return config

    return Case(name=f'verbs/{name}', summary=summary, run=run, config=checked,
                **fields)


def _test(run: Run, command: str) -> str:
    """Run ehca-pingpong or verbs-test, which check their own results."""
    result = run.guest.run(command, run.timeout)
    if result.status == _SKIPPED:
        raise Skip(result.stdout.partition('skipped: ')[2].partition('\n')[0])
    run.check(not result.status, f'{command!r} exited with status '
              f'{result.status}: {result.stderr}')
    return result.stdout


def _verbs_test(names: str) -> Callable[[Run], str]:
    return lambda run: _test(run, f'verbs-test {names}')


def _pingpong(run: Run) -> None:
    output = _test(run, 'ehca-pingpong --count 12')
    run.check(run.subject.driver < _UNSHIFTED or 'has no SRQs' in output
              or ' 0 skipped' in output, f'tests were skipped:\n{output}')
    _test(run, 'ehca-pingpong --ports 1 --count 4 --depth 4 rc uc ud')


def _devinfo(run: Run) -> None:
    sysfs = '/sys/class/infiniband/ehca0'
    guid = run.sh(f'cat {sysfs}/node_guid').strip()
    run.check(re.search(rf"ehca0\s+{guid.replace(':', '')}",
                        run.sh('ibv_devices')), 'ibv_devices lacks ehca0')
    device, *ports = re.split(r'\bport:\s+\d', run.sh('ibv_devinfo -v'))
    run.check(re.search(rf'node_guid:\s+{guid}', device),
              f'ibv_devinfo lacks the GUID {guid}')
    run.equal("ibv_devinfo's number of ports", len(ports),
              len(run.sh(f'ls {sysfs}/ports').split()))
    for number, port in enumerate(ports, 1):
        lid, gid = run.sh(f'cd {sysfs}/ports/{number}; cat lid gids/0').split()
        for line in (r'state:\s+PORT_ACTIVE', rf'port_lid:\s+{int(lid, 0)}\n',
                     rf'GID\[ +0\]:\s+{gid}'):
            run.check(re.search(line, port),
                      f'port {number} does not match {line}:\n{port}')


def _port_events(run: Run) -> None:
    def events() -> list[str]:
        return re.findall(r'IBV_EVENT_PORT_(\w+) \(\d+\), port 1',
                          run.sh('cat /tmp/events'))

    run.sh('touch /tmp/events; ibv_asyncwatch </dev/null >/tmp/events 2>&1 &')
    run.eventually('whether ibv_asyncwatch listens',
                   lambda: 'async event FD' in run.sh('cat /tmp/events'), True)
    run.set_link(False)
    run.eventually('the events', events, ['ERR'])
    run.set_link(True)
    run.eventually('the events', events, ['ERR', 'ACTIVE'])
    run.sh('kill $(pidof ibv_asyncwatch); '
           'while pidof ibv_asyncwatch; do sleep 0.01; done')


def _umad(run: Run) -> None:
    lid = int(run.sh('cat /sys/class/infiniband/ehca0/ports/1/lid'), 0)

    def received(options: str = '') -> int:
        counters = dict(map(str.split, run.sh(
            f'port-counters {options} umad0 {lid} 1').splitlines()))
        run.check('RedirectQP' in counters, 'the driver does not redirect')
        return int(counters['PortRcvPkts'])

    run.check(': 50 answered' in run.sh('mad-ping umad0 umad1 50'),
              'the MADs were not answered')
    # Early drivers do not answer for their ports.
    if run.subject.contains(b'ehca_process_perf'):
        run.check((count := received()) >= 50, f'{count} packets are counted')
        run.check((count := received('-c')) < 50, f'{count} packets stay')


def _allocated(run: Run) -> list[int]:
    return [len(run.guest.qmp(f'query-ehca-{kind}')) for kind in _RESOURCES]


def _packets(run: Run) -> int:
    return sum(row['packets'] for port in run.guest.qmp('query-ehca-counters')
               for row in port['sent']['opcodes'])


def _has_srqs(run: Run) -> bool:
    return bool(re.search(r'max_srq:\s+[1-9]', run.sh('ibv_devinfo -v')))


def _killed(run: Run) -> None:
    before = _allocated(run)
    for test in ['rc-send', 'rc-read', 'uc-write', 'ud-send',
                 *(['srq-send'] if _has_srqs(run) else [])]:
        enough = _packets(run) + 500
        pid = run.sh(f'ehca-pingpong --count 1000000 --depth 20 {test} '
                     '</dev/null >/dev/null 2>&1 & echo $!')
        run.eventually(f'whether {test} runs', lambda: _packets(run) > enough,
                       True)
        run.sh(f'kill -KILL {pid}')
        run.eventually(f'the number of {_RESOURCES} after {test}',
                       lambda: _allocated(run), before)
    _test(run, 'ehca-pingpong --count 2 --depth 2 rc-send')


def _mount_huge_pages(run: Run) -> None:
    run.subject.need('hugetlbfs' in run.sh('cat /proc/filesystems'),
                     'the kernel has no hugetlbfs')
    count = '/proc/sys/vm/nr_hugepages'
    run.subject.need(run.guest.run(f'echo 2 >{count} && grep -x 2 {count}'
                                   ).status == 0, 'the CPU has no huge pages')
    run.sh('mount -t hugetlbfs none /mnt')


def _huge_pages(run: Run) -> None:
    _mount_huge_pages(run)
    _test(run, 'verbs-test huge-pages')


def _huge_fallback(run: Run) -> None:
    _mount_huge_pages(run)
    run.subject.need(run.subject.contains(_FALLS_BACK),
                     'the driver does not fall back to small pages')
    # Of the regions, the pair has two and the sixth is the first of 1M pages.
    run.guest.qmp('ehca-add-fault', spec='hcall=H_REGISTER_RPAGES,type=mr,'
                  'status=H_PARAMETER,nth=6')
    _test(run, 'verbs-test huge-pages')
    run.check(_FALLS_BACK.decode() in run.sh('dmesg'),
              'the driver has not fallen back to small pages')


def _huge_iova(run: Run) -> None:
    _mount_huge_pages(run)
    _test(run, 'verbs-test huge-iova')


def _exhaustion(run: Run) -> None:
    before = _allocated(run)
    counts = {name: int(count) for count, name in re.findall(
        r'(?m)^(\d+) (\w+)$', _test(run, 'verbs-test exhaustion'))}
    # verbs-test holds two of each meanwhile.
    for name, used in zip(['QPs', 'CQs', 'regions'], before):
        run.equal(f'the number of {name}', counts[name], _LIMIT - used - 2)


def _field_pingpongs(run: Run) -> None:
    for service in ['rc', 'uc', 'ud', *(['srq'] if _has_srqs(run) else [])]:
        for wait in ('', '--events'):
            command = (f'ibv_{service}_pingpong --iters 40 --size 2000 --chk '
                       f'--rx-depth 50 {wait}')
            for output in exchange(run, command, command + ' {server}'):
                run.check('40 iters in' in output and 'invalid' not in output,
                          f'{command} prints:\n{output}')


def _perftest(run: Run) -> None:
    for test, size in [
            ('send_bw', 65536), ('send_bw -c UD', 1024), ('send_lat -e', 2),
            ('write_bw -b -q 2', 65536), ('write_lat -c UC', 2),
            ('read_bw', 65536), ('read_lat', 2), ('atomic_bw', 8),
            ('atomic_lat -A CMP_AND_SWAP', 8)]:
        command = f'ib_{test} -F -n 20'
        if 'atomic' not in test:
            command += f' -s {size}'
        _, output = exchange(run, command, command + ' {server}')
        run.check(re.search(rf'(?m)^ {size} +[24]0 +\d', output),
                  f'{command} prints no result:\n{output}')


_LIMIT = 40
_BAD_KEY = {'allow': ['bad-key']}
_HUGE_PAGES = {'qemu_args': ['-machine', 'cap-hpt-max-page-size=16M']}
_QP_FAILS = r'print_error_data'

CASES = [
    _case('pingpong', 'every operation of RC, UC, UD and SRQs, with its data',
          _pingpong, seconds=12),
    _case('devinfo', 'ibv_devices and ibv_devinfo agree with sysfs', _devinfo),
    _case('port-events', 'ibv_asyncwatch sees a port go down and come up',
          _port_events),
    Case(name='verbs/umad', run=_umad,
         summary='MADs and redirected counters, through libibumad'),
    _case('attributes', "bad verbs are refused; a QP's attributes read back",
          _verbs_test('refusals multicast resize-cq attributes'),
          {'allow': ['bad-argument', 'H_DETACH_MCQP']}, driver_errors=ANY,
          defects=[Defect('Lost QP attributes',
                          r'attributes: (port_num|max_dest_rd_atomic) is 0x0 ',
                          lambda subject: subject.driver < _UNSHIFTED)]),
    _case('qp-events', 'a QP is established, drains and migrates',
          _verbs_test('qp-events'), driver_errors=_QP_FAILS,
          defects=[Defect('Migration state', r"'none', and not 'path migr",
                          lambda subject: subject.driver <= _FIRST_DRIVER)]),
    _case('srq', 'query, modify, limit and last WQE of an SRQ',
          _verbs_test('srq'), driver_errors=ANY,
          defects=[Defect('SRQ limit', r"srq: the SRQ's limit is 0x0 ",
                          lambda subject: subject.driver < _UNSHIFTED)]),
    _case('flush', 'the provider flushes each request of a failed QP once',
          _verbs_test('flush failures uc-recovery'), _BAD_KEY,
          driver_errors=_QP_FAILS),
    _case('full-flush', 'one completion each, if the adapter flushes too',
          _verbs_test('flush failures uc-recovery'),
          {**_BAD_KEY, 'adapters': ['full-flush=on']},
          driver_errors=_QP_FAILS),
    _case('ud-recovery', "a user's UD QP goes from SQE back to RTS",
          _verbs_test('ud-recovery'), _BAD_KEY, defects=[Defect(
              "User's SQE recovery",
              r'address 0x0+20\b.*internal_modify_qp',
              lambda subject: subject.driver >= _LAST_DRIVER)]),
    _case('cq-overflow', 'a CQ overflows, and is destroyed by force',
          _verbs_test('cq-overflow'), {'allow': ['ring-overrun']},
          driver_errors=ANY),
    _case('mmap', 'mappings: bad offsets and sizes, munmap, fork, bad udata',
          _verbs_test('mmap fork bad-qp-response'), driver_errors=ANY),
    _case('cq-udata', 'no room for the response about a new CQ',
          _verbs_test('bad-cq-response'), driver_errors=ANY, defects=[Defect(
              'Freed CQ returned',
              r'bad-cq-response: .* is accepted|'
              r'use-after-free: H_FREE_RESOURCE: r5 is the handle of CQ',
              lambda subject: subject.version < (3, 7))]),
    _case('srq-udata', 'no room for the response about a new SRQ',
          _verbs_test('bad-srq-response'), driver_errors=ANY, defects=[Defect(
              'SRQ without a CQ',
              r'paging request.*ehca_cq_unassign_qp.*ehca_create_srq',
              lambda subject: subject.driver >= _LAST_DRIVER)]),
    _case('killed', 'a process is killed in the midst of traffic', _killed),
    _case('regions', 'regions of many sizes and offsets, and bad ones',
          _verbs_test('regions'), driver_errors=ANY),
    _case('huge-pages', 'regions of 64K, 1M and 16M pages', _huge_pages,
          _HUGE_PAGES),
    _case('huge-fallback', 'small pages, once large ones are refused',
          _huge_fallback, _HUGE_PAGES, driver_errors=ANY),
    _case('huge-iova', 'a region of huge pages with an address of its own',
          _huge_iova, _HUGE_PAGES, defects=[Defect(
              'Shifted huge region', r'huge-iova: .* has gone elsewhere',
              lambda subject: subject.contains(_FALLS_BACK))]),
    _case('exhaustion', 'a process takes all CQs, QPs, SRQs and regions',
          _exhaustion, {'adapters': [','.join(
              f'max-{kind}={_LIMIT}' for kind in ('qp', 'cq', 'mr'))]},
          driver_errors=ANY),
    _case('field-pingpongs', 'ibv_*_pingpong between two nodes',
          _field_pingpongs, nodes=2, ipoib='datagram', seconds=15),
    _case('perftest', "perftest's eight programs between two nodes", _perftest,
          nodes=2, ipoib='datagram', seconds=25),
]
