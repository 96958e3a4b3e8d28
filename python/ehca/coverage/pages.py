# SPDX-License-Identifier: GPL-2.0-or-later
"""The pages of some code, as the plugin will find them in a guest's memory."""

from collections.abc import Iterable
from typing import NamedTuple

from ..linux import elf, symbols
from ..linux.symbols import PAGE_SIZE, Function
from . import patching


class Page(NamedTuple):
    """`mask` is 0xff for each byte that is the same in the guest's memory.

    The last `padding` of those bytes are no code, but known to be zero.
    """

    address: int
    data: bytearray
    mask: bytearray
    padding: int = 0


def read(image: elf.Elf, functions: Iterable[Function]) -> dict[int, Page]:
    """The pages that the functions are in, by address."""
    pages = {
        address: Page(address, bytearray(PAGE_SIZE), bytearray(PAGE_SIZE))
        for start, end, _ in functions
        for address in range(start - start % PAGE_SIZE, end, PAGE_SIZE)}
    starts = symbols.section_addresses(image)
    contents = {index: image.contents(image.sections[index])
                for index in starts}
    masks = {index: bytearray(b'\xff' * len(data))
             for index, data in contents.items()}
    for index, offset, size in patching.patches(image):
        if index in masks and offset >= 0:
            patched = slice(offset, offset + size)
            masks[index][patched] = bytes(len(masks[index][patched]))
    for index, start in starts.items():
        for page in pages.values():
            first = max(start, page.address)
            end = min(start + len(contents[index]), page.address + PAGE_SIZE)
            if first < end:
                to = slice(first - page.address, end - page.address)
                page.data[to] = contents[index][first - start:end - start]
                page.mask[to] = masks[index][first - start:end - start]
    if image.machine == elf.X86_64:
        # Linux gives the code pages of its own, which it clears first.
        spans = [(start, start + len(contents[index]))
                 for index, start in starts.items()]
        for address, page in pages.items():
            used = max((end - address for start, end in spans
                        if start < address + PAGE_SIZE), default=0)
            if 0 < used < PAGE_SIZE:
                page.mask[used:] = b'\xff' * (PAGE_SIZE - used)
                pages[address] = page._replace(padding=PAGE_SIZE - used)
    return dict(sorted(pages.items()))
