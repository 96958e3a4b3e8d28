# SPDX-License-Identifier: GPL-2.0-or-later
"""
Copy what has been built into a prefix, or into a Debian package.

Every link and path in the result is relative, so it can be moved as a whole.
lib/qemu-ehca is laid out like the build folder.
"""

import argparse
import compileall
import getpass
import json
import os
import shlex
import shutil
import sys
import tempfile
import tomllib
from pathlib import Path
from py_compile import PycInvalidationMode

from bootstrap.amd64 import BASE_LAYERS
from bootstrap.common import CHECKOUT, Failure, link, run, say
from bootstrap.packages import SOURCES
from bootstrap.qemu import FIRMWARE

BUILD = CHECKOUT / 'build'
OBJ = BUILD / 'qemu/obj'
PACKAGING = CHECKOUT / 'packaging'

PRIVATE = 'lib/qemu-ehca'
HEADERS = 'include/qemu-ehca'
DOCS = 'share/doc/qemu-ehca'
METADATA = 'lib/python3/dist-packages/qemu_ehca.egg-info'
# These folders are replaced as a whole, so that no older file stays.
OWN_FOLDERS = [PRIVATE, HEADERS, DOCS, METADATA]

GUEST_CC = 'guest/linux/guest-cc'
SYSROOT = BUILD / f'{GUEST_CC}.sysroot'
RDMA = BUILD / f'{GUEST_CC}.rdma'
EMULATORS = ['qemu-system-ppc64', 'qemu-system-x86_64']
PROGRAMS = [*EMULATORS, GUEST_CC]

AMD64 = 'guest/amd64'
# The folders of the stock kernel's modules, less those of absent hardware
STOCK_MODULES = [
    'arch', 'crypto', 'fs', 'lib', 'mm', 'net',
    *(f'drivers/{name}' for name in (
        'block', 'dca', 'infiniband', 'md', 'misc/pvpanic', 'nvme', 'pci',
        'scsi', 'target', 'virtio'))]
# What the launcher runs to fetch more packages for the amd64 guest
FETCHER = ['__init__', 'amd64', 'common', 'debian', 'host', 'packages']

LINKS = {
    'bin/ehca-run': f'../{PRIVATE}/python/ehca-run',
    **{f'bin/ehca-{name}': f'../{PRIVATE}/{name}' for name in EMULATORS},
    'bin/guest-cc': f'../{PRIVATE}/{GUEST_CC}',
    'lib/python3/dist-packages/ehca': '../../qemu-ehca/python/ehca',
}


def version() -> str:
    info = BUILD / 'meson-info/intro-projectinfo.json'
    return str(json.loads(info.read_text())['version'])


def filled(template: Path, **values: str) -> str:
    """The template's text, with each @NAME@ replaced."""
    text = template.read_text()
    for name, value in values.items():
        text = text.replace(f'@{name}@', value)
    return text


def headers() -> dict[str, Path]:
    """The files that ehca-qtest.h needs, by their names in #include."""
    source = BUILD / 'qemu/src'
    folders = [source / 'tests/ehca/qtest/lib', source / 'tests/ehca/lib',
               source / 'tests/qtest', source / 'include', OBJ]
    # The names are relative to QEMU's copy, whose path has no space.
    listing = run([
        'cc', '-MM', '-D_GNU_SOURCE', 'src/tests/ehca/qtest/lib/ehca-qtest.h',
        *(f"-I{folder.relative_to(BUILD / 'qemu')}" for folder in folders),
        *shlex.split(run(['pkg-config', '--cflags', 'glib-2.0'])
                     .replace('-I', '-isystem'))], cwd=BUILD / 'qemu')
    paths = [BUILD / 'qemu' / word for word in listing.split()
             if word.endswith('.h')]
    return {str(path.relative_to(next(filter(path.is_relative_to, folders)))):
            path for path in paths}


def amd64_guest(cache: Path) -> dict[str, Path]:
    """Debian's kernel and programs, with their licences."""
    folder = BUILD / AMD64
    files = [*(folder / name for name in ('busybox-static', 'initramfs.cpio',
                                          'vmlinux')),
             *(path for name in STOCK_MODULES for path
               in folder.glob(f'lib/modules/*/kernel/{name}/**/*.ko*'))]
    return {
        **{f'{PRIVATE}/{path.relative_to(BUILD)}': path for path in files},
        **{f'{PRIVATE}/scripts/bootstrap/{name}.py':
           CHECKOUT / f'scripts/bootstrap/{name}.py' for name in FETCHER},
        **{f'{DOCS}/copyright.amd64/{path.parent.name}': path
           for layer in BASE_LAYERS for path in (cache / 'amd64' / layer).glob(
               'usr/share/doc/*/copyright')}}


def copies(cache: Path) -> dict[str, Path]:
    """The files to copy, by their destinations in the prefix."""
    tools = cache / 'tools/usr/share'
    firmware = f'{PRIVATE}/qemu-bundle/usr/local/share/qemu'
    built = [*PROGRAMS, 'guest/baremetal/ehca-guest.elf',
             'guest/linux/initramfs.cpio', 'plugin/coverage.so',
             *(str(path.relative_to(BUILD)) for folder in (SYSROOT, RDMA)
               for path in folder.glob('*/**/*') if not path.is_dir())]
    return {
        **{f'{PRIVATE}/{name}': BUILD / name for name in built},
        **amd64_guest(cache),
        **{f'{firmware}/{Path(name).name}': tools / name for name in FIRMWARE},
        **{f'{PRIVATE}/{path.relative_to(CHECKOUT)}': path
           for path in [*CHECKOUT.glob('python/ehca/**/*.py'),
                        CHECKOUT / 'python/ehca/py.typed',
                        *CHECKOUT.glob('guest/linux/module/*.[ch]'),
                        CHECKOUT / 'guest/linux/module/Kbuild']},
        **{f'{HEADERS}/{name}': path for name, path in headers().items()},
        **{f'{DOCS}/examples/{path.name}': path
           for path in CHECKOUT.glob('examples/*.*')},
        'share/bash-completion/completions/ehca-run':
            PACKAGING / 'ehca-run.bash',
        f'{DOCS}/copyright': CHECKOUT / 'COPYING',
        f'{DOCS}/copyright.linux': SYSROOT / 'copyright.linux',
        f'{DOCS}/copyright.qemu': tools / 'doc/qemu-system-data/copyright',
        f'{DOCS}/copyright.seabios': tools / 'doc/seabios/copyright',
        **{f'{DOCS}/copyright.{name}':
           cache / 'sources' / name / 'debian/copyright'
           for name in SOURCES},
    }


def write(path: Path, data: bytes, executable: bool = False) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_bytes(data)
    path.chmod(0o755 if executable else 0o644)


def write_metadata(prefix: Path) -> None:
    """What pip would write, so that pytest finds the plugin."""
    project = tomllib.loads(
        (CHECKOUT / 'python/pyproject.toml').read_text())['project']
    folder = prefix / METADATA
    write(folder / 'PKG-INFO', 'Metadata-Version: 2.1\n'
          f"Name: {project['name']}\nVersion: {version()}\n".encode())
    write(folder / 'entry_points.txt', ''.join(
        f'[{group}]\n{name} = {target}\n'
        for group, entries in project['entry-points'].items()
        for name, target in entries.items()).encode())


def sphinx(builder: str, folder: Path) -> None:
    run([sys.executable, '-m', 'sphinx', '-q', '-W', '-b', builder, '-d',
         BUILD / 'doctrees', CHECKOUT / 'docs', folder])


def install(prefix: Path, cache: Path) -> None:
    files = copies(cache)
    for folder in OWN_FOLDERS:
        shutil.rmtree(prefix / folder, ignore_errors=True)
    for name, source in files.items():
        write(prefix / name, source.read_bytes(),
              name.removeprefix(f'{PRIVATE}/') in PROGRAMS)
    # A hash, unlike a time, stays valid when the prefix is copied.
    compileall.compile_dir(prefix / PRIVATE / 'python', quiet=1, ddir='python',
                           invalidation_mode=PycInvalidationMode.CHECKED_HASH)
    write(prefix / PRIVATE / 'python/ehca-run',
          filled(CHECKOUT / 'python/ehca-run.in',
                 PACKAGE_PARENT='python', VERSION=version()).encode(),
          executable=True)
    write(prefix / 'lib/pkgconfig/ehca-qtest.pc',
          filled(PACKAGING / 'ehca-qtest.pc.in', VERSION=version()).encode())
    run(['ar', 'rcsD', prefix / PRIVATE / 'libehca-qtest.a',
         OBJ / 'tests/ehca/qtest/ehca-qtest.o'])
    write_metadata(prefix)
    sphinx('man', prefix / 'share/man/man1')
    sphinx('html', prefix / DOCS / 'html')
    for name, target in LINKS.items():
        link(prefix / name, Path(target))


def libraries(root: Path) -> str:
    """The packages that the emulators are linked against."""
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder, 'debian/control'), b'')
        output = run(['dpkg-shlibdeps', '-O', '--warnings=0',
                      *(root / 'usr' / PRIVATE / name for name in EMULATORS)],
                     cwd=Path(folder))
    return output.partition('shlibs:Depends=')[2].strip()


def package(cache: Path) -> Path:
    root = BUILD / 'deb'
    shutil.rmtree(root, ignore_errors=True)
    install(root / 'usr', cache)
    run(['gzip', '-9n', *root.glob('usr/share/man/man1/*')])
    architecture = run(['dpkg', '--print-architecture']).strip()
    user = getpass.getuser()
    control = filled(
        PACKAGING / 'control.in', VERSION=version(), LIBRARIES=libraries(root),
        ARCHITECTURE=architecture, SIZE=run(['du', '-sk', root]).split()[0],
        MAINTAINER=f"{os.environ.get('DEBFULLNAME', user)} "
                   f"<{os.environ.get('DEBEMAIL', f'{user}@localhost')}>")
    write(root / 'DEBIAN/control', control.partition('\n')[2].encode())
    deb = BUILD / f'qemu-ehca_{version()}_{architecture}.deb'
    run(['dpkg-deb', '--root-owner-group', '-z1', '--build', root, deb])
    shutil.rmtree(root)
    return deb


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('cache', type=Path)
    parser.add_argument('prefix', type=Path, nargs='?',
                        help='default: make a package')
    args = parser.parse_args()
    os.umask(0o022)
    try:
        if args.prefix:
            prefix = args.prefix.expanduser().absolute()
            install(prefix, args.cache)
            say(f'Installed; try {shlex.quote(str(prefix))}/bin/ehca-run')
        else:
            say(f'Made {package(args.cache)}')
    except (Failure, OSError) as failure:
        print(f'error: {failure}', file=sys.stderr)
        if isinstance(failure, PermissionError):
            print('Choose a PREFIX that you can write to, such as ~/.local, '
                  'or install the package of "make deb".', file=sys.stderr)
        return 1
    return 0


if __name__ == '__main__':
    sys.exit(main())
