# SPDX-License-Identifier: GPL-2.0-or-later
"""Each fault of the card, and what the driver does about it."""

import functools

from ...case import Run
from .. import card, mads
from ..card import DOWN, await_port, case, pingpong

# What qib_handle_6120_hwerrors() says of each error that it takes for fatal
_FATAL = {
    'receive-parity': 'Memory Parity', 'pcie-parity': 'PCIe Mem Parity',
    'poisoned-tlp': 'Poisoned TLP', 'completion-timeout': 'completion timeout',
    'launch-parity': 'Memory Parity', 'pll-slip': 'PLL failed',
    'link-parity': 'Parity'}
_HARDWARE_ERRORS = r'hardware error|Fatal Hardware Error'


def _parity(run: Run) -> None:
    """The chip freezes, and qib_6120_clear_freeze() starts it again."""
    for count, when in enumerate(['', ',on=send,nth=50'], 1):
        with run.fault(f'hardware=pbc-parity{when}'):
            card.wire_test(run, 'rc-stream')
        run.equal('H/W_Errs', card.driver_counters(run)['H/W_Errs'], count)


def _fatal(run: Run) -> None:
    for name, text in _FATAL.items():
        with (run.logs(text, 'Fatal Hardware Error, no longer usable'),
              run.fault(f'hardware={name}')):
            pass
        run.eventually("the model's link",
                       lambda: card.model(run)['ports'][0]['state'], 'down')
        card.reload(run)
        mads.check_wire(run)


def _receive(run: Run) -> None:
    """RC's retries make up for each packet that the chip has spoiled."""
    for name in ('bad-icrc', 'bad-vcrc', 'no-buffer', 'header-full',
                 'eager-full'):
        with run.fault(f'receive={name},opcode=send-middle,nth=2'):
            pingpong(run, 'rc-send',
                     options='--size 30000 --depth 4 --wait event')
    counted = {**card.port_counters(run), **card.driver_counters(run)}
    for name in 'RxICRCerr', 'RxVCRCerr', 'EgrBufFull', 'EgrHdrFull':
        run.equal(name, counted[name], 1)
    run.check(card.diag_counter(run, 'rc_seqnak') >= 5, 'NAKs are missing')


def _interrupts(run: Run) -> None:
    for spec in 'irq=spurious,every=5ms', 'irq=late,probability=30%':
        with run.fault(spec):
            pingpong(run, 'rc-send rc-read', count=10)


def _lost_interrupt(run: Run) -> None:
    """The driver does not poll, so it is deaf until the next MSI."""
    with run.fault('irq=lost,count=1'):
        mads.expect_silence(run, mads.Request(mads.NODE_INFO))
    with run.fault('irq=spurious'):
        mads.check_wire(run)


def _no_interrupts(run: Run) -> None:
    with run.fault('irq=lost'), run.logs('No interrupts detected'):
        card.load(run)
    run.sh('load-modules')
    card.reload(run)
    mads.check_wire(run)


def _eeprom(run: Run) -> None:
    for name, text in [('bad-checksum', 'Bad I2C flash checksum'),
                       ('silent', 'Failed reading GUID from eeprom')]:
        run.sh(f'rmmod {run.subject.module}')
        with run.fault(f'eeprom={name}'), run.logs(text):
            card.load(run)
        run.equal('the GUID', card.read(run, f'{card.folder(run)}/node_guid'),
                  '0000:0000:0000:0000')
    card.reload(run)
    mads.check_wire(run)


def _line_errors(run: Run) -> None:
    def counter(name: str) -> int:
        return int(card.read(run, f'{card.port(run)}/counters/{name}'))

    for fault, name in [('symbol-error', 'symbol_error'),
                        ('overrun', 'excessive_buffer_overrun_errors'),
                        ('integrity', 'local_link_integrity_errors'),
                        ('flow-control', 'port_rcv_errors')]:
        with run.fault(f'phy={fault}'):
            run.eventually(name, functools.partial(counter, name), 1)
    with run.fault('phy=recovery'):
        run.eventually('link_error_recovery',
                       lambda: counter('link_error_recovery'), 1)
    await_port(run)
    mads.check_wire(run)


def _flap(run: Run) -> None:
    """The cable goes in the midst of a stream, which then fails."""
    with run.fault('link=down,on=send,nth=50'):
        run.check('transport retry counter exceeded' in run.refused(
            f'wire-test {card.device(run)} {card.device(run, 1)} rc-stream'),
            'the stream has not run out of retries')
    await_port(run, DOWN)
    run.set_link(True)
    await_port(run)
    card.wire_test(run, 'rc-stream')


CASES = [
    case('faults/parity', "the driver recovers from a send buffer's parity",
         _parity),
    case('faults/fatal', 'each fatal error stops the card until a reload',
         _fatal, driver_errors=_HARDWARE_ERRORS, seconds=15),
    case('faults/receive', 'bad CRCs and full rings', _receive),
    case('faults/interrupts', 'spurious and late interrupts', _interrupts),
    case('faults/lost-interrupt', 'one interrupt is lost', _lost_interrupt),
    case('faults/no-interrupts', 'no interrupt comes after the probe',
         _no_interrupts, {'load_modules': False}),
    case('faults/eeprom', 'the EEPROM has a bad checksum, or is silent',
         _eeprom, driver_errors='Failed reading GUID'),
    case('faults/line', "the line's errors are counted", _line_errors),
    case('faults/cable', 'the cable is pulled under load', _flap, seconds=15),
]
