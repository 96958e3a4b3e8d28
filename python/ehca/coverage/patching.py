# SPDX-License-Identifier: GPL-2.0-or-later
"""The bytes of a module's code that Linux rewrites as it loads the module."""

from collections.abc import Iterator
from typing import NamedTuple

from ..linux import elf

PPC_INSTRUCTION_SIZE = 4
# A call.  If it leaves the module, Linux also rewrites the nop that follows.
_R_PPC64_REL24 = 10
_R_X86_64_64 = 1
# The tables of sites that module_finalize() and load_module() patch on x86,
# each with the most bytes that a site has.  A conditional jump has 6.
_X86_SITES = {
    '__mcount_loc': 5, '.return_sites': 6, '.retpoline_sites': 6,
    '.static_call_sites': 6, '__jump_table': 5, '.smp_locks': 1,
    '.ibt_endbr_seal': 4, '__patchable_function_entries': 16,
    '.altinstructions': 16, '.parainstructions': 8,
}
# Static calls jump through these, so all of the section changes.
_X86_TRAMPOLINES = '.static_call.text'
# A jump to __x86_return_thunk, which becomes a ret of one byte
X86_RETURN_SITES, X86_JUMP_SIZE = '.return_sites', 5


class Patch(NamedTuple):
    """`section` is an index."""

    section: int
    offset: int
    size: int


def sites(image: elf.Elf, table: str) -> list[tuple[int, int]]:
    """The section and the offset of each place that a table points at."""
    return [place for index, section in enumerate(image.sections)
            if image.name(section) == table
            for place in image.relocation_targets(index)]


def patches(image: elf.Elf) -> Iterator[Patch]:
    """The patched ranges.  Some are too long, or lie outside of the code."""
    is_x86 = image.machine == elf.X86_64
    for index, section in enumerate(image.sections):
        if image.name(section) == _X86_TRAMPOLINES:
            yield Patch(index, 0, section.size)
        elif section.flags & elf.EXECUTABLE:
            for offset, kind in image.relocations(index):
                if is_x86:
                    size = 8 if kind == _R_X86_64_64 else 4
                else:
                    offset -= offset % PPC_INSTRUCTION_SIZE
                    size = PPC_INSTRUCTION_SIZE * (
                        2 if kind == _R_PPC64_REL24 else 1)
                yield Patch(index, offset, size)
    for table, size in _X86_SITES.items() if is_x86 else ():
        yield from (Patch(*place, size) for place in sites(image, table))
