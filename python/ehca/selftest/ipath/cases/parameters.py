# SPDX-License-Identifier: GPL-2.0-or-later
"""The parameters of ib_qib that apply to this chip."""

import functools
import re

from ...case import Defect, Run
from .. import card, mads
from ..card import case
from ..known import is_6_12

_LIMITS = {'max_qps': 'max_qp', 'max_cqs': 'max_cq', 'max_pds': 'max_pd',
           'max_ahs': 'max_ah', 'max_srqs': 'max_srq', 'max_sges': 'max_sge',
           'max_qp_wrs': 'max_qp_wr'}
_MTUS = {256: 1, 1024: 3, 2048: 4}

_NO_USER_CONTEXT = Defect(
    'No context for users', r'divide error.*qib_init_iba6120_funcs', is_6_12)


def _used_contexts(run: Run) -> set[int]:
    return {each['context'] for each in run.guest.qmp(
        'query-ipath-contexts', adapter=run.guest.first_adapter())
        if each['header-tail']}


def _queues(run: Run) -> None:
    for count in 2, 4:
        card.reload(run, f'krcvqs={count}')
        card.pingpong(run)
        run.equal('the contexts that have received',
                  _used_contexts(run), set(range(count)))


def _mtu(run: Run) -> None:
    for size, code in _MTUS.items():
        card.reload(run, f'ibmtu={code}')
        run.equal('the MTUs', re.findall(r'active_mtu:\s+(\d+)', run.sh(
            'ibv_devinfo')), [str(size)] * len(card.UNITS))
        card.pingpong(run, 'rc-send rc-read uc-write')
        card.pingpong(run, 'ud-send', options=f'--size {size} --depth 4')


def _limits(run: Run) -> None:
    # ib_mad's QPs take 512 receives.
    values = {name: 520 + number for number, name in enumerate(_LIMITS)}
    card.reload(run, 'cfgctxts=3', 'qp_table_size=4', 'lkey_table_size=8',
                'pcie_caps=0x51', 'pcie_coalesce=1', 'hol_timeout_ms=100',
                *(f'{name}={value}' for name, value in values.items()))
    info = dict(re.findall(r'(\w+):\s+(\d+)\n',
                           run.sh(f'ibv_devinfo -v -d {card.device(run)}')))
    for name, value in values.items():
        run.equal(_LIMITS[name], int(info[_LIMITS[name]]), value)
    run.equal('max_mr', info['max_mr'], '256')
    run.equal('nctxts', card.read(run, f'{card.folder(run)}/nctxts'), '2')
    card.pingpong(run, 'rc-write')


def _no_agent(run: Run) -> None:
    """With no SMA, the subnet manager gets no answer."""
    card.load(run, 'disable_sma=1')
    card.await_port(run, '5: LinkUp', 'phys_state')
    run.eventually('whether the manager has asked again',
                   lambda: card.port_counters(run)['RxPkt'] > 2, True)
    run.equal('TxPkt', card.port_counters(run)['TxPkt'], 0)
    card.await_port(run, '2: INIT')
    card.reload(run)


def _all_contexts(run: Run) -> None:
    card.load(run, 'krcvqs=5')
    run.sh('load-modules && wait-for-ports')
    mads.check_wire(run)


_unloaded = functools.partial(case, config={'load_modules': False})

CASES = [
    case('parameters/krcvqs', 'QPs are spread over two and four contexts',
         _queues, seconds=10),
    case('parameters/ibmtu', 'MTUs of 256 to 2048 bytes', _mtu, seconds=10),
    case('parameters/limits', 'the limits on contexts and on verbs', _limits),
    _unloaded('parameters/no-agent', 'disable_sma leaves the port in INIT',
              _no_agent),
    _unloaded('parameters/all-contexts', 'krcvqs takes all five contexts',
              _all_contexts, defects=[_NO_USER_CONTEXT]),
]
