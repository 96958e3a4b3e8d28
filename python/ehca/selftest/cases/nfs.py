# SPDX-License-Identifier: GPL-2.0-or-later
"""NFS over RDMA, from node 1 to node 2's server; see docs/guest.rst."""

import dataclasses
import functools
import re
from collections.abc import Sequence

from ...fabric.network import address
from .. import upper
from ..case import Case, Defect, Fields, Run
from ..subject import Subject
from ..upper import digest

# Inline, in one chunk, in two pages, and in many requests
_SIZES = 1, 1500, 4097, (2 << 20) + 3
_ENTRIES = 200

_FMR_RIGHTS = Defect(
    'FMRs without local write',
    # The mount fails, or in Linux 4.4 oopses as it cleans up.  With
    # DEBUG_LIST, that oops is inside list_del().
    r'ehca_alloc_fmr bad input values: mr_access_flags=6'
    r'(?:\s*$|\b.*?NIP \S+ \.?(?:__list_del_entry\+.*?\b)?'
    r'rpcrdma_buffer_destroy\+)', lambda _: True)
# Linux 3.6 falls back on a region of all memory, and 4.4 on FMRs.
_FMRS_BY_DEFAULT = dataclasses.replace(
    _FMR_RIGHTS, certain=lambda subject: subject.version[:2] == (4, 4))
_IOVA_POINTER = Defect(
    'Pointer taken for an address',
    r'iova_start/addr mismatch, iova_start=c0|'
    r'ehca_reg_phys_mr h_ret=-22 [^\n]*iova_start=c0', lambda _: True)


def _needs(mode: str, subject: Subject) -> Fields:
    # Later kernels have the client and the server in one module.
    transports = (['rpcrdma'] if subject.has_module('rpcrdma')
                  else ['xprtrdma', 'svcrdma'])
    subject.need_modules('ib_ipoib', *transports)
    subject.need(mode == 'default' or subject.contains(
        b'register_sysctl_table', transports[0]),
        'choosing a mode needs CONFIG_SUNRPC_DEBUG')
    subject.need(mode != 'register' or not subject.contains(
        b'Unsupported memory registration mode', transports[0]),
        'the kernel no longer has this mode')
    for name in 'nfs', 'nfsd':
        subject.need(subject.has_module(name) or subject.has_function(
            f'init_{name}' if name == 'nfsd' else 'init_nfs_fs'),
            f'the kernel has no {name}')
    return {'extra_modules': [*transports, *filter(
        subject.has_module, ['nfs', 'nfsv3', 'nfsd'])]}


def _files(mode: str, run: Run) -> None:
    def mount() -> None:
        result = run.guest.run(f'nfs-rdma mount {address(2)} /mnt {mode}',
                               run.timeout)
        run.check(not result.status, '\n'.join([
            result.stderr.strip(),
            *re.findall('EHCA_ERR.*', run.guest.console)]))

    run.sh(f'mount -t tmpfs tmpfs /mnt && nfs-rdma serve /mnt {address(1)}', 2)
    mount()
    for size in _SIZES:
        written = upper.random_file(run, 1, f'/mnt/to-{size}', size)
        run.equal(f'the hash of {size} written bytes',
                  digest(run, 2, f'cat /mnt/to-{size}'), written)
    # A new mount has nothing cached, and makes a new connection.
    run.sh('umount /mnt')
    stored = {size: upper.random_file(run, 2, f'/mnt/from-{size}', size)
              for size in _SIZES}
    run.sh(f'cd /mnt && touch $(seq {_ENTRIES})', 2)
    mount()
    for size, expected in stored.items():
        run.equal(f'the hash of {size} read bytes',
                  digest(run, 1, f'cat /mnt/from-{size}'), expected)
    run.equal('the listing', run.sh('ls /mnt'), run.sh('ls /mnt', 2))
    run.sh('umount /mnt')
    # The server moves all data; the client only responds.
    upper.check_traffic(run, 1, 'rc-read', max(_SIZES))
    upper.check_traffic(run, 2, 'rc-write', max(_SIZES))
    run.sh('nfs-rdma stop', 2)


def _case(mode: str, how: str, defects: Sequence[Defect] = ()) -> Case:
    return Case(name=f'nfs/{mode}', nodes=2, ipoib='datagram', seconds=15,
                summary=f'files are written and read {how}',
                config=functools.partial(_needs, mode),
                run=functools.partial(_files, mode), defects=defects)


CASES = [
    _case('default', "with the kernel's own choice of registration",
          [_FMRS_BY_DEFAULT]),
    _case('physical', 'through a region of all memory'),
    _case('fmr', 'through FMRs', [_FMR_RIGHTS]),
    _case('register', 'through a physical region for each request',
          [_IOVA_POINTER]),
]
