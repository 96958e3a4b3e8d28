# SPDX-License-Identifier: GPL-2.0-or-later
"""Steps that many cases take with the driver and the adapter of node 1."""

import re
from typing import Any

from ..linux.modules import DRIVER
from .case import Run

DEVICE = '/sys/class/infiniband/ehca0'
# Config fields for a case that loads the modules itself
NOT_LOADED: dict[str, Any] = {'load_modules': False}

# Offsets in the blocks of H_QUERY_HCA and H_QUERY_PORT; see hipz_hw.h
HCA_PAGE_SIZES, HCA_VERSION = 0xb0, 0xcc
PORT_LID, PORT_SM_LID, PORT_PKEYS = 0xc, 0x1c, 0x3c
PORT_MTU, PORT_VLS, PORT_WIDTH = 0x8c, 0x90, 0xa0


def answer(hcall: str, offset: int, value: int) -> str:
    """The fault that overwrites a word in the answer to a query."""
    return f'hcall={hcall},set=block+{offset:#x},value={value:#x}'


def load(run: Run, *parameters: str) -> None:
    """Load the driver, which may then find no usable adapter."""
    run.sh(f"modprobe {DRIVER} {' '.join(parameters)}")


def unload(run: Run) -> None:
    run.sh(f'rmmod {DRIVER}')
    run.guest.check_leaks()


def reload(run: Run, *parameters: str) -> None:
    unload(run)
    load(run, *parameters)
    run.sh('wait-for-ports')


def read(run: Run, path: str) -> str:
    return run.sh(f'cat {path}').strip()


def port_states(run: Run) -> list[str]:
    return re.findall(r': (\w+), LID', run.sh('ibports'))


def adapter(run: Run) -> Any:
    return run.guest.qmp('query-ehca')[0]


def qp1(run: Run, port: int) -> Any:
    """The adapter's view of a port's QP1."""
    found = [qp for qp in run.guest.qmp('query-ehca-qps')
             if (qp.get('special'), qp['port']) == (1, port)]
    run.check(found, f'port {port} has no QP1')
    return found[0]


def mads(run: Run, count: int = 3, ports: str = 'umad0 umad1') -> None:
    run.check(f': {count} answered' in run.sh(f'mad-ping {ports} {count}'),
              'the MADs were not answered')


def has_autodetect(run: Run) -> bool:
    """Whether the driver knows nr_ports=-1."""
    return run.subject.contains(b'-1: autodetect')
