# SPDX-License-Identifier: GPL-2.0-or-later
"""The description of a machine, which launch.py turns into a QEMU command."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

from . import validation
from .fabric import network


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config:
    """One machine.  Without a kernel, it runs the built-in guest."""

    kernel: Path | str | None = None
    # The properties of each adapter, as -device takes them.
    adapters: Sequence[str] = ('',)
    cpus: int = 1
    memory: int = 512
    # None is what suits the kernel.  The CPU 'default' is QEMU's own choice.
    cpu: str | None = None
    firmware: str | None = None
    qmp_socket: Path | str | None = None
    # The machine waits until a debugger on this socket continues it.
    gdb_socket: Path | str | None = None
    qemu_args: Sequence[str] = ()
    hang_timeout: float = 90
    capture: Path | str | None = None
    gateway: bool = False

    # See docs/opensm.rst.  A fabric with a name is open to the host's tools.
    sm: str = 'builtin'
    fabric: str | None = None
    partitions: Path | str | None = None
    opensm_args: Sequence[str] = ()
    opensm_log: Path | str | None = None

    # For the first adapter, in the syntax of docs/faults.rst.
    faults: Sequence[str] = ()
    # For each adapter that does not set its own; None is the device's default.
    check: str | None = None
    timing: str | None = None
    seed: int | None = None
    record: Path | str | None = None

    # See docs/repeating.rst.  A deterministic Linux runs only `commands`.
    deterministic: bool = False
    commands: Sequence[str] = ()
    journal: Path | str | None = None

    append: Sequence[str] = ()
    module_folder: Path | str | None = None
    extra_modules: Sequence[str] = ()
    # Each is [MODULE.]NAME=VALUE; the module is ib_ehca unless named.
    params: Sequence[str] = ()
    load_modules: bool = True
    # Host files and folders, by their paths in the guest.
    files: Mapping[str, Path | str] = dataclasses.field(default_factory=dict)
    # A Cluster sets this for each of its nodes.
    interface: network.Interface | None = None

    def __post_init__(self) -> None:
        validation.check(self)
