# SPDX-License-Identifier: GPL-2.0-or-later
#
# Builds the guests and the launcher, drives the build of the QEMU copy that
# scripts/bootstrap has linked in as build/qemu, and runs the tests.

project('qemu-ehca', version: '0.1', license: 'GPL-2.0-or-later',
        meson_version: '>=1.5')

python = find_program('/usr/bin/python3')
cross_cc = find_program('powerpc64-linux-gnu-gcc')
build_root = meson.project_build_root()
debian_sources = build_root / 'debian-sources'

qemu_ninja = [find_program('ninja'), '-C', build_root / 'qemu/obj']
qemu = custom_target('emulator', output: 'emulator.stamp',
                     command: [qemu_ninja, 'qemu-system-ppc64'],
                     console: true, build_always_stale: true,
                     build_by_default: true)
run_target('test-programs', depends: qemu,
           command: [qemu_ninja, 'tests/ehca/qtest/ehca-qtest',
                     'tests/ehca/unit/ehca-unit'])

subdir('guest/lib')
subdir('guest/builtin')
subdir('guest/verbs')
subdir('guest/initramfs')
subdir('python')
subdir('tests/functional')

# These two are built inside QEMU, on its libraries.  libqtest hands the
# emulator's path to a shell unquoted, so it is a relative one.
env = find_program('env')
foreach name : ['qtest', 'unit']
  test(name, env, args: [build_root / 'ehca-' + name, '--tap', '-k'],
       env: {'QTEST_QEMU_BINARY': './qemu-system-ppc64'}, workdir: build_root,
       protocol: 'tap', timeout: 900)
endforeach
