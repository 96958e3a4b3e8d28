# SPDX-License-Identifier: GPL-2.0-or-later
"""The driver's files in sysfs, ipathfs and debugfs, and its own devices."""

import re
import struct

from ...case import Defect, Run
from .. import card, mads
from ..card import FILES, case, read
from ..known import is_6_12

_DEBUG = '/sys/kernel/debug/ib_qib/qib0'
# Offsets in the BAR and in the EEPROM; see docs/specs/ipath.rst.
_REVISION, _SCRATCH, _EXT_CTRL = 0, 0x48, 0xd8
_CHECKSUM, _LENGTH, _GUID = 1, 2, slice(3, 11)
_SERVICE_LEVELS = 16

_EXTRA_DWORD = Defect('A dword after the packet', 'spioarmlaunch +error',
                      is_6_12)
_SKIPPED_CONTEXT = Defect(
    'Context 0 left out', r'^ctx_stats lacks context 0|'
    r'buggy \.next function _ctx_stats_seq_next', is_6_12)


def _register(run: Run, offset: int) -> int:
    return next(int(each['value']) for each in run.guest.qmp(
        'query-ipath-registers', adapter=run.guest.first_adapter())
        if each['offset'] == offset)


def _sysfs(run: Run) -> None:
    folder, port, model = card.folder(run), card.port(run), card.model(run)
    for name, pattern in {
            'board_id': 'InfiniPath_QLE7140', 'hca_type': 'InfiniPath_QLE7140',
            'boardversion': r'.*InfiniPath1 4\.2, SW Compat 2', 'hw_rev': '2',
            'localbus_info': 'PCIe,2500MHz,x8', 'serial': r'.?QE\w{8}',
            'nctxts': '[1-4]', 'nfreectxts': '[1-4]', 'version': r'\d+\.\d+',
            'ports/1/rate': r'10 Gb/sec \(4X SDR\)',
            'ports/1/linkcontrol/status': '0xe1',
            'ports/1/linkcontrol/status_str': '.* IB_link_up IB_configured',
            'ports/1/linkcontrol/hrtbt_enable': '0',
            'ports/1/pkeys/0': '0xffff'}.items():
        text = read(run, f'{folder}/{name}')
        run.check(re.fullmatch(pattern, text), f'{name} is {text!r}')
    run.equal('the GUID', read(run, f'{folder}/node_guid').replace(':', ''),
              f"{model['guid']:016x}")
    run.equal('the LID', card.lid(run, 0), model['ports'][0]['lid'])
    run.equal('the VLs', read(run, f'{port}/sl2vl/*').split(),
              ['0'] * _SERVICE_LEVELS)
    # This chip has no sensor and no heartbeat.
    run.refused(f'cat {folder}/tempsense')
    for text in '1', 'x':
        run.refused(f'echo {text} >{port}/linkcontrol/hrtbt_enable')

    run.sh(f'printf renamed >{folder}/node_desc')
    run.equal('NodeDescription', mads.ask(
        run, mads.Request(mads.NODE_DESCRIPTION))[:8], b'renamed\0')

    card.pingpong(run, 'rc-send')
    run.check(card.diag_counter(run, 'rc_acks'), 'no ACK is counted')
    run.sh(f'for each in {port}/diag_counters/*; do echo 0 >$each; done')
    run.equal('the cleared counters',
              set(read(run, f'{port}/diag_counters/*').split()), {'0'})


def _leds(run: Run) -> None:
    def leds() -> int:
        return _register(run, _EXT_CTRL) & 15

    override, normal = f'{card.port(run)}/linkcontrol/led_override', leds()
    run.check(normal, 'an active port has no LED on')
    run.refused(f'echo x >{override}')
    # LED_OVER_BOTH_OFF, and then a blinking between the two LEDs
    run.sh(f'echo 8 >{override}')
    run.eventually('the LEDs', leds, 0)
    run.sh(f'echo 0x0112 >{override}')
    run.eventually('whether an LED is on', lambda: leds() != 0, True)
    run.sh(f'echo 0 >{override}')
    run.eventually('the LEDs', leds, normal)


def _counters(run: Run) -> None:
    def sent() -> int:
        rows = run.guest.qmp('query-ib-counters', node=card.model(run)['node'])
        return sum(row['packets'] for row in rows[0]['sent']['opcodes'])

    card.pingpong(run)
    # The subnet manager may query the port at any time.
    run.eventually("TxPkt less the model's count",
                   lambda: card.port_counters(run)['TxPkt'] - sent(), 0)
    chip = card.counters(run, '0/counters', '0/counter_names')
    run.check(0 < chip['Interrupts'] and card.driver_counters(run)['KernIntr'],
              'no interrupt is counted')
    run.equal('Ctxt0EgrOvfl', chip['Ctxt0EgrOvfl'], 0)


def _eeprom(run: Run) -> None:
    card.mount_files(run)
    flash = bytearray.fromhex(run.sh(f'xxd -p {FILES}/0/flash'))
    run.equal("the EEPROM's GUID", flash[_GUID].hex(),
              f"{card.model(run)['guid']:016x}")
    run.refused(f'echo short >{FILES}/0/flash')
    flash[46:78] = b'Failed'.ljust(32, b'\0')
    flash[_CHECKSUM] = 0
    flash[_CHECKSUM] = ~sum(flash[:flash[_LENGTH]]) & 0xff
    run.sh(f'echo {flash.hex()} | xxd -r -p >/tmp/flash && '
           f'dd if=/tmp/flash of={FILES}/0/flash bs={len(flash)} && '
           f'cmp /tmp/flash {FILES}/0/flash && umount {FILES}')
    with run.logs('did not pass functional test: Failed'):
        card.reload(run)
    mads.check_wire(run)


def _debugfs(run: Run) -> None:
    card.pingpong(run, 'rc-fetch-add', count=5)
    run.check(re.search(r'(?m)^14 5/', read(run, f'{_DEBUG}/opcode_stats')),
              'opcode_stats lacks the five additions')
    run.equal('the special QPs', re.findall(
        r'(?m)^N \d QP\d (\w+)', read(run, f'{_DEBUG}/qp_stats')),
        ['SMI', 'GSI'])
    run.check(re.search(r'(?m)^  0:\d', read(run, f'{_DEBUG}/ctx_stats')),
              'ctx_stats lacks context 0')


def _registers(run: Run) -> None:
    device = card.make_node(run, 'ipath_diag0')
    run.refused(f'head -c 64 {device}')
    values = run.sh(f'qib-diag registers {device} {_REVISION:x}/8 '
                    f'{_REVISION:x}/4').split()
    revision = _register(run, _REVISION)
    run.equal('the revision', [int(each, 16) for each in values],
              [revision, revision % (1 << 32)])
    # The driver itself writes 0 there whenever it sends.
    run.eventually('Scratch', lambda: run.sh(
        f'qib-diag registers {device} {_SCRATCH:x}/8=123456789a '
        f'{_SCRATCH:x}/8').strip(), '123456789a')
    run.refused(f'qib-diag registers {device} 10000000/8')


def _packets(run: Run) -> None:
    """Unit 0 sends bad datagrams for the QP1 of unit 1."""
    def send(dlid: int = card.lid(run, 1), pkey: int = 0xffff, qp: int = 1,
             opcode: int = 0x64, size: int = 256) -> None:
        packet = struct.pack(
            '>HHHH BBHII II', 2, dlid, (32 + size) // 4, card.lid(run, 0),
            opcode, 0, pkey, qp, 0, 0x80010000, 1) + bytes(size)
        run.sh(f'qib-diag packet {device} {packet.hex()}')

    def drops() -> int:
        return card.diag_counter(run, 'pkt_drops', 1)

    device, before = card.make_node(run, 'ipath_diagpkt'), drops()
    send(qp=0x4321)
    send(qp=0xffffff)
    send(qp=0)
    send(size=128)
    send(opcode=0x65)
    run.eventually("the receiver's drops", drops, before + 5)
    send(pkey=0x8765)
    run.eventually('RxInvalPKey',
                   lambda: card.port_counters(run, 1)['RxInvalPKey'], 1)
    run.refused(f'qib-diag packet {device} 0102')
    mads.check_wire(run)


CASES = [
    case('files/sysfs', 'the attributes agree with the model', _sysfs,
         driver_errors='invalid Heartbeat enable'),
    case('files/leds', 'the LEDs are overridden', _leds,
         driver_errors='invalid LED override'),
    case('files/counters', "ipathfs' counters agree with the model",
         _counters),
    case('files/eeprom', 'the EEPROM is read, written and read in probe',
         _eeprom, driver_errors='did not pass functional test: Failed'),
    case('files/debugfs', 'the statistics of opcodes, QPs and contexts',
         _debugfs, defects=[_SKIPPED_CONTEXT]),
    case('files/registers', 'registers are read and written for diagnostics',
         # qib_diag_write() wants the revision written before all else.
         _registers, {'allow': ['register 0x0 is read-only']}),
    case('files/packets', 'made-up packets are sent, dropped and counted',
         _packets, defects=[_EXTRA_DWORD]),
]
