# SPDX-License-Identifier: GPL-2.0-or-later
"""
Make a patched and configured copy of QEMU, with our folders linked into it.

The copy lies in the cache, one for each checkout: QEMU cannot be built under
a path with a space in it, and a checkout may have one.
"""

import hashlib
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

from . import mirror
from .common import CHECKOUT, Failure, link, run, say, atomic_folder
from .debian import Archive

SERIES = '10.0'

# Path inside QEMU: path in the checkout.
LINKS = {
    'configs/devices/ppc64-softmmu/ehca.mak': 'scripts/bootstrap/ppc64.mak',
    'configs/devices/x86_64-softmmu/ehca.mak': 'scripts/bootstrap/x86_64.mak',
    'guest': 'guest',
    'hw/ppc/hcall': 'hw/ppc/hcall',
    'hw/rdma': 'hw/rdma',
    'include/hw/rdma': 'include/hw/rdma',
    'qapi/ehca-debug.json': 'qapi/ehca-debug.json',
    'qapi/ehca.json': 'qapi/ehca.json',
    'qapi/infiniband.json': 'qapi/infiniband.json',
    'qapi/ipath.json': 'qapi/ipath.json',
    'tests/ehca/lib': 'guest/lib',
    'tests/ehca/qtest': 'tests/qtest',
    'tests/ehca/unit': 'tests/unit',
}

CONFIGURE = [
    '--target-list=ppc64-softmmu,x86_64-softmmu', '--without-default-features',
    '--without-default-devices', '--with-devices-ppc64=ehca',
    '--with-devices-x86_64=ehca',
    '--enable-tcg', '--enable-slirp', '--enable-fdt=system',
    '--enable-capstone', '--enable-plugins',
    '--enable-coroutine-pool', '--enable-werror', '--disable-download',
    '--disable-install-blobs', '--disable-debug-info', '--disable-docs',
    '--disable-containers', '--cc=ccache cc', '--cxx=false',
    f'--python={sys.executable}',
]

# What the pseries and q35 machines load, under the unpacked packages'
# usr/share.
FIRMWARE = ['qemu/slof.bin', 'qemu/vof.bin', 'seabios/vgabios-stdvga.bin',
            'seabios/bios-256k.bin', 'qemu/kvmvapic.bin',
            'qemu/linuxboot_dma.bin', 'qemu/pvh.bin']

# The parts of a QEMU_SRC tree that are not copied
NOT_COPIED = ['.git', 'build']

# What configure itself reads.  Ninja does not run it again when these change.
CONFIGURE_INPUTS = ['configure', 'pythondeps.toml', 'python/scripts/mkvenv.py',
                    'scripts/meson-buildoptions.sh']


def check_series(tree: Path, origin: Path) -> None:
    try:
        version = (tree / 'VERSION').read_text(errors='replace').strip()
    except OSError:
        raise Failure(f'{origin} is not a QEMU source tree or release '
                      'tarball: it has no VERSION file') from None
    # From 10.0.50 on, the numbers are those of the next series' development.
    series, _, patch = version.rpartition('.')
    if series != SERIES or not patch.isdigit() or int(patch) >= 50:
        raise Failure(f'{origin} is QEMU {version}, but the patches are for '
                      f'the {SERIES} series; set QEMU_SRC to a {SERIES}.x '
                      'tree or tarball')


def find_origin(archive: Archive) -> Path:
    given = os.environ.get('QEMU_SRC')
    if not given:
        return next(archive.source('qemu').glob('*.orig.tar.xz'))
    if not os.path.exists(given):
        raise Failure(f'QEMU_SRC: {given} does not exist')
    return Path(given).resolve()


def patches() -> list[Path]:
    return sorted(CHECKOUT.glob('patches/*.patch'))


def diff_of(patch: Path) -> bytes:
    """A patch without its header, which has no effect on the build."""
    text = patch.read_bytes()
    return text[text.find(b'\ndiff --git ') + 1:]


def patched_files() -> set[str]:
    return {os.fsdecode(name) for patch in patches()
            for names in re.findall(rb'(?m)^diff --git a/(\S+) b/(\S+)$',
                                    patch.read_bytes())
            for name in names}


def apply_patches(tree: Path) -> None:
    for patch in patches():
        run(['patch', '-p1', '--forward', '-i', patch], cwd=tree)


def unpack(origin: Path, folder: Path) -> None:
    say(f'Unpacking and patching {origin.name}')
    with atomic_folder(folder) as tree:
        if origin.is_dir():
            shutil.copytree(
                origin, tree, symlinks=True, dirs_exist_ok=True,
                ignore=lambda at, _: NOT_COPIED if at == str(origin) else [])
        else:
            run(['tar', '-x', '--strip-components=1', '--no-same-owner',
                 '-f', origin, '-C', tree])
            check_series(tree, origin)
        apply_patches(tree)
        for inside, ours in LINKS.items():
            link(tree / inside, CHECKOUT / ours)


def update(origin: Path, work: Path, edited: set[str]) -> None:
    """Bring files that were edited, added or removed in a tree to its copy."""
    say(f'Copying the changes in {origin.name}')
    # The patches are applied aside, so that one that no longer fits leaves
    # the copy as it was.
    names = edited | patched_files()
    staged = work / 'new'
    shutil.rmtree(staged, ignore_errors=True)
    staged.mkdir()
    mirror.copy(origin, staged, names)
    apply_patches(staged)
    mirror.copy(staged, work / 'src', names)
    shutil.rmtree(staged)


def configure(work: Path, flags: list[str], tools: Path) -> None:
    say('Configuring QEMU')
    obj = work / 'obj'
    shutil.rmtree(obj, ignore_errors=True)
    obj.mkdir()
    run([work / 'src/configure', *flags], cwd=obj)
    # An emulator that is not installed looks for its firmware here.
    data = obj / 'qemu-bundle/usr/local/share/qemu'
    for name in FIRMWARE:
        link(data / Path(name).name, tools / 'usr/share' / name)


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def prune(copies: Path) -> None:
    """Remove each copy of QEMU whose checkout no longer exists."""
    for owner in copies.glob('*/checkout'):
        if not owner.exists():
            shutil.rmtree(owner.parent, ignore_errors=True)


def work_folder(cache: Path) -> Path:
    return cache / 'qemu' / digest(CHECKOUT)


def prepare(archive: Archive) -> Path:
    """Return the folder that holds the copy's src/ and obj/."""
    work = work_folder(archive.cache)
    origin = find_origin(archive)
    flags = CONFIGURE + shlex.split(os.environ.get('QEMU_CONFIGURE', ''))
    diffs = [diff_of(patch) for patch in patches()]
    files: mirror.Listing = {}
    version: object = origin.stat().st_mtime
    if origin.is_dir():
        check_series(origin, origin)
        files = mirror.listing(origin, {*NOT_COPIED, *LINKS})
        version = [(origin / name).read_bytes() for name in CONFIGURE_INPUTS
                   if name in files]
    recipe = digest(origin, version, diffs, LINKS, flags, FIRMWARE)
    copied = work / 'copied.json'
    stamp = work / 'recipe'
    if not stamp.exists() or stamp.read_text() != recipe:
        prune(work.parent)
        link(work / 'checkout', CHECKOUT)
        # A source that is refused must leave the last good copy in place.
        shutil.rmtree(work / 'new', ignore_errors=True)
        unpack(origin, work / 'new')
        stamp.unlink(missing_ok=True)
        shutil.rmtree(work / 'src', ignore_errors=True)
        (work / 'new').rename(work / 'src')
        configure(work, flags, archive.cache / 'tools')
        mirror.save(files, copied)
        stamp.write_text(recipe)
    elif edited := mirror.changes(files, copied):
        update(origin, work, edited)
        mirror.save(files, copied)
    return work
