# SPDX-License-Identifier: GPL-2.0-or-later
"""Find a kernel's modules, and choose and order those to load."""

import contextlib
import graphlib
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from ..errors import Error, Status
from ..kernel import Kernel
from . import elf

DRIVER = 'ib_ehca'

# The modules to load from a tree's subfolders, which may hold thousands.
_DEFAULT_MODULES = [DRIVER, 'ib_mad', 'ib_umad', 'ib_uverbs', 'ib_ucm',
                    'rdma_ucm', 'ib_ipoib', 'rds_rdma']

_FILE_NAME = re.compile(r'([\w+-]+)\.ko(\.(gz|xz|zst))?', re.ASCII)


def canonical(name: str) -> str:
    return name.replace('-', '_')


def parameter(text: str) -> tuple[str, str]:
    """Split [MODULE.]NAME=VALUE into the module and NAME=VALUE."""
    match = re.fullmatch(r'(?:([\w-]+)\.)?([\w-]+=[^\s"#\\]+)', text)
    if not match:
        raise Error(Status.USAGE, f'module parameter {text!r} is not of the '
                    'form [MODULE.]NAME=VALUE')
    return canonical(match[1] or DRIVER), match[2]


class Module:
    def __init__(self, name: str, path: Path) -> None:
        self.name = name
        self.path = path
        try:
            image = elf.Elf(path.read_bytes())
            if image.machine != elf.PPC64 or not image.big_endian:
                raise ValueError('not built for big-endian ppc64')
            info = (image.section('.modinfo') or b'').decode(errors='replace')
            fields = dict(field.partition('=')[::2]
                          for field in info.split('\0'))
            if not fields.get('vermagic', '').strip():
                raise ValueError('not a kernel module')
        except (OSError, ValueError) as error:
            raise Error(Status.BAD_MODULES, f'{path}: {error}') from error
        self.data = image.data
        self.release, *self._features = fields['vermagic'].split()
        self.depends = [canonical(other) for other
                        in fields.get('depends', '').split(',') if other]

    def may_fit(self, kernel: Kernel) -> bool:
        """A module with modversions may load on another release too."""
        return (self.release == kernel.release
                or 'modversions' in self._features)


def _default_folder(kernel: Kernel) -> Path:
    """The kernel's lib/modules tree if it has one, else its own folder."""
    beside = kernel.path.parent
    for root in beside, beside.parent:
        installed = root / 'lib/modules' / kernel.release
        if installed.is_dir():
            return installed
    return kernel.path.resolve().parent


def _index(folder: Path) -> dict[str, list[Path]]:
    """The files of each module below the folder, the least nested first."""
    found: dict[str, list[Path]] = {}
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith('.')]
        for match in filter(None, map(_FILE_NAME.fullmatch, files)):
            found.setdefault(canonical(match[1]), []).append(
                Path(parent, match[0]))
    for paths in found.values():
        paths.sort(key=lambda path: (len(path.parts), path))
    return found


def _choose(name: str, paths: list[Path], kernel: Kernel) -> Module:
    if len(paths) > 1 and len(paths[0].parts) == len(paths[1].parts):
        # The files may be for different kernels; prefer this kernel's.
        module = min((Module(name, path) for path in paths),
                     key=lambda each: each.release != kernel.release)
    else:
        module = Module(name, paths[0])
    if not module.may_fit(kernel):
        raise Error(Status.BAD_MODULES, f'{module.path}: built for Linux '
                    f'{module.release}, but the kernel is {kernel.release}')
    return module


def select(kernel: Kernel, folder: Path | None,
           extra: Iterable[str]) -> dict[str, Module]:
    """The modules to load, each after those that it depends on."""
    if folder and not folder.is_dir():
        raise Error(Status.USAGE, f'{folder}: not a folder')
    folder = folder or _default_folder(kernel)
    found = _index(folder)
    if DRIVER not in found and not kernel.has_driver:
        raise Error(Status.NO_DRIVER, f'{kernel.path}: the eHCA driver is '
                    f'not built in, and there is no {DRIVER}.ko under '
                    f'{folder}; --modules names another folder.  (Linux 4.5 '
                    f'dropped the driver; this is {kernel.release}.)')

    wanted = [(name, 'a default') for name, paths in sorted(found.items())
              if name in _DEFAULT_MODULES or paths[0].parent == folder]
    wanted += [(canonical(name), 'the command line') for name in extra]
    modules: dict[str, Module] = {}
    while wanted:
        name, needed_by = wanted.pop(0)
        if name in modules:
            continue
        if name not in found:
            raise Error(Status.BAD_MODULES, f'{needed_by} needs {name}.ko, '
                        f'which is not under {folder}')
        module = modules[name] = _choose(name, found[name], kernel)
        wanted += [(other, module.path.name) for other in module.depends]

    graph = {name: module.depends for name, module in modules.items()}
    try:
        return {name: modules[name] for name
                in graphlib.TopologicalSorter(graph).static_order()}
    except graphlib.CycleError as error:
        raise Error(Status.BAD_MODULES, 'modules depend on each other: '
                    + ', '.join(error.args[1])) from error


def loadable(chosen: Mapping[str, Module],
             copies: Iterable[Path | str]) -> dict[str, bytes]:
    """The ELF image of each chosen module, and of each among `copies`."""
    found = {name: module.data for name, module in chosen.items()}
    for source in map(Path, copies):
        for path in ([source] if source.suffix == '.ko'
                     else source.rglob('*.ko')):
            name = canonical(path.stem)
            with contextlib.suppress(OSError):
                data = path.read_bytes()
                # The guest may load either of two files with one name, so use
                # no symbols rather than wrong ones.
                found[name] = data if found.get(name, data) == data else b''
    return found


def dependency_file(modules: dict[str, Module]) -> str:
    """The text of modules.dep; modprobe loads a line from right to left."""
    needs: dict[str, set[str]] = {}
    lines = []
    for name, module in modules.items():
        needs[name] = set(module.depends).union(
            *(needs[other] for other in module.depends))
        lines.append(f'{name}.ko:' + ''.join(
            f' {other}.ko' for other in reversed(modules)
            if other in needs[name]) + '\n')
    return ''.join(lines)
