# SPDX-License-Identifier: GPL-2.0-or-later
"""Check that the C files keep to the layers of docs/architecture.rst."""

import argparse
import fnmatch
import os
import re
import sys
from pathlib import Path
from typing import Iterator, NamedTuple

# A layer is its sources and its public headers.
HCALL = 'hw/ppc/hcall/*'
EHCA = 'hw/rdma/ehca/* include/hw/rdma/ehca/*'
FABRIC = 'hw/rdma/fabric/* include/hw/rdma/fabric/*'
IB = 'hw/rdma/ib/* include/hw/rdma/ib/*'
MODEL = 'hw/* include/*'


class Rule(NamedTuple):
    """`files` do not include `barred`, unless one is exempt or allowed."""

    reason: str
    files: str
    barred: str
    allowed: str = ''
    exempt: str = ''


# Each is a list of globs.  A header of ours goes by its path in this tree,
# and any other by what the #include says.
RULES = [
    Rule('the adapter knows no hcall', EHCA, HCALL),
    Rule('the adapter sees the fabric only through attach.h',
         f'{HCALL} {EHCA}', FABRIC,
         allowed='include/hw/rdma/fabric/attach.h'),
    Rule('the hcalls see the fabric only through the adapter', HCALL, FABRIC),
    Rule('the fabric knows no adapter', FABRIC, f'{HCALL} {EHCA}'),
    Rule('ib/ knows no adapter, fabric, device or machine', IB, '*',
         allowed=f'{IB} qemu/* migration/* io/* trace/* zlib.h'),
    Rule('only the hcalls and spapr.c know sPAPR', MODEL,
         'hw/ppc/* target/* cpu.h libfdt.h',
         exempt=f'{HCALL} hw/rdma/ehca/spapr.c'),
    Rule('only dma.c touches guest memory', MODEL,
         'exec/ram* exec/cpu_ldst.h system/dma.h',
         exempt='hw/rdma/ehca/dma.c'),
    Rule('a guest shares no header with the model',
         'guest/* tests/bench/guest/* tests/roce/*',
         f'{MODEL} qemu/* qapi/*'),
    Rule('the model shares no header with a guest', MODEL,
         'guest/* tests/* hca.h hca-*.h'),
]

# QEMU's common headers declare these too, so barring includes is not enough.
MEMORY_ACCESS = re.compile(
    r'\b(address_space_\w+|flatview_\w+|cpu_physical_memory_\w+'
    r'|cpu_memory_rw_debug|cpu_(ld|st)[us]?[bwlq]\w*|\w*dma_memory_\w+'
    r'|\w+_phys|rtas_(ld|st)|memory_region_get_ram_ptr|qemu_map_ram_ptr)\s*\(')
MEMORY_OWNER = 'hw/rdma/ehca/dma.c'

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)')


def among(path: str, globs: str) -> bool:
    return any(fnmatch.fnmatchcase(path, glob) for glob in globs.split())


def resolve(root: Path, source: str, header: str) -> str:
    for folder in os.path.dirname(source), 'include', '':
        path = os.path.normpath(os.path.join(folder, header))
        if (root / path).is_file():
            return path
    return header


def complaints(root: Path, source: str, line: str) -> Iterator[str]:
    if include := INCLUDE.match(line):
        header = resolve(root, source, include[1])
        for rule in RULES:
            if (among(source, rule.files) and among(header, rule.barred)
                    and not among(source, rule.exempt)
                    and not among(header, rule.allowed)):
                yield f'includes {header}, but {rule.reason}'
    elif (among(source, MODEL) and source != MEMORY_OWNER
          and (call := MEMORY_ACCESS.search(line))):
        yield f'calls {call[1]}(), but only dma.c touches guest memory'


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('files', nargs='+', type=Path,
                        help='below the current folder, the top of the tree')
    root = Path.cwd()
    status = 0
    for file in parser.parse_args().files:
        source = os.path.relpath(file, root)
        lines = file.read_text(errors='replace').splitlines()
        for number, line in enumerate(lines, 1):
            for complaint in complaints(root, source, line):
                print(f'{source}:{number}: {complaint}')
                status = 1
    return status


if __name__ == '__main__':
    sys.exit(main())
