# SPDX-License-Identifier: GPL-2.0-or-later
"""SRP from node 1 to a RAM disk of node 2's; see docs/guest.rst."""

import functools
import time

from ...fabric.network import address
from .. import upper
from ..case import Case, Defect, Fields, Run
from ..subject import Subject
from ..upper import digest

# ib_srpt cannot listen under a GUID that starts with 0x02, as ours do.
_GUID_PREFIX = 0x0600ec00
_SECTOR = 512
# The first sector, the size of a request, and the number of requests
_EXTENTS = (0, _SECTOR, 3), (7, 9 * _SECTOR, 5), (2048, 1 << 20, 2)
# The adapter's last event for a flush comes 5.26 s after the move to ERR.
_FLUSH_SECONDS = 8

_WORK_IN_A_WAIT = Defect(
    'Work in a wait condition',
    r'(?s)WARNING: at.*?NIP \S+ \.?__might_sleep.*?srpt_compl_thread',
    lambda subject: subject.version[:2] == (4, 4)
    and subject.has_function('___might_sleep'))
_HELD_FLUSH = Defect(
    'Flush held by the send CQ', '^srp_destroy_qp waits for a flush',
    lambda subject: subject.contains(b'srp_destroy_qp', 'ib_srp'))


def _needs(subject: Subject) -> Fields:
    subject.need_modules('ib_ipoib', 'ib_srp', 'ib_srpt')
    return {'guid_prefix': _GUID_PREFIX,
            'extra_modules': ['ib_srp', 'ib_srpt',
                              *filter(subject.has_module, ['sd_mod'])]}


def _needs_global_key(subject: Subject) -> Fields:
    fields = _needs(subject)
    subject.need(subject.contains(b'register_always', 'ib_srp'),
                 "ib_srp has no parameter 'register_always'")
    return {**fields, 'params': ['ib_srp.register_always=N']}


def _needs_for_logout(subject: Subject) -> Fields:
    """The other cases report the warning; here it would hide a fix."""
    return {**_needs(subject), 'allow': [_WORK_IN_A_WAIT.symptom]}


def _attach(run: Run) -> str:
    return run.sh(f'srp-disk attach {address(2)}').strip()


def _write(run: Run) -> tuple[str, list[str]]:
    """Serve a disk, fill the extents, and return its name and their hashes."""
    run.sh(f'srp-disk serve {address(1)} 8', 2)
    disk, hashes = _attach(run), []
    for sector, size, count in _EXTENTS:
        hashes.append(upper.random_file(run, 1, '/tmp/data', size * count))
        run.sh(f'dd if=/tmp/data of={disk} bs={size} oflag=direct,seek_bytes '
               f'seek={sector * _SECTOR}')
    return disk, hashes


def _verify(run: Run, disk: str, hashes: list[str]) -> None:
    """The page cache cuts the extents into other requests than dd does."""
    for (sector, size, count), expected in zip(_EXTENTS, hashes):
        for how in 'skip_bytes', 'skip_bytes,direct':
            run.equal(f'the hash of the data at sector {sector}', digest(
                run, 1, f'dd if={disk} bs={size} count={count} iflag={how} '
                f'skip={sector * _SECTOR}'), expected)
    total = sum(size * count for _, size, count in _EXTENTS)
    # The target moves all data; the initiator only responds.
    upper.check_traffic(run, 1, 'rc-read', total)
    upper.check_traffic(run, 2, 'rc-write', 2 * total)


def _data(run: Run) -> None:
    _verify(run, *_write(run))


def _flush_is_held(run: Run) -> bool:
    """Whether SRP waits on a QP in ERR, whose send CQ nobody polls."""
    unpolled = {cq['cq'] for cq in run.guest.qmp('query-ehca-cqs')
                if cq['used']}
    return any(qp['state'] == 'err' and qp['send-cq'] in unpolled
               for qp in run.guest.qmp('query-ehca-qps')) and (
        'srp_destroy_qp' in run.sh('cat /proc/[0-9]*/wchan; true'))


def _log_out(run: Run) -> None:
    held_since = time.monotonic()

    def is_loaded() -> bool:
        nonlocal held_since
        if not _flush_is_held(run):
            held_since = time.monotonic()
        run.check(time.monotonic() - held_since < _FLUSH_SECONDS,
                  'srp_destroy_qp waits for a flush, and the driver for a '
                  'poll of the send CQ')
        return 'ib_srp ' in run.sh('cat /proc/modules')

    run.sh(f'rmmod ib_srp {upper.DETACHED}')
    run.eventually('whether ib_srp is loaded', is_loaded, False)


def _logins(run: Run) -> None:
    _, hashes = _write(run)
    _log_out(run)
    run.sh('modprobe ib_srp')
    _verify(run, _attach(run), hashes)
    _log_out(run)
    run.sh('srp-disk stop', 2)


_case = functools.partial(Case, nodes=2, ipoib='datagram', config=_needs,
                          defects=[_WORK_IN_A_WAIT], seconds=10)

# Unloading the driver would log out, which has a case of its own.
CASES = [
    _case(name='srp/data', run=_data, unload=False,
          summary='a disk is written and read'),
    _case(name='srp/global-key', run=_data, unload=False,
          config=_needs_global_key,
          summary='the same, with FMRs only for what is scattered'),
    _case(name='srp/logout', run=_logins, seconds=20,
          summary='a second login finds the data, and both ends unload',
          config=_needs_for_logout, defects=[_HELD_FLUSH],
          driver_errors=upper.QP_ERROR),
]
