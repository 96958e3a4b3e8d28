# SPDX-License-Identifier: GPL-2.0-or-later
#
# Builds the guests and the launcher, drives the build of the QEMU copy that
# scripts/bootstrap has linked in as build/qemu, and runs the tests.

project('qemu-ehca', version: '0.1', license: 'GPL-2.0-or-later',
        meson_version: '>=1.5')

python = find_program('/usr/bin/python3')
# Either will do, with -mbig-endian.
cross_cc = find_program('powerpc64-linux-gnu-gcc', 'powerpc64le-linux-gnu-gcc')
build_root = meson.project_build_root()
debian_sources = build_root / 'debian-sources'

qemu_ninja = [find_program('ninja'), '-C', build_root / 'qemu/obj']
qemu = custom_target('emulator', output: 'emulator.stamp',
                     command: [qemu_ninja, 'qemu-system-ppc64'],
                     console: true, build_always_stale: true,
                     build_by_default: true)
qemu_x86 = custom_target('x86-emulator', output: 'x86-emulator.stamp',
                         command: [qemu_ninja, 'qemu-system-x86_64'],
                         console: true, build_always_stale: true,
                         build_by_default: true)

subdir('guest/common')
subdir('guest/lib')
subdir('guest/baremetal')
subdir('guest/linux')
subdir('guest/amd64')
subdir('plugin')
subdir('python')
subdir('tests/bench')
subdir('tests/coverage')
subdir('tests/interop')
subdir('tests/provider')
subdir('tests/recordings')
subdir('tests/standin')
subdir('tests/planted')
subdir('tests/functional')

alias_target('demo', qemu, builtin_guest, coverage_plugin)
alias_target('demo-ipath', qemu, qemu_x86, builtin_guest, coverage_plugin,
             amd64_guest)
alias_target('benchmarks', bench_guest, bench_host)

# These are built inside QEMU, on its libraries.  libqtest hands the emulator's
# path to a shell unquoted, so it is a relative one.  Before 2.76, GLib has an
# allocator that hides its lists and tables from the sanitizers.
env = find_program('env')
foreach variant, folder : {'plain': '.', 'sanitized': 'sanitized',
                           'coverage': 'coverage'}
  programs = {'qtest': 'ehca-qtest', 'unit': folder / 'ehca-unit'}
  foreach name, program : programs
    test(variant == 'plain' ? name : f'@name@-@variant@', env,
         args: [build_root / program, '--tap', '-k'],
         env: {'QTEST_QEMU_BINARY': folder / 'qemu-system-ppc64',
               'G_SLICE': 'always-malloc'},
         workdir: build_root, suite: variant, protocol: 'tap', timeout: 1800,
         priority: 1)
  endforeach
endforeach

test('qtest-x86', env,
     args: [build_root / 'ehca-qtest', '--tap', '-k', '-r',
            '/x86_64/ehca/ipath'],
     env: {'QTEST_QEMU_BINARY': './qemu-system-x86_64'}, workdir: build_root,
     suite: 'plain', protocol: 'tap', timeout: 900)

test('corpora', python, args: ['-B', files('tests/fuzz/run'), 'replay'],
     workdir: meson.project_source_root(), suite: 'sanitized', protocol: 'tap',
     timeout: 900)

add_test_setup('check', exclude_suites: ['coverage'], is_default: true)
