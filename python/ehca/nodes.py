# SPDX-License-Identifier: GPL-2.0-or-later
"""Give each node its card and its kernel, and the options that suit them."""

import dataclasses
import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from . import paths
from .config import Config
from .errors import Error, Status
from .hardware import CARDS, EHCA, Q35, STOCK
from .kernel import Kernel
from .linux import image, initramfs, parameters
from .linux.module import Module, canonical
from .linux.modules import Selection

_T = TypeVar('_T')
_NO_LINUX: dict[str, Any] = {
    'kernel': None, 'debuginfo': (), 'module_folder': None,
    'module_folders': (), 'with_modules': (), 'root': None, 'overlays': (),
    'disks': (), 'cover': (), 'coverage': None, 'commands': (),
    'watch_memory': False}


class Node(NamedTuple):
    """`notes` says which guest the node runs, if not the one given."""

    config: Config
    notes: list[str]


class _Linux:
    """A kernel with a card.  Files are read on first use."""

    def __init__(self, config: Config, card: str, source: Path | str) -> None:
        # Folders of modules are those of --kernel, if that is given.
        folders: dict[str, Any] = {} if config.kernel in (None, source) else {
            'module_folder': None, 'module_folders': ()}
        self.card, self.source = card, source
        self.config = dataclasses.replace(
            config, card=card, kernel=source, cards={}, kernels={}, **folders)

    @functools.cached_property
    def kernel(self) -> Kernel:
        return image.kernel(self.source, self.card)

    def can_load(self, path: Path | str) -> bool:
        try:
            return Module(Path(path), platform=self.kernel.platform).may_fit(
                self.kernel.release)
        except Error:
            return False

    @functools.cached_property
    def selection(self) -> Selection:
        """Raises Status.NO_DRIVER if there is none for the card."""
        return initramfs.select_modules(dataclasses.replace(
            self.config, extra_modules=(), with_modules=list(filter(
                self.can_load, self.config.with_modules))), self.kernel)

    def offers(self, module: str) -> bool:
        return self.selection.offers(canonical(module.removesuffix('.ko')))

    def has_driver(self) -> bool:
        try:
            return bool(self.selection.driver)
        except Error as error:
            # An x86 kernel can be meant for no other card.
            if error.status != Status.NO_DRIVER or self.kernel.platform is Q35:
                raise
            return False


def _choose(config: Config, count: int) -> list[tuple[_Linux | None, str]]:
    """Each node's Linux, or None for the built-in guest; and any note."""
    @functools.cache
    def linux(card: str, source: Path | str) -> _Linux:
        return _Linux(config, card, source)

    cards = {number: config.cards.get(number, config.card)
             for number in range(1, count + 1)}
    given, stock = config.kernel, paths.STOCK_KERNEL
    others = {card for number, card in cards.items()
              if number not in config.kernels} - {EHCA.name}

    def choose(card: str, own: Path | str | None) -> tuple[_Linux | None, str]:
        if own is not None:
            chosen = linux(card, stock if own == STOCK else own)
            if own != STOCK:
                # Fail now, or else the machine would turn to the stock kernel.
                chosen.selection
            return chosen, ''
        if card == EHCA.name:
            if given is not None and any(
                    linux(other, given).kernel.platform is Q35
                    for other in others):
                return None, (f'{given} is for x86-64, so the eHCA runs the '
                              'built-in guest')
            return None if given is None else linux(card, given), ''
        if given is None or given == stock:
            return linux(card, stock), ''
        if linux(card, given).has_driver():
            return linux(card, given), ''
        return linux(card, stock), (
            f'{given} has no driver for the {CARDS[card].title}, so this '
            "machine boots Debian's amd64 kernel")

    return [choose(card, config.kernels.get(number))
            for number, card in cards.items()]


def _share(own: _Linux, guests: Sequence[_Linux]) -> Config:
    """own.config, less what only other guests can use.

    What none can use stays, so that the usual error names it.
    """
    first, config = guests[0], own.config
    if all(guest is own for guest in guests):
        return config

    def suited(items: Sequence[_T],
               suits: Callable[[_Linux, _T], bool]) -> list[_T]:
        return [item for item in items if suits(own, item)
                or not any(suits(guest, item) for guest in guests)]

    def has_parameter(guest: _Linux, text: str) -> bool:
        module, _ = parameters.parse(text, '')
        return guest.offers(module) if module else guest.card == first.card

    if ((config.cpu or config.firmware or config.root)
            and own.kernel.platform is not first.kernel.platform):
        config = dataclasses.replace(config, cpu=None, firmware=None,
                                     root=None)
    return dataclasses.replace(
        config, with_modules=suited(config.with_modules, _Linux.can_load),
        extra_modules=suited(config.extra_modules, _Linux.offers),
        cover=suited(config.cover, _Linux.offers),
        params=suited(config.params, has_parameter))


def assign(config: Config, count: int) -> list[Node]:
    """The nodes' Configs, each with one card and the kernel that it boots."""
    for option, numbers in ('card', config.cards), ('kernel', config.kernels):
        if max(numbers, default=0) > count:
            raise Error(Status.USAGE, f'--{option} names node {max(numbers)}, '
                        f'which needs --nodes {max(numbers)} or more')
    if config.card == EHCA.name and not (config.cards or config.kernels):
        return [Node(config, [])] * count
    if config.kernel == STOCK and not os.path.lexists(STOCK):
        config = dataclasses.replace(config, kernel=None)
    choices = _choose(config, count)
    guests = [linux for linux, _ in choices if linux]
    nodes: list[Node] = []
    for linux, note in choices:
        own = _share(linux, guests) if linux else dataclasses.replace(
            config, card=EHCA.name, cards={}, kernels={},
            **(_NO_LINUX if guests else {}))
        if nodes and own.card != nodes[0].config.card:
            own = dataclasses.replace(own, adapters=Config.adapters)
        nodes.append(Node(own, [note] if note else []))
    return nodes
