# SPDX-License-Identifier: GPL-2.0-or-later
"""How the cards differ, and the machines that hold them."""

import collections
import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from . import paths
from .linux import elf


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Card:
    """`name` is that of QEMU's device, and begins each adapter's ID."""

    name: str
    title: str
    # The modules that can drive the card, the preferred one first, each with
    # a string that a kernel contains if that driver is built in.
    drivers: Mapping[str, bytes]
    # A module's alias for the card.  Some builds of a driver leave it out.
    alias: str = ''
    is_pci: bool = False
    # Whether QPs, CQs and memory regions are the card's, and not the driver's
    has_resources: bool = False

    def resources(self, query: Callable[[str], Any]) -> str:
        """What the adapters hold, such as '2 cq, 1 mr'; query() runs QMP."""
        counts: collections.Counter[str] = collections.Counter()
        for adapter in query(f'query-{self.name}'):
            counts.update(adapter['resources'])
        return ', '.join(f'{count} {kind}' for kind, count in counts.items()
                         if count)


EHCA = Card(name='ehca', title='eHCA', has_resources=True,
            drivers={'ib_ehca': b'eHCA Infiniband Device Driver'})
IPATH = Card(name='ipath', title='InfiniPath', is_pci=True,
             alias='pci:v00001FC1d00000010',
             drivers={'ib_qib': b'ib_qib.ibmtu\0',
                      'ib_ipath': b'ib_ipath.cfgports\0'})
CARDS = {card.name: card for card in (EHCA, IPATH)}
# In Config.kernels, this names Debian's amd64 kernel.
STOCK = 'stock'


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Platform:
    """A machine, with the kernels and programs that run on it."""

    architecture: str
    # The ELF machines of its programs; the first is that of its kernel.
    machines: tuple[int, ...]
    big_endian: bool
    emulator: Path
    initramfs: Path
    # The make target that builds the initramfs
    guest_target: str
    # Strings that a kernel contains only if it has a feature that the launcher
    # needs, each with that feature.
    requirements: Mapping[bytes, str]
    kernel_arguments: tuple[str, ...]
    # A kernel silently truncates a longer command line.
    command_line_size: int
    # Modules to load if the kernel has them, under the names of any kernel.
    # guest/linux/root/sbin/wait-for-disks loads those for disks.
    modules: tuple[str, ...] = ()
    disk_modules: tuple[str, ...]
    # QEMU's options for the guest's /dev/hvc0 to /dev/hvc2, to be given in
    # this order; {} is the chardev.
    terminals: tuple[tuple[str, str], ...]
    # Whether those write each byte by itself, and drop what finds no room
    has_uarts: bool = False
    # SeaBIOS answers a reset with one of its own, to have itself reloaded.
    resets_per_reboot: int = 1
    # Whether each frame of a stack is a call under way, and none a guess
    has_exact_stacks: bool = True
    # The kernel function that begins an oops
    oops_function: str
    # The registers that hold a function's first three arguments
    argument_registers: tuple[str, str, str]

    def runs(self, image: elf.Elf) -> bool:
        """Whether a kernel or a module is for this machine."""
        return (image.machine == self.machines[0]
                and image.big_endian == self.big_endian)


_INITRAMFS_SUPPORT = {
    b'TRAILER!!!': 'initramfs support (CONFIG_BLK_DEV_INITRD)'}
_FILE_SYSTEMS = ('ext2', 'ext3', 'ext4')

PSERIES = Platform(
    architecture='big-endian ppc64', machines=(elf.PPC64, elf.PPC),
    big_endian=True, emulator=paths.QEMU, initramfs=paths.INITRAMFS,
    guest_target='linux-guest',
    requirements={
        b'hvterm': 'the pSeries console (CONFIG_PPC_PSERIES, '
                   'CONFIG_HVC_CONSOLE)',
        **_INITRAMFS_SUPPORT,
        b'instantiate-rtas': 'the code that starts it from the firmware '
                             '(CONFIG_PPC_OF_BOOT_TRAMPOLINE)'},
    # After an oops, xmon would wait for a key.
    kernel_arguments=('console=hvc0', 'xmon=off'), command_line_size=512,
    disk_modules=('ibmvscsi', 'ibmvscsic', 'sd_mod', *_FILE_SYSTEMS),
    terminals=tuple(('-device', f'spapr-vty,chardev={{}},reg=0x3000{index}000')
                    for index in range(3)),
    oops_function='die', argument_registers=('r3', 'r4', 'r5'))
Q35 = Platform(
    architecture='x86-64', machines=(elf.X86_64, elf.X86), big_endian=False,
    emulator=paths.QEMU_X86, initramfs=paths.AMD64_INITRAMFS,
    guest_target='amd64-guest',
    requirements={b'serial8250': 'the serial console (CONFIG_SERIAL_8250)',
                  **_INITRAMFS_SUPPORT},
    # The symbols need fixed addresses.  On a busy host, the kernel's check of
    # its timer would panic.  The rest shortens the boot.
    kernel_arguments=('console=ttyS0,115200', 'nokaslr', 'no_timer_check',
                      'mitigations=off', 'cryptomgr.notests'),
    command_line_size=2048, modules=('pvpanic_mmio',),
    disk_modules=('virtio_pci', 'virtio_blk', 'crc32c_generic',
                  *_FILE_SYSTEMS),
    terminals=(('-serial', 'chardev:{}'),) * 3, has_uarts=True,
    resets_per_reboot=2, has_exact_stacks=False,
    oops_function='oops_begin', argument_registers=('rdi', 'rsi', 'rdx'))
PLATFORMS = (PSERIES, Q35)
