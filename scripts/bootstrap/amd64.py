# SPDX-License-Identifier: GPL-2.0-or-later
"""Fetch a layer of the amd64 guest's packages into CACHE/amd64/LAYER.

The launcher runs this for a layer that it needs, also when it is installed.
"""

import argparse
import fcntl
import sys
from pathlib import Path

from . import packages
from .common import Failure, link
from .debian import SUITE, GuestArchive

BASE_LAYERS = ('kernel', 'root', 'static')


class Amd64Archive(GuestArchive):
    # rdma-core's packages fit only those of their own release.
    lists = [('deb', SUITE)]

    def __init__(self, cache: Path) -> None:
        super().__init__(cache, 'amd64')

    def unpack_layer(self, layer: str, release: str = '') -> None:
        """`release` is that of the stock kernel."""
        for name in packages.AMD64[layer]:
            self.unpack_into(self.cache / layer, name.format(
                release=release, version=release.removesuffix('-amd64')))

    def unpack_base(self) -> None:
        for layer in BASE_LAYERS:
            self.unpack_layer(layer)
        # The linker's scripts name the libraries by these paths.
        for name in 'lib', 'lib64':
            link(self.root / name, Path('usr', name))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('cache', type=lambda text: Path(text).absolute())
    parser.add_argument('layer', choices=packages.AMD64)
    parser.add_argument('release', help="the stock kernel's release")
    args = parser.parse_args()
    try:
        args.cache.mkdir(parents=True, exist_ok=True)
        with open(args.cache / 'lock', 'w', encoding='ascii') as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            Amd64Archive(args.cache).unpack_layer(args.layer, args.release)
    except (Failure, OSError) as failure:
        print(f'error: {failure}', file=sys.stderr)
        return 1
    return 0


if __name__ == '__main__':
    sys.exit(main())
