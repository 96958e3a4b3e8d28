# SPDX-License-Identifier: GPL-2.0-or-later
"""Loading and unloading the driver, and resetting the chip."""

from ...case import Defect, Run
from .. import card, mads
from ..card import case
from ..known import is_6_12

_ROOT_BUS = Defect(
    'Card on the root bus', r'NULL pointer dereference.*qib_pcie_params',
    is_6_12)
_LOST_IRQ = Defect(
    'No interrupt after a reset',
    '^after a reset, the driver has no interrupt', is_6_12)


def _reload(run: Run) -> None:
    for _ in range(2):
        mads.check_wire(run)
        card.reload(run)
    mads.check_wire(run)


def _reboot(run: Run) -> None:
    mads.check_wire(run)
    run.guest.reboot()
    mads.check_wire(run)


def _bind(run: Run) -> None:
    driver = f'/sys/bus/pci/drivers/{run.subject.module}'
    name = run.sh(f'basename $(readlink {card.folder(run)}/device)').strip()
    card.mount_files(run)
    run.sh(f'printf {name} >{driver}/unbind')
    run.refused(f'ls -d {card.folder(run)}')
    run.refused(f'ls -d {card.FILES}/0')
    run.equal("the model's link", card.model(run)['ports'][0]['state'], 'down')
    run.sh(f'printf {name} >{driver}/bind && ls {card.FILES}/0/counters && '
           f'umount {card.FILES}')
    card.await_port(run)
    mads.check_wire(run)


def _root_bus(run: Run) -> None:
    card.load(run)
    card.await_port(run)


def _reset(run: Run) -> None:
    def interrupts() -> int:
        return run.sh('cat /proc/interrupts').count(card.QIB)

    before = interrupts()
    request = f'echo reset >{card.folder(run)}/chip_reset'
    # chip_reset_store() wants the device for diagnostics to be open.
    run.refused(request)
    with run.logs('Reinitialized unit 0 after resetting'):
        run.sh(f"{request} 3<{card.make_node(run, 'ipath_diag0')}")
    run.check(interrupts() == before,
              'after a reset, the driver has no interrupt')
    card.await_port(run)
    card.pingpong(run, 'rc-send')


CASES = [
    case('probe/reload', 'the driver is loaded again and again', _reload,
         any_driver=True),
    case('probe/reboot', 'the driver works after a reboot', _reboot,
         any_driver=True, seconds=10),
    case('probe/bind', 'a card is unbound and bound, with ipathfs mounted',
         _bind),
    case('probe/root-bus', 'the card has no bridge above it', _root_bus,
         {'adapters': ['bus=pcie.0'], 'load_modules': False},
         defects=[_ROOT_BUS]),
    case('probe/reset', 'the chip is reset through sysfs', _reset,
         defects=[_LOST_IRQ], driver_errors='Resetting InfiniPath unit 0',
         seconds=12),
]
