# SPDX-License-Identifier: GPL-2.0-or-later
"""What the self-test knows of the kernel and the driver under test."""

import re
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from .. import nodes
from ..config import Config
from ..errors import Error, Status
from ..hardware import CARDS
from ..launch import LinuxLaunch
from ..linux import kbuild

_T = TypeVar('_T')


class Skip(Exception):
    """The kernel or the host lacks what a case needs; the text says what."""


class Subject:
    """`version` is the kernel's, as (4, 4, 1), and `driver` is as 29 for 0029.

    `module` is the name of the card's driver.
    `build_tree` is where modules for the kernel are built, and `folder` is for
    files that last as long as the self-test.
    """

    def __init__(self, config: Config, folder: Path,
                 build_tree: Path | None = None) -> None:
        if build_tree and not kbuild.is_tree(build_tree):
            raise Error(Status.USAGE, f"{build_tree}: not a kernel's build "
                        'tree, since it has no Makefile')
        (config, self.notes), = nodes.assign(config, 1)
        self.config, self.folder = config, folder
        self.card = CARDS[config.card]
        self.launch = LinuxLaunch(config)
        self.kernel = self.launch.kernel
        self.version = self.kernel.version
        self.build_tree = build_tree or kbuild.find_tree(
            self.kernel.path, self.kernel.module_folder)
        self._selection = self.launch.selection
        self.module = self._selection.driver
        if self.module not in self._selection.modules:
            raise Error(Status.USAGE, f'the self-test needs {self.module} as '
                        'a module, to load and unload it')
        self._driver = self._selection.modules[self.module]
        number = re.search(rb'\0version=[A-Z_]*(\d+)', self._driver.data)
        self.driver = int(number[1]) if number else 0
        self._lock = threading.Lock()
        self._made: dict[Callable[..., Any], Any] = {}

    def has_module(self, name: str) -> bool:
        return self._selection.offers(name)

    def has_parameter(self, name: str) -> bool:
        return name in self._driver.parameters

    def has_function(self, name: str) -> bool:
        """Whether the kernel's image has a function of this name."""
        return self.kernel.symbols.address(name) is not None

    def contains(self, text: bytes, module: str = '') -> bool:
        """Whether a string is in a module, or without that in the kernel.

        The default is the driver.  A string tells of a feature more surely
        than a version does.
        """
        module = module or self.module
        return text in (self._selection.best(module).data
                        if self.has_module(module) else self.kernel.data)

    def need(self, condition: object, reason: str) -> None:
        if not condition:
            raise Skip(reason)

    def need_modules(self, *names: str) -> None:
        for name in names:
            self.need(self.has_module(name), f'the kernel has no {name}.ko')

    def once(self, make: Callable[['Subject'], _T]) -> _T:
        """Call make() for the first case that asks, and share its result."""
        with self._lock:
            if make not in self._made:
                try:
                    self._made[make] = make(self)
                except (Skip, Error) as error:
                    self._made[make] = error
            result: _T = self._made[make]
        if isinstance(result, Exception):
            raise result
        return result
