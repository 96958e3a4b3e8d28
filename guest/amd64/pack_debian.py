# SPDX-License-Identifier: GPL-2.0-or-later
"""Pack the amd64 guest's initramfs, and unpack its kernel beside it."""

import itertools
import re
import shutil
import sys
from pathlib import Path

import pack
from ehca.kernel import Kernel
from ehca.linux import elf
from ehca.linux.cpio import Archive

LIBRARIES = 'usr/lib/x86_64-linux-gnu'
# Debian's files, which bring the libraries that they need.  glibc opens
# libgcc_s by itself, to cancel a thread.
FILES = [
    'etc/infiniband-diags/*', 'etc/libibverbs.d/ipathverbs.driver',
    'usr/bin/cmtime', 'usr/bin/ib_*', 'usr/bin/ibv_*', 'usr/bin/mckey',
    'usr/bin/rcopy', 'usr/bin/rdma*', 'usr/bin/r*stream', 'usr/bin/rping',
    'usr/bin/u*', 'usr/sbin/dump_*', 'usr/sbin/ib*', 'usr/sbin/opensm',
    'usr/sbin/osmtest', 'usr/sbin/*query', 'usr/sbin/sm*', 'usr/sbin/vendstat',
    f'{LIBRARIES}/libgcc_s.so.1', f'{LIBRARIES}/libibverbs/libipathverbs-*.so',
]
OPENSM_FOLDERS = ['var/cache/opensm', 'var/log', 'var/run']
_TTYS_MAJOR, _TTYS_FIRST_MINOR = 4, 64


def add_libraries(archive: Archive, debian: Path, data: bytes) -> None:
    if not data.startswith(elf.MAGIC):
        return
    image = elf.Elf(data)
    if interpreter := image.interpreter():
        archive.add_link(interpreter, f'/{LIBRARIES}/{Path(interpreter).name}')
    for name in image.libraries():
        path = f'{LIBRARIES}/{name}'
        if not archive.find(path):
            if not (debian / path).exists():
                sys.exit(f'error: the amd64 guest needs {name}; add its '
                         'package to scripts/bootstrap/packages.py')
            archive.add_copy(path, debian / path)
            add_libraries(archive, debian, (debian / path).read_bytes())


def applets(busybox: bytes) -> list[str]:
    """Read busybox's sorted list of names, as the host may not run it."""
    names = busybox[busybox.index(b'[\0[[\0'):].split(b'\0', 1000)
    return [name.decode() for _, name in itertools.takewhile(
        lambda pair: pair[0] < pair[1] and re.fullmatch(rb'[\w.[-]+', pair[1]),
        itertools.pairwise([b'', *names]))]


def add_debian(archive: Archive, debian: Path) -> None:
    for path in sorted(path for pattern in FILES
                       for path in debian.glob(pattern)):
        if not path.read_bytes().startswith(b'#!/usr/bin/perl'):
            archive.add_copy(str(path.relative_to(debian)), path)
    busybox = debian / 'usr/bin/busybox'
    archive.add_copy('bin/busybox', busybox)
    for name in applets(busybox.read_bytes()):
        if not archive.find(f'sbin/{name}'):
            archive.add_link(f'bin/{name}', '/bin/busybox')
    # The kernel loads modules by this path.
    archive.add_link('sbin/modprobe', '/bin/busybox')
    for entry in list(archive.entries.values()):
        add_libraries(archive, debian, entry.read())


def unpack_kernel(package: Path, folder: Path) -> None:
    """Spare each boot the decompression."""
    (folder / 'lib').unlink(missing_ok=True)
    (folder / 'lib').symlink_to(package / 'usr/lib')
    pack.write(folder / 'vmlinux', Kernel(package, 'ipath').data)


def main() -> None:
    parser = pack.argument_parser()
    parser.add_argument('--layers', type=Path, required=True,
                        help='the folder with the unpacked packages')
    args = parser.parse_args()
    layers, folder = args.layers.resolve(), args.output.parent
    archive = pack.common_files(args.root, args.programs)
    add_debian(archive, layers / 'root')
    for name in OPENSM_FOLDERS:
        archive.add_folder(name)
    # The scripts know the launcher's terminals by their names on pSeries.
    for index in range(3):
        archive.add_device(f'dev/ttyS{index}', _TTYS_MAJOR,
                           _TTYS_FIRST_MINOR + index)
        archive.add_link(f'dev/hvc{index}', f'ttyS{index}')
    shutil.copy(layers / 'static/usr/bin/busybox', folder / 'busybox-static')
    pack.write(args.output, archive.finish())
    unpack_kernel(layers / 'kernel', folder)


if __name__ == '__main__':
    main()
