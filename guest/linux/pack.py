# SPDX-License-Identifier: GPL-2.0-or-later
"""Pack the part of the initramfs that is the same for every kernel."""

import argparse
from pathlib import Path

from ehca.linux.cpio import Archive

FOLDERS = ['etc', 'mnt', 'out', 'proc', 'root', 'sys', 'tmp']

# Old kernels have no devtmpfs, and these numbers have never changed.
DEVICES = {
    'null': (1, 3), 'zero': (1, 5), 'random': (1, 8), 'urandom': (1, 9),
    'kmsg': (1, 11), 'tty': (5, 0), 'console': (5, 1),
    'hvc0': (229, 0), 'hvc1': (229, 1), 'hvc2': (229, 2),
    **{f'infiniband/{name}{unit}': (231, first + unit)
       for name, first in [('umad', 0), ('issm', 64), ('uverbs', 192),
                           ('ucm', 224)]
       for unit in range(32)},
}


def argument_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ['output', 'root']:
        parser.add_argument(name, type=Path)
    parser.add_argument('programs', type=Path, nargs='*',
                        help='NAME.links lists the other paths of NAME')
    return parser


def common_files(root: Path, programs: list[Path]) -> Archive:
    """The files that the guests of all architectures have."""
    archive = Archive()
    for folder in FOLDERS:
        archive.add_folder(folder)
    for name, (major, minor) in DEVICES.items():
        archive.add_device(f'dev/{name}', major, minor)
    for descriptor, name in enumerate(['stdin', 'stdout', 'stderr']):
        archive.add_link(f'dev/{name}', f'/proc/self/fd/{descriptor}')
    archive.add_file('etc/hosts', b'127.0.0.1 localhost\n')
    archive.add_file('etc/passwd', b'root::0:0::/root:/bin/sh\n')
    for program in programs:
        if program.suffix == '.links':
            for path in program.read_text().split():
                archive.add_link(path, f'/bin/{program.stem}')
        else:
            archive.add_copy(f'bin/{program.name}', program)
    archive.add_copy('/', root)
    return archive


def write(output: Path, data: bytes) -> None:
    # A launcher may be looking for the output meanwhile.
    partial = output.with_suffix('.partial')
    partial.write_bytes(data)
    partial.replace(output)


if __name__ == '__main__':
    args = argument_parser().parse_args()
    write(args.output, common_files(args.root, args.programs).finish())
