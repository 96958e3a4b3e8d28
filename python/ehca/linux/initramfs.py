# SPDX-License-Identifier: GPL-2.0-or-later
"""Append one run's modules, settings and files to the build's initramfs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from .. import paths
from ..config import Config
from ..errors import Error, Status
from ..validation import MEMORY_BLOCK_MIB
from . import agent, modules
from .cpio import Archive

_MIB = 1 << 20


def _add_text(archive: Archive, name: str, text: str = '') -> None:
    archive.add_file(name, text.encode(errors='surrogateescape'))


def _add_modules(archive: Archive, release: str,
                 chosen: dict[str, modules.Module],
                 parameters: Sequence[str]) -> None:
    """Add the modules, and the files that load-modules and modprobe read."""
    folder = f'lib/modules/{release}'
    for name, module in chosen.items():
        archive.add_file(f'{folder}/{name}.ko', module.data)
    _add_text(archive, f'{folder}/modules.dep',
              modules.dependency_file(chosen))
    _add_text(archive, 'etc/modules', ''.join(f'{name}\n' for name in chosen))
    _add_text(archive, 'etc/modprobe.conf', ''.join(
        f'options {name} {setting}\n'
        for name, setting in map(modules.parameter, parameters)))


def _add_settings(archive: Archive, config: Config, with_agent: bool) -> None:
    """Add the files that guest/linux/root/init acts on."""
    if config.interface:
        _add_text(archive, 'etc/ipoib', config.interface.settings())
    if not config.load_modules:
        _add_text(archive, 'etc/no-load')
    if with_agent:
        _add_text(archive, 'etc/launcher')
        if script := agent.scripted_commands(config):
            archive.add_file('etc/requests',
                             b''.join(map(agent.request, script)))


def _add_copies(archive: Archive, files: Mapping[str, Path | str]) -> None:
    for name, source in files.items():
        try:
            archive.add_copy(name, Path(source))
        except OSError as error:
            raise Error(Status.USAGE, f'cannot copy {error.filename}: '
                        f'{error.strerror}') from error


def build(config: Config, release: str, chosen: dict[str, modules.Module],
          with_agent: bool) -> bytes:
    """The image for a kernel of that release; it must fit config.memory.

    Without the agent, the guest opens a shell on its console by itself.
    """
    archive = Archive()
    _add_modules(archive, release, chosen, config.params)
    _add_settings(archive, config, with_agent)
    _add_copies(archive, config.files)
    # The kernel unpacks concatenated archives one after the other.
    image = paths.existing(paths.INITRAMFS).read_bytes() + archive.finish()
    # The image is in memory twice, packed and unpacked, and the root file
    # system may use only half of the memory.
    needed = 4 * len(image) // _MIB
    if needed > config.memory:
        needed += -needed % MEMORY_BLOCK_MIB
        raise Error(Status.USAGE, 'the modules and copied files need '
                    f'--memory {needed} or more')
    return image
