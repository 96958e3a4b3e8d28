# SPDX-License-Identifier: GPL-2.0-or-later
"""The work that a start leaves out; tests/bench/start.py measures its time."""

import re
import sys

import pytest

import fakes
from ehca import Config, Kernel
from ehca.launch import INITRAMFS_IMAGE, LinuxLaunch
from ehca.linux import cpio, elf
from planted import CLEAN
from support import EHCA_RUN, STANDIN, launch

DRIVER = CLEAN.parent / 'ib_ehca.ko'


def in_initramfs(module, folder):
    """What the guest gets for this file of --with-module."""
    fakes.write_tree(folder, {'mine.ko': module})
    start = LinuxLaunch(Config(kernel=CLEAN,
                               with_modules=[folder / 'mine.ko']))
    assert start.module_elfs()['ib_ehca'] == module
    entries = cpio.parse(start.images(with_agent=True)[INITRAMFS_IMAGE])
    return entries[f'lib/modules/{start.kernel.release}/ib_ehca.ko'].read()


def test_debug_information_stays_on_the_host(folder):
    def debug_bytes(data):
        image = elf.Elf(data)
        return sum(section.size for section in image.sections
                   if '.debug_' in image.name(section))

    assert debug_bytes(DRIVER.read_bytes())
    assert not debug_bytes(in_initramfs(DRIVER.read_bytes(), folder))


def test_signed_module_reaches_the_guest_unchanged(folder):
    signed = DRIVER.read_bytes() + bytes(12) + b'~Module signature appended~\n'
    assert in_initramfs(signed, folder) == signed


@pytest.mark.parametrize('section, found', [('.debug_str', False),
                                            ('.rodata', True)])
def test_debug_information_is_not_searched(folder, section, found):
    fakes.write_tree(folder, {'vmlinux': fakes.kernel(
        text=fakes.FEATURES,
        more={'.debug_info': b'x' * 100, section: fakes.DRIVER})})
    assert Kernel(folder).has_driver == found


def test_list_of_modules_is_found_without_the_other_symbols():
    kernel = Kernel(CLEAN)
    address = kernel.module_list
    assert address and 'symbols' not in vars(kernel)
    assert address == kernel.symbols.module_list


def test_run_imports_no_other_command():
    log = launch('-B', '-X', 'importtime', EHCA_RUN, '-k', STANDIN, '-n',
                 program=sys.executable).stderr.decode()
    assert 'ehca.cli.run' in log
    assert not re.findall(r'ehca\.(?:sweep|explore|selftest|trials).*', log)
