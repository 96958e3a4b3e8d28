# SPDX-License-Identifier: GPL-2.0-or-later
"""The description of a machine, which launch.py turns into a QEMU command."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from . import validation
from .fabric import network

if TYPE_CHECKING:
    from .coverage import Coverage


def may_run_linux(kernel: Path | str | None, kernels: Mapping[int, Path | str],
                  card: str, cards: Mapping[int, str]) -> bool:
    """Config.has_linux, for a command line that is not a Config yet."""
    return (kernel is not None or bool(kernels)
            or {card, *cards.values()} != {'ehca'})


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config:
    """One machine.  Without a kernel, an eHCA runs the built-in guest."""

    # A vmlinux, or a package, installed root or build tree that has one.
    kernel: Path | str | None = None
    # 'ehca' or 'ipath'.  An InfiniPath's machine boots Debian's amd64 kernel,
    # unless `kernel` has a driver for the card.
    card: str = 'ehca'
    # The card and the kernel of single nodes, by their numbers.  The kernel
    # 'stock' is Debian's.
    cards: Mapping[int, str] = dataclasses.field(default_factory=dict)
    kernels: Mapping[int, Path | str] = dataclasses.field(default_factory=dict)
    # Packages, folders or files with a stripped kernel's debug information.
    debuginfo: Sequence[Path | str] = ()
    # The properties of each adapter, as -device takes them.
    adapters: Sequence[str] = ('',)
    cpus: int = 1
    # In MiB.
    memory: int = 512
    # With None, the launcher chooses what suits the kernel.  cpu='default'
    # leaves the CPU model to QEMU.
    cpu: str | None = None
    firmware: str | None = None
    qmp_socket: Path | str | None = None
    # With this unix socket, the machine stays stopped until a debugger
    # connects there and continues it.
    gdb_socket: Path | str | None = None
    qemu_args: Sequence[str] = ()
    # In seconds; 0 waits for ever.
    hang_timeout: float = 90
    capture: Path | str | None = None
    gateway: bool = False
    # The upper half of the GUIDs of a Cluster's nodes
    guid_prefix: int = 0x0200ec00

    # The subnet manager; see docs/fabric.rst.  Naming the fabric opens it to
    # the host's diagnostics.
    sm: str = 'builtin'
    fabric: str | None = None
    # The built-in manager's partitions, besides the default one
    pkeys: Sequence[int] = ()
    partitions: Path | str | None = None
    opensm_args: Sequence[str] = ()
    opensm_log: Path | str | None = None

    # Faults of the first adapter, in the syntax of docs/faults.rst.
    faults: Sequence[str] = ()
    # check, timing and seed apply to each adapter that does not set that
    # property itself; None is the device's default.
    check: str | None = None
    timing: str | None = None
    seed: int | None = None
    record: Path | str | None = None

    # See docs/testing.rst.  With `strict`, a finding fails the run, unless a
    # regular expression in `allow` matches it.
    strict: bool = False
    allow: Sequence[str] = ()
    # Keep track of the modules' allocations, for check_memory_leaks().
    watch_memory: bool = False
    # The folder for the guest's /out, the console and the logs.
    out: Path | str | None = None
    timeline: Path | str | None = None
    # See docs/selftest.rst.  A file to write, or a Coverage to add to; and
    # the modules to measure in place of the driver.
    coverage: 'Path | str | Coverage | None' = None
    cover: Sequence[str] = ()
    # How many MiB of the console's end, and of the log's, stay in memory.
    keep_output: int = 128

    # See docs/repeating.rst.  A deterministic Linux guest runs only
    # `commands`.
    deterministic: bool = False
    commands: Sequence[str] = ()
    journal: Path | str | None = None

    # Added to the kernel command line.
    append: Sequence[str] = ()
    # Folders or packages of modules; module_folder comes first.
    module_folder: Path | str | None = None
    module_folders: Sequence[Path | str] = ()
    # Files of modules to load, each in place of any of the same name.
    with_modules: Sequence[Path | str] = ()
    extra_modules: Sequence[str] = ()
    # Each is [MODULE.]NAME=VALUE; the module is the driver unless named.
    params: Sequence[str] = ()
    load_modules: bool = True
    # Files and folders to copy in: each path in the guest, with its source.
    files: Mapping[str, Path | str] = dataclasses.field(default_factory=dict)
    # A folder that is the guest's root, and folders laid over the root.
    root: Path | str | None = None
    overlays: Sequence[Path | str] = ()
    # Images for /dev/sda, /dev/sdb and so on.
    disks: Sequence[Path | str] = ()
    # How the guest sets up ib0.  A Cluster sets this for each of its nodes.
    interface: network.Interface | None = None

    def __post_init__(self) -> None:
        validation.check(self)

    @property
    def has_linux(self) -> bool:
        """Whether any node may run Linux."""
        return may_run_linux(self.kernel, self.kernels, self.card, self.cards)
