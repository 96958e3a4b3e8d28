# SPDX-License-Identifier: GPL-2.0-or-later
"""Check that the C files keep to the layers of docs/architecture.rst."""

import argparse
import fnmatch
import functools
import os
import re
import sys
from pathlib import Path
from typing import Iterator, NamedTuple


def layer(folder: str) -> str:
    """A folder of hw/rdma: its sources and its public headers."""
    return f'hw/rdma/{folder}/* include/hw/rdma/{folder}/*'


def qapi(module: str) -> str:
    return ' '.join(f'qapi/qapi-{part}-{module}.h'
                    for part in ('commands', 'events', 'types', 'visit'))


HCALL = 'hw/ppc/hcall/*'
EHCA = layer('ehca')
EHCA_TOOLS = 'hw/rdma/ehca/debug/*'
IPATH = layer('ipath')
IPATH_TOOLS = 'hw/rdma/ipath/debug/*'
TOOLS = layer('debug')
FABRIC = layer('fabric')
IB = layer('ib')
IB_CORE = layer('ib/core')
IB_AGENT = layer('ib/agent')
IB_TRANSPORT = layer('ib/transport')
MODEL = 'hw/* include/*'
EHCA_QAPI = f"{qapi('ehca')} {qapi('ehca-debug')}"
ADAPTERS = f"{HCALL} {EHCA} {EHCA_QAPI} {IPATH} {qapi('ipath')}"

# These span the layers: a node's saved state, and the loader of format 1.
SAVED_STATE = ('hw/rdma/ib/vmstate* include/hw/rdma/ib/vmstate* '
               'hw/rdma/format1* include/hw/rdma/format1*')

# One file for each adapter, and one through which the tools read stacks
MEMORY_OWNERS = 'hw/rdma/ehca/dma.c hw/rdma/ipath/dma.c hw/rdma/debug/peek.c'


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
    Rule("the hcalls see only the adapter's public headers", HCALL,
         f'hw/rdma/* {TOOLS} {EHCA_QAPI}'),
    Rule("the adapter's public headers need none of its private ones",
         'include/hw/rdma/ehca/*', 'hw/rdma/*'),
    Rule('the adapter sees the fabric only through attach.h',
         f'{HCALL} {EHCA} {IPATH}', FABRIC,
         allowed='include/hw/rdma/fabric/attach.h'),
    Rule('the hcalls see the fabric only through the adapter', HCALL, FABRIC),
    Rule('a core calls its tools only through the hooks', f'{EHCA} {FABRIC}',
         f"{EHCA_TOOLS} {TOOLS} {EHCA_QAPI} {qapi('infiniband')}",
         exempt=f'{EHCA_TOOLS} hw/rdma/fabric/link/netdev.c',
         allowed='include/hw/rdma/debug/hooks.h include/hw/rdma/debug/stack.h '
                 'qapi/qapi-types-ehca.h'),
    Rule('a core calls its tools only through the hooks', IPATH,
         f"{IPATH_TOOLS} {TOOLS} {qapi('ipath')} {qapi('infiniband')}",
         exempt=IPATH_TOOLS, allowed='qapi/qapi-types-ipath.h'),
    Rule('the adapters do not know each other', f'{HCALL} {EHCA}',
         f"{IPATH} {qapi('ipath')}"),
    Rule('the adapters do not know each other', IPATH,
         f'{HCALL} {EHCA} {EHCA_QAPI}'),
    # Its tools read the LID from a PortInfo.
    Rule("the card's agents and transport are in the guest", IPATH,
         f'{IB_AGENT} {IB_TRANSPORT}', exempt=IPATH_TOOLS),
    # It answers query-ib-links itself.
    Rule('a core calls its tools only through the hooks',
         'hw/rdma/fabric/link/netdev.c', TOOLS),
    Rule('the fabric knows no adapter', FABRIC, ADAPTERS),
    Rule('the tools of every node know no adapter, fabric or transport', TOOLS,
         f'{ADAPTERS} {FABRIC} {IB_TRANSPORT} {IB_AGENT}'),
    Rule('ib/ knows no adapter, fabric, tool, device or machine', IB, '*',
         allowed=f'{IB} qemu/* migration/* trace/* zlib.h',
         exempt=SAVED_STATE),
    Rule('the link layer knows no agent and no transport', IB_CORE,
         f'{IB_AGENT} {IB_TRANSPORT}'),
    Rule('the agents know no transport', IB_AGENT, IB_TRANSPORT),
    Rule('the transport knows no agent', IB_TRANSPORT, IB_AGENT),
    Rule('only the hcalls and spapr.c know sPAPR', MODEL,
         'hw/ppc/* target/* cpu.h libfdt.h',
         exempt=f'{HCALL} hw/rdma/ehca/spapr.c hw/rdma/debug/backtrace-*.c '
                'hw/rdma/debug/calls.c'),
    Rule('only dma.c touches guest memory', MODEL,
         'exec/ram* exec/cpu_ldst.h system/dma.h',
         exempt=MEMORY_OWNERS),
    Rule('a guest shares no header with the model',
         'guest/* tests/bench/guest/* tests/recordings/* tests/interop/*',
         f'{MODEL} qemu/* qapi/*'),
    Rule('a guest shares no header with the model', 'tests/qtest/ipath/*',
         MODEL),
    Rule('the model shares no header with a guest', MODEL,
         'guest/* tests/* hca.h hca-*.h'),
]

# QEMU's common headers declare these too, so barring includes is not enough.
MEMORY_ACCESS = re.compile(
    r'\b(address_space_\w+|flatview_\w+|cpu_physical_memory_\w+'
    r'|cpu_memory_rw_debug|cpu_(ld|st)[us]?[bwlq]\w*|\w*dma_memory_\w+'
    r'|pci_dma_\w+|\w+_pci_dma'
    r'|\w+_phys|rtas_(ld|st)|memory_region_get_ram_ptr|qemu_map_ram_ptr)\s*\(')

# An hcall reads the adapter's resources and ports through const pointers.
WRITABLE = re.compile(
    r'(?<!const )\b(Ehca(?:Resource|Qp|Cq|Eq|Mr|Mw|PageList|Pages|Ring|Wq)'
    r'|Ib(?:Hca|Node|Port|Qp)) \*')

# A file of an adapter calls only those before it, so none calls in a circle.
ADAPTER_ORDER = {
    'hw/rdma/ehca': [
        'state.c', 'model.c', 'dma.c', 'throttle.c', 'spapr.c', 'codes.c',
        'ring.c', 'table.c', 'source.c', 'eq.c', 'cq.c', 'flush.c', 'mr.c',
        'port.c', 'wqe.c', 'qp.c', 'lifecycle.c', 'mmio.c', 'load-check.c',
        'table-vmstate.c', 'vmstate.c', 'device.c'],
    'hw/rdma/ipath': [
        'dma.c', 'eeprom.c', 'irq.c', 'link.c', 'receive.c', 'send.c',
        'registers.c', 'vmstate.c', 'device.c'],
}
DEFINITION = re.compile(r'(?m)^(?!static)\w[\w *]*?\b((?:ehca|ipath)_\w+)\(')
CALL = re.compile(r'\b((?:ehca|ipath)_\w+)\(')

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)')


def among(path: str, globs: str) -> bool:
    return any(fnmatch.fnmatchcase(path, glob) for glob in globs.split())


def resolve(root: Path, source: str, header: str) -> str:
    for folder in os.path.dirname(source), 'include', '':
        path = os.path.normpath(os.path.join(folder, header))
        if (root / path).is_file():
            return path
    return header


@functools.cache
def adapter_functions(folder: Path) -> dict[str, str]:
    """The file of an adapter that defines each function that it exports."""
    return {name: file.name for file in folder.glob('*.c')
            for name in DEFINITION.findall(file.read_text(errors='replace'))}


def calls_upward(root: Path, source: str, line: str) -> Iterator[str]:
    folder, file = os.path.split(source)
    order = ADAPTER_ORDER.get(folder, [])
    if file not in order or line.lstrip().startswith(('/*', '* ')):
        return
    later = order[order.index(file) + 1:]
    for name in CALL.findall(line):
        if (home := adapter_functions(root / folder).get(name)) in later:
            yield f'calls {name}(), but {home} comes later in ADAPTER_ORDER'


def complaints(root: Path, source: str, line: str) -> Iterator[str]:
    if include := INCLUDE.match(line):
        header = resolve(root, source, include[1])
        for rule in RULES:
            if (among(source, rule.files) and among(header, rule.barred)
                    and not among(source, rule.exempt)
                    and not among(header, rule.allowed)):
                yield f'includes {header}, but {rule.reason}'
    elif (among(source, MODEL) and not among(source, MEMORY_OWNERS)
          and (call := MEMORY_ACCESS.search(line))):
        yield f'calls {call[1]}(), but only dma.c touches guest memory'
    elif among(source, HCALL) and (pointer := WRITABLE.search(line)):
        yield (f'has a writable {pointer[1]}, but the hcalls write none of '
               "the adapter's fields")
    else:
        yield from calls_upward(root, source, line)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('files', nargs='+', type=Path,
                        help='below the current folder, the top of the tree')
    root = Path.cwd()
    status = 0
    for file in parser.parse_args().files:
        source = os.path.relpath(file, root)
        order = ADAPTER_ORDER.get(os.path.dirname(source))
        if order and file.suffix == '.c' and file.name not in order:
            print(f'{source}:1: has no place in ADAPTER_ORDER')
            status = 1
        lines = file.read_text(errors='replace').splitlines()
        for number, line in enumerate(lines, 1):
            for complaint in complaints(root, source, line):
                print(f'{source}:{number}: {complaint}')
                status = 1
    return status


if __name__ == '__main__':
    sys.exit(main())
