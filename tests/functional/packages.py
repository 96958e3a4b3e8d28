# SPDX-License-Identifier: GPL-2.0-or-later
"""Pack a folder as distributions pack their kernels, with their tools."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from ehca import Kernel
from ehca.linux import elf
from kernels import cross_tool
from support import selected_modules

CONTROL = '''Package: kernel
Version: 1
Architecture: powerpc
Maintainer: nobody <nobody@localhost>
Description: a test's kernel
'''
# The files go in as they are: rpmbuild must neither strip nor inspect them.
SPEC = '''Name: kernel
Version: 1
Release: 1
Summary: a test's kernel
License: GPL-2.0-only
AutoReqProv: no
%global __os_install_post %{nil}
%global _build_id_links none
%global _binary_payload w1.gzdio
%global _binaries_in_noarch_packages_terminate_build 0
%global debug_package %{nil}
BuildArch: noarch
%description
%install
cp -a "$TREE"/. %{buildroot}
%files
/*
'''


def run(*command, **options):
    subprocess.run(command, check=True, capture_output=True, **options)


def pack(tree, package):
    """The package's name tells its kind: .rpm, .deb, or one that tar knows."""
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        if package.suffix == '.rpm':
            (work / 'spec').write_text(SPEC)
            run('rpmbuild', '-bb', '-D', f'_topdir {work}', work / 'spec',
                env={**os.environ, 'TREE': str(tree), 'HOME': name})
            shutil.move(next(work.glob('RPMS/*/*.rpm')), package)
        elif package.suffix == '.deb':
            shutil.copytree(tree, work / 'root', symlinks=True)
            (work / 'root').chmod(0o755)
            (work / 'root/DEBIAN').mkdir(0o755)
            (work / 'root/DEBIAN/control').write_text(CONTROL)
            run('dpkg-deb', '-Zgzip', '-z1', '--build', work / 'root', package)
        else:
            run('tar', '-caf', package, '-C', tree, '.')
    return package


def objcopy(option, source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    run(cross_tool('objcopy'), option, source, target)


def has_debug_information(kernel):
    """Whether the kernel's ib_ehca, built in or not, has DWARF sections."""
    driver = selected_modules(kernel=kernel).get('ib_ehca') or Kernel(kernel)
    return elf.Elf(driver.data).has_debug_information


def split(kernel, modules, root, debug_root):
    """Lay a kernel and modules out stripped, with their debug files apart.

    A signed module stays whole, as stripping would spoil its signature.
    """
    release = Kernel(kernel).release
    debug = debug_root / 'usr/lib/debug/lib/modules' / release
    objcopy('--strip-debug', kernel, root / f'boot/vmlinuz-{release}')
    debug.mkdir(parents=True)
    shutil.copy(kernel, debug / 'vmlinux')
    for module in modules:
        name = f'kernel/{module.name}.ko'
        target = root / 'lib/modules' / release / name
        objcopy('--strip-debug', module.path, target)
        if module.signed:
            target.write_bytes(module.data)
        objcopy('--only-keep-debug', module.path, debug / f'{name}.debug')
