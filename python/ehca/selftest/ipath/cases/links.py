# SPDX-License-Identifier: GPL-2.0-or-later
"""Cables that are pulled, and a link that the guest takes down."""

from ...case import Run
from .. import card, mads
from ..card import DOWN, await_port, case

# PortPhysicalState and LinkDownDefaultState
_POLLING = b'\x22'


def _pull(run: Run) -> None:
    for _ in range(2):
        run.set_link(False)
        await_port(run, DOWN)
        run.set_link(True)
        await_port(run)
        mads.check_wire(run)
    run.set_link(False)
    await_port(run, DOWN)


def _load_unplugged(run: Run) -> None:
    run.sh('load-modules')
    await_port(run, unit=1)
    await_port(run, '2: Polling', 'phys_state')


def _late(run: Run) -> None:
    _load_unplugged(run)
    run.set_link(True)
    await_port(run)
    mads.check_wire(run)


def _command(run: Run, operation: str) -> None:
    run.sh(f'ibportstate -C {card.device(run)} -P 1 -D 0 1 {operation}')


def _states(run: Run) -> None:
    _command(run, 'disable')
    await_port(run, '3: Disabled', 'phys_state')
    run.equal("the model's link", card.model(run)['ports'][0]['state'], 'down')
    # libibumad 56 does not open a disabled port for ibportstate.
    mads.set_port_info(run, {mads.PHYSICAL: _POLLING},
                       management_class=mads.DIRECTED)
    await_port(run)
    downs = card.port_counters(run)['IBLinkDown']
    _command(run, 'down')
    run.eventually('IBLinkDown',
                   lambda: card.port_counters(run)['IBLinkDown'], downs + 1)
    await_port(run)
    card.pingpong(run, 'rc-send')


def _loopback(run: Run) -> None:
    """With no cable, a directed SMP leaves the port and comes back to it."""
    _load_unplugged(run)
    control = f'{card.port(run)}/linkcontrol/loopback'
    run.refused(f'echo nonsense >{control}')
    run.sh(f'echo ibc >{control}')
    await_port(run, '2: INIT')
    run.equal("the neighbour's GUID", card.fields(
        run, f'smpquery -C {card.device(run)} -D nodeinfo 0,1')['Guid'],
        f"{card.model(run)['guid']:#018x}")
    run.sh(f'echo off >{control}')
    await_port(run, DOWN)
    run.set_link(True)
    await_port(run)
    mads.check_wire(run)


_UNPLUGGED = {'adapters': ['link=off', ''], 'load_modules': False}

CASES = [
    case('links/pull', 'a cable is pulled and plugged in, and stays out',
         _pull, any_driver=True),
    case('links/late', 'a cable is plugged in after the load', _late,
         _UNPLUGGED, any_driver=True),
    case('links/states', 'the link is disabled, enabled and taken down',
         _states),
    case('links/loopback', 'the port trains against itself', _loopback,
         _UNPLUGGED),
]
