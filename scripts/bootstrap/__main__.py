# SPDX-License-Identifier: GPL-2.0-or-later
"""The command that the Makefile runs before anything else."""

import argparse
import compileall
import fcntl
import platform
import re
import shutil
import sys
from pathlib import Path

from . import host, packages, qemu
from .amd64 import Amd64Archive
from .common import CHECKOUT, Failure, link, run, say
from .debian import Archive, GuestArchive, HostArchive

BUILD = CHECKOUT / 'build'
LAUNCHER = CHECKOUT / 'python/ehca'

# Name in build/: target of QEMU's build.
PROGRAMS = {
    'qemu-system-ppc64': 'qemu-system-ppc64',
    'qemu-system-x86_64': 'qemu-system-x86_64',
    'ehca-qtest': 'tests/ehca/qtest/ehca-qtest',
    'ehca-unit': 'tests/ehca/unit/ehca-unit',
}

# Each of these goals prepares one part of what the others do.
PARTS = EMULATOR, LINUX_GUEST, AMD64_GUEST = ('emulator', 'linux-guest',
                                              'amd64-guest')


def includes(goal: str, part: str) -> bool:
    return goal == part or goal not in PARTS


def host_packages(goal: str) -> list[str]:
    names = {*packages.INSTALLED['build'], *packages.INSTALLED.get(goal, [])}
    if includes(goal, AMD64_GUEST):
        names.update(packages.INSTALLED[AMD64_GUEST])
        if platform.machine() != 'x86_64':
            names.add(packages.AMD64_CROSS_COMPILER)
    return sorted(names)


def prepare(cache: Path, goal: str) -> None:
    archive = Archive(cache)
    for name in packages.UNPACKED:
        archive.unpack_binary(name)
    if includes(goal, EMULATOR):
        link(BUILD / 'qemu', qemu.prepare(archive))
        for name, target in PROGRAMS.items():
            link(BUILD / name, Path('qemu/obj', target))
    if includes(goal, LINUX_GUEST):
        for name in packages.SOURCES:
            archive.unpack_source(name)
    if includes(goal, AMD64_GUEST):
        Amd64Archive(cache).unpack_base()

    # ehca-run writes no bytecode, and would compile its modules at each start.
    compileall.compile_dir(LAUNCHER, quiet=2)
    link(BUILD / 'debian-sources', cache / 'sources')
    link(BUILD / 'debian-amd64', cache / 'amd64')
    # The compiler's path in release 0.1
    link(BUILD / 'guest/initramfs/guest-cc', Path('../linux/guest-cc'))
    if not (BUILD / 'build.ninja').exists():
        say('Configuring the guests and tests')
        run([sys.executable, cache / 'tools/usr/bin/meson', 'setup',
             '--reconfigure', BUILD, CHECKOUT])


def prepare_soft_roce(cache: Path) -> None:
    archive = GuestArchive(cache, 'ppc64el')
    for name in packages.SOFT_ROCE:
        archive.unpack_binary(name)
    link(BUILD / 'soft-roce', archive.root)


def prepare_test_tools(cache: Path) -> None:
    archive = HostArchive(cache)
    for name in packages.TEST_TOOLS:
        archive.unpack_binary(name)
    link(BUILD / 'test-tools', archive.cache / 'tools/usr/sbin')


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('cache', type=lambda text: Path(text).absolute())
    parser.add_argument('goal', choices=sorted({*packages.INSTALLED, *PARTS,
                                                'clean'}))
    args = parser.parse_args()
    if args.goal == 'clean':
        for folder in (BUILD, qemu.work_folder(args.cache),
                       *LAUNCHER.rglob('__pycache__')):
            shutil.rmtree(folder, ignore_errors=True)
        return 0
    try:
        if re.search(r'[\s:]', str(args.cache)):
            raise Failure(f'QEMU cannot be built under "{args.cache}"; set '
                          'EHCA_CACHE to a path without spaces or colons')
        host.install(host_packages(args.goal))
        args.cache.mkdir(parents=True, exist_ok=True)
        with open(args.cache / 'lock', 'w', encoding='ascii') as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            prepare(args.cache, args.goal)
            if args.goal == 'test':
                prepare_test_tools(args.cache)
            if args.goal in ('test', 'bench'):
                prepare_soft_roce(args.cache)
    except (Failure, OSError) as failure:
        print(f'error: {failure}', file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


sys.exit(main())
