# SPDX-License-Identifier: GPL-2.0-or-later
"""Find a kernel's modules, and choose and order those to load."""

import contextlib
import filecmp
import functools
import graphlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from .. import files
from ..errors import Error, Status
from ..hardware import CARDS, EHCA, Card, Platform
from ..kernel import Kernel
from . import package, tree
from .module import FILE_NAME, Module, canonical

# The eHCA's driver.  Selection.driver has that of whichever card is in use.
DRIVER = 'ib_ehca'
MAX_TOTAL = 512 * files.MIB
# The most bytes of modules that _index() keeps for best()
_READ_AHEAD = 64 * files.MIB

# The modules to load from a tree's subfolders, which may hold thousands.
_DEFAULT_MODULES = ['ib_mad', 'ib_umad', 'ib_uverbs', 'ib_ucm', 'rdma_ucm',
                    'ib_ipoib', 'rds', 'rds_rdma']
# depmod's search order, in which "built-in" is split in three: a module of
# the user's own beats one in a tree like a kernel's, and that the kernel's.
_UPDATES, _EXTRA, _OWN, _INSTALLED, _STOCK, _WEAK = range(6)
_RANKS = {'updates': _UPDATES, 'extra': _EXTRA, 'weak-updates': _WEAK}


class _File(NamedTuple):
    # The place in depmod's order, the folder's position, and the file's depth
    rank: tuple[int, int, int]
    path: Path


def _opened(path: Path, release: str) -> Path:
    """The folder of modules in a folder, an installed root or a package."""
    try:
        folder = package.opened(path)
    except (OSError, ValueError) as error:
        raise Error(Status.BAD_MODULES,
                    f'{path}: {files.cause(error)}') from error
    if not folder.is_dir():
        refusal = Error(Status.USAGE, f'{path}: not a folder or a package'
                        + ('; --with-module takes one module'
                           if FILE_NAME.fullmatch(path.name) else ''))
        # A build that has failed leaves nothing there.
        refusal.untested = not path.exists()
        raise refusal
    return tree.installed_modules(folder, release) or folder


class Selection:
    """`modules` has those to load, each after those that it depends on.

    The modules are from `folders`, by default the kernel's own, and from
    `more_folders`; each of `replacements` is a file that beats them all.
    `extra` names modules that must be there, and `optional` some that may be.
    `driver` is the name of the card's driver, even if that is built in.
    """

    def __init__(self, kernel: Kernel, folders: Sequence[Path] = (), *,
                 more_folders: Sequence[Path] = (),
                 replacements: Sequence[Path] = (), extra: Iterable[str] = (),
                 optional: Iterable[str] = (), card: Card = EHCA) -> None:
        self._kernel = kernel
        self._folders = [*more_folders,
                         *([_opened(each, kernel.release) for each in folders]
                           or [kernel.module_folder])]
        # A line for each module that replaces another
        self.notes: list[str] = []
        # Files that _index() has read, until best() takes them
        self._read_ahead: dict[tuple[Path, str], Module] = {}
        self._files = self._index()
        self.replacements = self._read_replacements(replacements)
        self._chosen: dict[str, Module] = {}
        to_load = list(map(_name_to_load, extra))
        self.driver = self._find_driver(card, {*to_load, *self.replacements})
        defaults = {self.driver, *_DEFAULT_MODULES, *optional}
        other_drivers = {name for each in CARDS.values()
                         for name in each.drivers} - defaults
        wanted = [name for name, found in sorted(self._files.items())
                  if name in defaults or name not in other_drivers
                  and any(path.parent in self._folders for _, path in found)]
        self._choose_all(
            [*((name, 'a default') for name in [*wanted, *self.replacements]),
             *((name, '--load') for name in to_load)])
        self.modules = self._in_order()

    @property
    def _places(self) -> str:
        return ' or '.join(map(str, self._folders))

    def offers(self, name: str) -> bool:
        return name in self._files or name in self.replacements

    def _find_driver(self, card: Card, named: set[str]) -> str:
        """Of several drivers, prefer one that the user has named."""
        kernel = self._kernel
        if kernel.built_in_driver:
            return kernel.built_in_driver
        for name in sorted(card.drivers, key=lambda each: each not in named):
            if self.offers(name) and not (
                    card.alias and self.best(name).lacks_alias(card.alias)):
                return name
        raise Error(
            Status.NO_DRIVER, f'{kernel.source}: the {card.title} driver is '
            'not built in, and there is no '
            + ' or '.join(f'{name}.ko' for name in card.drivers)
            + (' for the IBA6120' if card.alias else '')
            + f' under {self._places}; --modules names another folder or '
            'package.' + ('  (Linux 4.5 dropped the driver; this is '
                          f'{kernel.release}.)' if card is EHCA else ''))

    def _read(self, path: Path, name: str | None = None) -> Module:
        if name and (path, name) in self._read_ahead:
            return self._read_ahead.pop((path, name))
        return Module(path, name, self._kernel.platform)

    def _own_name(self, path: Path) -> str:
        module = self._read(path)
        if len(module.data) + sum(len(each.data) for each
                                  in self._read_ahead.values()) < _READ_AHEAD:
            self._read_ahead[path, module.name] = module
        return module.name

    def _index(self) -> dict[str, list[_File]]:
        """The files of each module, the one to use first."""
        index: dict[str, list[_File]] = {}
        for position, folder in enumerate(self._folders):
            stock = folder.resolve() == self._kernel.module_folder.resolve()
            try:
                found = [(match, Path(parent, name))
                         for parent, name in tree.walk(folder)
                         if (match := FILE_NAME.fullmatch(name))]
            except ValueError as error:
                raise Error(Status.USAGE, f'{folder}: {error}') from error
            for match, path in found:
                parts = path.relative_to(folder).parts
                rank = _RANKS.get(parts[0], _STOCK if stock else _INSTALLED
                                  if parts[0] == 'kernel' else _OWN)
                if path.exists():
                    index.setdefault(canonical(match[1]), []).append(
                        _File((rank, position, len(parts)), path))
        # A renamed copy of a module is that module to the kernel.
        for name, found_files in list(index.items()):
            path = min(found_files).path
            if path.parent in self._folders and (
                    own := self._own_name(path)) in index.keys() - {name}:
                index[own] += index.pop(name)
        return {name: sorted(each) for name, each in index.items()}

    def _read_replacements(self, paths: Sequence[Path]) -> dict[str, Module]:
        replacements: dict[str, Module] = {}
        for module in map(self._read, paths):
            other = replacements.setdefault(module.name, module)
            if other.data != module.data:
                raise Error(Status.USAGE, f'{other.path} and {module.path} '
                            f'are both the module {module.name}')
        return replacements

    def best(self, name: str) -> Module:
        """Pass over files for another kernel, but only those of equal rank."""
        if name in self.replacements:
            return self.replacements[name]
        first, *others = self._files[name]
        module = self._read(first.path, name)
        for rank, path in others:
            if module.release != self._kernel.release and rank == first.rank:
                other = self._read(path, name)
                if other.release == self._kernel.release:
                    module = other
        return module

    def _choose(self, name: str) -> Module:
        module, kernel = self.best(name), self._kernel
        if not module.may_fit(kernel.release):
            raise Error(Status.BAD_MODULES, f'{module.path}: built for Linux '
                        f'{module.release}, but the kernel is '
                        f'{kernel.release}')
        if kernel.has_driver and module is self.replacements.get(self.driver):
            raise Error(Status.BAD_MODULES, f'{module.path} cannot replace '
                        f'the driver that is built into {kernel.source}')
        for _, path in self._files.get(name, ()):
            if not filecmp.cmp(path, module.path):
                self.notes.append(f'{module.path} replaces {path}')
                break
        return module

    @functools.cached_property
    def _exporters(self) -> dict[str, str]:
        """The module that exports each symbol.  This reads every module."""
        exporters: dict[str, str] = {}
        for name in [*self.replacements, *self._files]:
            with contextlib.suppress(Error):
                for symbol in self.best(name).exports:
                    exporters.setdefault(symbol, name)
        return exporters

    def _add_dependencies_by_symbol(self, module: Module) -> list[str]:
        """A module that was built out of tree may not name what it needs."""
        missing = module.imports - self._kernel.exports
        needed = []
        for name, other in self._chosen.items():
            if other is not module and (offered := missing & other.exports):
                missing -= offered
                needed.append(name)
        needed += sorted({self._exporters[symbol] for symbol in missing
                          if symbol in self._exporters})
        module.depends += [name for name in needed
                           if name not in module.depends]
        return needed

    def _choose_all(self, wanted: list[tuple[str, str]]) -> None:
        """`wanted` has each module's name, and what needs that module."""
        unlinked: list[Module] = []
        while wanted or unlinked:
            if not wanted:
                module = unlinked.pop()
                wanted = [(name, module.path.name) for name
                          in self._add_dependencies_by_symbol(module)]
                continue
            name, needed_by = wanted.pop(0)
            if name in self._chosen:
                continue
            if not self.offers(name):
                raise Error(Status.BAD_MODULES, f'{needed_by} needs {name}.ko'
                            f', which is not under {self._places}')
            module = self._chosen[name] = self._choose(name)
            if sum(len(each.data) for each
                   in self._chosen.values()) > MAX_TOTAL:
                raise Error(Status.BAD_MODULES, 'the modules to load are '
                            'larger than the limit of '
                            + files.size_text(MAX_TOTAL))
            if not module.is_in_tree:
                unlinked.append(module)
            wanted += [(other, module.path.name) for other in module.depends]

    def _in_order(self) -> dict[str, Module]:
        graph = {name: each.depends for name, each in self._chosen.items()}
        try:
            return {name: self._chosen[name] for name
                    in graphlib.TopologicalSorter(graph).static_order()}
        except graphlib.CycleError as error:
            raise Error(Status.BAD_MODULES, 'modules depend on each other: '
                        + ', '.join(error.args[1])) from error


def _name_to_load(text: str) -> str:
    if '/' in text:
        raise Error(Status.USAGE, f"--load takes a module's name, and {text} "
                    'is a path; --with-module takes a file')
    file_name = FILE_NAME.fullmatch(text)
    return canonical(file_name[1] if file_name else text)


def copied(sources: Iterable[Path | str], platform: Platform) -> list[Module]:
    """The modules among files and folders that are copied to the guest."""
    found, total = [], 0
    for source in map(Path, sources):
        for path in ([source] if source.suffix == '.ko'
                     else source.rglob('*.ko')):
            with contextlib.suppress(Error):
                found.append(Module(path, platform=platform))
                total += len(found[-1].data)
            if total > MAX_TOTAL:
                return found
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
