# SPDX-License-Identifier: GPL-2.0-or-later
#
# The guest of an InfiniPath on q35: Debian's kernel and programs, with the
# scripts and programs of ../linux.

amd64_layers = build_root / 'debian-amd64'
amd64_stamps = [amd64_layers / 'root/.libibverbs-dev']
amd64_command = [files('cc'), amd64_layers / 'root', '-O2', '-s', '-Wall',
                 '-Werror', '-DSTOCK_VERBS', common_include,
                 '-I', meson.current_source_dir() / '../linux/verbs',
                 '@INPUT@', '-o', '@OUTPUT@']
amd64_libraries = ['-libverbs', '-libumad', '-lrdmacm']

# Each becomes /bin/NAME.  The agent must also run on a root of the user's own.
amd64_programs = portable_programs + {
  'qib-diag': {'sources': files('qib-diag.c'),
               'headers': files('../linux/programs/hex.h')},
  'wire-test': {
    'sources': files('wire-test/errors.c', 'wire-test/events.c',
                     'wire-test/main.c', 'wire-test/steps.c',
                     'wire-test/streams.c', '../linux/verbs-test/checks.c')
               + verbs_sources,
    'headers': files('wire-test/tests.h', '../linux/verbs-test/tests.h')
               + verbs_headers}}
amd64_flags = {'ehca-agent': ['-static']}

amd64_inputs = files('pyverbs-test')
foreach name, program : amd64_programs
  amd64_inputs += custom_target(
    f'amd64-@name@', input: program['sources'], output: name,
    depend_files: program['headers'] + amd64_stamps,
    command: amd64_command + amd64_flags.get(name, amd64_libraries))
endforeach

amd64_guest = custom_target(
  'amd64-guest', input: amd64_inputs,
  output: ['initramfs.cpio', 'vmlinux', 'busybox-static'],
  command: [python, '-B', files('pack_debian.py'), '--layers', amd64_layers,
            '@OUTPUT0@', guest_root, '@INPUT@'],
  env: {'PYTHONPATH': [meson.project_source_root() / 'python',
                       meson.project_source_root() / 'guest/linux']},
  depend_files: [guest_root_files, '../linux/pack.py', amd64_stamps,
                 amd64_layers / 'kernel/.linux-image-amd64'],
  build_by_default: true)
