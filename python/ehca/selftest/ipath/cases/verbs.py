# SPDX-License-Identifier: GPL-2.0-or-later
"""The driver's transport, through libibverbs."""

import re

from ...case import Defect, Run
from .. import card
from ..card import case, diag_counter, pingpong, wire_test
from ..known import LONG_DATAGRAM, NO_NAK, is_6_12

_ONE_CARD = 0, 0
_CONNECTED = ('rc-send rc-send-imm rc-write rc-read rc-fetch-add '
              'rc-compare-swap uc-send uc-send-imm uc-write')
_ERRORS = 'access lengths rnr retries flushes'

_HELD_REGION = Defect(
    'Region held by an empty read', r"--size 0 rc-read' .*DEREG_MR: .* busy|"
    r'rvt_dereg_mr timeout|^kernel warning: [^\n]*uverbs_destroy_ufile_hw',
    is_6_12)
_RELEASED_TWICE = Defect(
    'UC region released twice',
    r'short-uc: .*DEREG_MR: .* busy|refcount -1$|'
    r'^kernel warning: [^\n]*(?:percpu_ref_switch|uverbs_destroy_ufile_hw)',
    is_6_12)
_WRONG_IMMEDIATE = Defect(
    'Address taken for immediate data', r'ipath0.*rc-write-imm: [^\n]* of 0 '
    'bytes: the immediate value is',
    lambda subject: subject.module == 'ib_ipath'
    and subject.version == (2, 6, 18))
_HELD_SENDS = Defect(
    'Sends held after SQD', 'a send that was posted in SQD stays', is_6_12)


def _operations(run: Run) -> None:
    # The second group ends the case on ib_ipath.
    for tests in (f'{_CONNECTED} ud-send ud-send-grh srq-send',
                  'rc-write-imm uc-write-imm'):
        pingpong(run, tests, count=9, options='--depth 4 --sges 3')
        pingpong(run, tests,
                 options='--size 4001 --depth 20 --sges 90 --wait poll')


def _streams(run: Run) -> None:
    wire_test(run, 'rc-stream migration')
    run.check('40 of 40' in wire_test(run, 'uc-stream'), 'UC loses messages')


def _one_card(run: Run) -> None:
    """This is also the control for the defects that need the wire."""
    output = run.sh('ehca-pingpong --count 9 --depth 4 --sges 3 uc ud srq '
                    'rc-send rc-send-imm rc-write rc-write-imm rc-fetch-add '
                    'rc-compare-swap')
    run.check(' 0 skipped' in output, f'tests were skipped:\n{output}')
    wire_test(run, f'{_ERRORS} short-uc immediate rc-stream uc-stream',
              _ONE_CARD)
    run.check(diag_counter(run, 'loop_pkts'), 'nothing was looped back')


def _looped_reads(run: Run) -> None:
    for size in 1, 100_000, 0:
        run.sh(f'ehca-pingpong --count 2 --depth 4 --sges 3 --size {size} '
               'rc-read')


def _errors(run: Run) -> None:
    wire_test(run, _ERRORS)
    for name in 'rnr_naks', 'rc_timeouts':
        run.check(diag_counter(run, name), f'{name} is 0')


def _immediate(run: Run) -> None:
    wire_test(run, 'immediate')
    # With that defect, a datagram that just fits its receive is dropped.
    if not run.failures:
        pingpong(run, 'ud-send-imm')


def _faults_of_the_peer(run: Run, spec: str) -> None:
    run.guest.qmp('ib-add-fault', type='spec', spec=spec,
                  node=card.model(run, 1)['node'])


def _loss(run: Run) -> None:
    """Requests and responses are lost, repeated and overtaken."""
    for action, share in ('drop', 1), ('duplicate', 3), ('delay', 1):
        spec = f'packet={action},probability={share}%'
        run.guest.arm(spec)
        _faults_of_the_peer(run, spec)
    wire_test(run, 'rc-stream rc-stream')
    for name, unit in ('rc_resends', 0), ('rc_seqnak', 1), ('rc_dupreq', 1):
        run.check(diag_counter(run, name, unit), f'{name} is 0')


def _uc_loss(run: Run) -> None:
    """Each fault costs one message."""
    opcodes = [f'{operation}-{part}' for operation in ('send', 'write')
               for part in ('first', 'middle', 'last-imm')]
    for nth, opcode in enumerate(opcodes):
        run.guest.arm(f'packet=drop,opcode={opcode},nth={3 + 5 * (nth % 3)}')
    run.equal("wire-test's output", wire_test(run, 'uc-stream'),
              f'{40 - len(opcodes)} of 40 messages have arrived\n')


def _killed(run: Run) -> None:
    def qps() -> int:
        return len(re.findall('(?m)^link', run.sh('rdma resource show qp')))

    def packets() -> int:
        return int(card.read(
            run, f'{card.port(run)}/counters/port_xmit_packets'))

    before = qps()
    for test in 'rc-write', 'rc-read', 'uc-send', 'ud-send':
        enough = packets() + 300
        pid = run.sh(f'ehca-pingpong --peer {card.device(run, 1)} --count '
                     f'1000000 --depth 20 {test} </dev/null >/dev/null 2>&1 & '
                     'echo $!')
        run.eventually(f'whether {test} runs', lambda: packets() > enough,
                       True)
        run.sh(f'kill -KILL {pid}')
        run.eventually(f'the number of QPs after {test}', qps, before)
    pingpong(run, 'rc-send')


def _slow_link(run: Run) -> None:
    pingpong(run, options='--size 1000000 --depth 4 --wait event',
             tests='rc-send rc-read uc-write')
    wire_test(run, 'rc-stream')


CASES = [
    case('verbs/operations', 'every operation of RC, UC, UD and SRQs',
         _operations, any_driver=True, defects=[_WRONG_IMMEDIATE], seconds=12),
    case('verbs/streams', 'many requests at a time, and a path that migrates',
         _streams),
    case('verbs/one-card', "the same and errors, by the driver's loopback",
         _one_card, seconds=12),
    case('verbs/looped-reads', 'RDMA reads by that loopback, also empty ones',
         _looped_reads, defects=[_HELD_REGION], seconds=25),
    case('verbs/errors', 'refused requests, RNR, timeouts and flushes',
         _errors, defects=[NO_NAK], seconds=12),
    case('verbs/immediate', 'datagrams with immediate data', _immediate,
         defects=[LONG_DATAGRAM]),
    case('verbs/short-uc', 'a UC send is shorter than its receive',
         lambda run: wire_test(run, 'short-uc'), defects=[_RELEASED_TWICE],
         unload=False, seconds=15),
    case('verbs/drain', 'QPs go to SQD and back',
         lambda run: wire_test(run, 'drain'), defects=[_HELD_SENDS]),
    case('verbs/loss', 'RC while packets are lost, repeated and overtaken',
         _loss, seconds=15),
    case('verbs/uc-loss', 'UC drops each message that lacks a packet',
         _uc_loss),
    case('verbs/killed', 'a process is killed in the midst of traffic',
         _killed, seconds=10),
    case('verbs/timing', 'long messages with link timing, on two CPUs',
         _slow_link, {'timing': 'link', 'cpus': 2}, seconds=15),
]
