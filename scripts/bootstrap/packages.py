# SPDX-License-Identifier: GPL-2.0-or-later
"""Every Debian package that the project uses."""

# Packages to install on the machine, by the make target that needs them.
INSTALLED = {
    'build': [
        'bzip2', 'ccache', 'debian-archive-keyring', 'dpkg-dev', 'file',
        'gcc', 'libc6-dev', 'libcapstone-dev', 'libfdt-dev', 'libglib2.0-dev',
        'libslirp-dev', 'ninja-build', 'patch', 'pkgconf', 'python3',
        'python3-venv', 'rpm2cpio', 'xz-utils', 'zlib1g-dev',
    ],
    'test': [
        'clang', 'e2fsprogs', 'gdb-multiarch', 'git', 'infiniband-diags',
        'lcov', 'libclang-rt-dev', 'libopensm9', 'libosmcomp5',
        'libosmvendor5', 'libumad2sim0', 'libwrap0', 'llvm', 'python3-pip',
        'python3-pytest', 'python3-scapy', 'python3-setuptools',
        'python3-sphinx', 'python3-wheel', 'rpm', 'tshark',
    ],
    'amd64-guest': ['zstd'],
    'coverage': ['gcovr'],
    'bench': ['python3-matplotlib'],
    'install': ['python3-sphinx'],
    'lint': ['cppcheck', 'flake8', 'git', 'mypy', 'perl', 'python3-pytest',
             'python3-sphinx', 'shellcheck'],
}

# The guests' compiler and its headers; every target needs one of these pairs.
# For arm64, Debian has only the second, which also makes big-endian code.
CROSS_COMPILERS = {
    'gcc-powerpc64-linux-gnu': 'libc6-dev-ppc64-cross',
    'gcc-powerpc64le-linux-gnu': 'libc6-dev-ppc64el-cross',
}

# The amd64 guest's compiler, on a machine whose own makes other code
AMD64_CROSS_COMPILER = 'gcc-x86-64-linux-gnu'

# From Debian 13, whatever the machine runs; only unpacked, in the cache.
# QEMU's source package has neither firmware nor the Python tools that its
# configure requires, Meson and pycotap.
UNPACKED = ['meson', 'python3-pycotap', 'qemu-system-data', 'seabios']

# For the tests, from the machine's own release.  Installing OpenSM would start
# a service that manages the machine's real InfiniBand ports, and GNU parallel
# would bring sysstat's.
TEST_TOOLS = ['opensm', 'parallel']

# Debian 13 source packages that the initramfs is built from.
SOURCES = ['busybox', 'musl', 'perftest', 'rdma-core']

# For the Soft-RoCE guest of the tests; ppc64el, only unpacked, in the cache.
SOFT_ROCE = [
    'busybox', 'ibverbs-providers', 'iproute2', 'libc6-dev-ppc64el-cross',
    'libc6-ppc64el-cross', 'libcap2', 'libibumad-dev', 'libibumad3',
    'libibverbs-dev', 'libibverbs1', 'libmnl0', 'libnl-3-200',
    'libnl-route-3-200', 'libpci3', 'librdmacm1t64', 'libudev1',
    'linux-image-powerpc64le', 'linux-libc-dev', 'perftest', 'zlib1g',
]

# For the amd64 guest, by layer; only unpacked, each in a folder of its own.
# The build needs the first three.  Any other is fetched when the launcher's
# linux.image.layer() asks for it.  In a name, {release} is the stock kernel's
# release, and {version} is that without "-amd64".
AMD64 = {
    'kernel': ['linux-image-amd64'],
    'root': [
        'busybox', 'ibverbs-providers', 'ibverbs-utils', 'infiniband-diags',
        'iproute2', 'libc6', 'libc6-dev', 'libcap2', 'libgcc-s1', 'libibmad5',
        'libibnetdisc5t64', 'libibumad-dev', 'libibumad3', 'libibverbs-dev',
        'libibverbs1', 'libmnl0', 'libnl-3-200', 'libnl-route-3-200',
        'libopensm9', 'libosmcomp5', 'libosmvendor5', 'libpci3',
        'librdmacm-dev', 'librdmacm1t64', 'libudev1', 'libwrap0',
        'linux-libc-dev', 'opensm', 'perftest', 'rdmacm-utils', 'zlib1g',
    ],
    'static': ['busybox-static'],
    # With the libraries of iproute2's ip, which the tests call
    'pyverbs': [
        'libbpf1', 'libelf1t64', 'libexpat1', 'libffi8', 'libpcre2-8-0',
        'libpython3.13', 'libpython3.13-minimal', 'libpython3.13-stdlib',
        'libselinux1', 'libzstd1', 'python3-pyverbs', 'python3.13-minimal',
    ],
}
