# SPDX-License-Identifier: GPL-2.0-or-later
"""One kernel module's file: what it needs, and what it offers."""

import functools
import re
import struct
from pathlib import Path

from .. import files
from ..errors import Error, Status
from ..hardware import PLATFORMS, Platform
from . import elf

MAX_SIZE = 128 * files.MIB
FILE_NAME = re.compile(r'([\w+-]+)\.ko(\.(gz|xz|zst))?', re.ASCII)

# Where struct module has the name
_OWN_NAME = slice(24, 80)
_SIGNATURE_MARK = b'~Module signature appended~\n'


def canonical(name: str) -> str:
    return name.replace('-', '_')


class Module:
    """Without a `name`, the module has the one that it was built with.

    It must be for `platform`, or with None for any.
    """

    def __init__(self, path: Path, name: str | None = None,
                 platform: Platform | None = None) -> None:
        platforms = [platform] if platform else PLATFORMS
        self.path = path
        try:
            self.data = files.unpack(files.read(path, MAX_SIZE), MAX_SIZE)
            self._image = image = elf.Elf(self.data)
            if not any(each.runs(image) for each in platforms):
                raise ValueError('not built for ' + ' or '.join(
                    each.architecture for each in platforms))
            self._info = [text.partition('=')[::2]
                          for text in image.strings('.modinfo')]
            if not ''.join(self._field('vermagic')).strip():
                raise ValueError('not a kernel module')
            self.name = name or self._own_name()
        except (OSError, ValueError) as error:
            raise self._error(error) from error
        self.release, *self._features = ' '.join(
            self._field('vermagic')).split()
        self.depends = [canonical(other) for other
                        in ','.join(self._field('depends')).split(',')
                        if other]

    def _error(self, error: Exception) -> Error:
        return Error(Status.BAD_MODULES, f'{self.path}: {files.cause(error)}')

    def _field(self, name: str) -> list[str]:
        return [value for key, value in self._info if key == name]

    def _own_name(self) -> str:
        struct = self._image.section('.gnu.linkonce.this_module') or b''
        own = struct[_OWN_NAME].partition(b'\0')[0].decode('latin-1')
        name = FILE_NAME.fullmatch(f'{own}.ko' if own else self.path.name)
        if not name:
            raise ValueError('not a kernel module')
        return canonical(name[1])

    def may_fit(self, release: str) -> bool:
        """A module with modversions may load on another release too."""
        return self.release == release or 'modversions' in self._features

    def lacks_alias(self, prefix: str) -> bool:
        """Whether the module names its devices, and not this one."""
        aliases = self._field('alias')
        return bool(aliases) and not any(each.startswith(prefix)
                                         for each in aliases)

    @property
    def is_in_tree(self) -> bool:
        return self._field('intree') == ['Y']

    @property
    def signed(self) -> bool:
        return (self.data.endswith(_SIGNATURE_MARK)
                or self._image.section('.module_sig') is not None)

    @functools.cached_property
    def for_guest(self) -> bytes:
        """The file without debug information, which only slows the load down.

        A signed module keeps it, as the signature covers it.
        """
        try:
            if self._image.has_debug_information and not self.signed:
                return self._image.without_debug_information()
        except (ValueError, struct.error) as error:
            raise self._error(error) from error
        return self.data

    @property
    def parameters(self) -> set[str]:
        return {canonical(text.partition(':')[0])
                for text in self._field('parm') + self._field('parmtype')}

    @property
    def exports(self) -> set[str]:
        return self._image.exports()

    @functools.cached_property
    def imports(self) -> set[str]:
        try:
            return self._image.imports()
        except ValueError as error:
            raise self._error(error) from error
