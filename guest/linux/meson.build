# SPDX-License-Identifier: GPL-2.0-or-later
#
# The initramfs that users' kernels boot: busybox, rdma-core's and perftest's
# programs, root/ and our own programs.

# Each is programs/NAME.c, and becomes /bin/NAME.
initramfs_programs = ['ehca-agent', 'join-group', 'mad-ping', 'nfs-mountd',
                      'port-counters', 'random-bytes', 'rds-test',
                      'tcp-stream']

# To depend on a source package, depend on its changelog.
guest_cc = custom_target(
  'guest-cc', output: 'guest-cc',
  command: [files('libc/build'), debian_sources / 'musl', cross_cc, '@OUTPUT@'],
  depend_files: ['libc/cc.in', 'libc/elfv1.c', 'libc/elfv1.h',
                 'libc/libgcc/atomic.c', 'libc/libgcc/float.c',
                 'libc/libgcc/integer.c', 'libc/libgcc/libgcc.h',
                 debian_sources / 'musl/debian/changelog'])

busybox = custom_target(
  'busybox', output: ['busybox', 'busybox.links'],
  command: [files('busybox/build'), debian_sources / 'busybox', guest_cc,
            cross_cc, '@OUTPUT@'],
  depend_files: ['busybox/busybox.config', 'busybox/udhcpc-broadcast.c',
                 debian_sources / 'busybox/debian/changelog'])

provider_headers = files('provider/ehcadv.h', 'provider/mapping.h',
                         'provider/queues.h')

# This also makes the libraries that guest-cc links, in guest-cc.rdma.
rdma_tools = custom_target(
  'rdma-tools', output: ['rdma-tools', 'rdma-tools.links'],
  command: [files('rdma/build'), debian_sources, guest_cc, cross_cc,
            '@OUTPUT@'],
  depend_files: ['rdma/Makefile', 'rdma/getaddrinfo.c', 'rdma/rdma-tools.c',
                 'provider/mapping.c', 'provider/queues.c', 'provider/verbs.c',
                 provider_headers, hca_queue_sources, hca_headers,
                 debian_sources / 'perftest/debian/changelog',
                 debian_sources / 'rdma-core/debian/changelog'])

# RELRO would pad each program to the next 64K.
guest_command = [find_program('env'), guest_cc, '-O2', '-s', '-Wall', '-Werror',
                 '-Wl,-z,norelro', '@INPUT@', '-libverbs', '-libumad',
                 '-o', '@OUTPUT@']
initramfs_inputs = [busybox, rdma_tools]

foreach name : initramfs_programs
  initramfs_inputs += custom_target(
    name, input: 'programs' / name + '.c', output: name, depfile: name + '.d',
    depends: rdma_tools, command: [guest_command, '-MD', '-MF', '@DEPFILE@'])
endforeach

# These programs have a folder each, and share verbs/.
verbs_files = ['buffer', 'device', 'fail', 'pair']
verbs_programs = {
  'ehca-pingpong': {'sources': files('pingpong/main.c', 'pingpong/tests.c'),
                    'headers': files('pingpong/tests.h')},
  'verbs-test': {'sources': files('verbs-test/attributes.c',
                                  'verbs-test/checks.c', 'verbs-test/flush.c',
                                  'verbs-test/main.c', 'verbs-test/mappings.c',
                                  'verbs-test/resources.c'),
                 'headers': files('verbs-test/tests.h')},
}

foreach name, program : verbs_programs
  sources = program['sources']
  headers = program['headers']
  foreach file : verbs_files
    sources += files(f'verbs/@file@.c')
    headers += files(f'verbs/@file@.h')
  endforeach
  initramfs_inputs += custom_target(
    name, input: sources, output: name, depend_files: headers,
    depends: rdma_tools,
    command: [guest_command, '-I', meson.current_source_dir() / 'verbs'])
endforeach

initramfs = custom_target(
  'initramfs', input: initramfs_inputs, output: 'initramfs.cpio',
  command: [python, '-B', files('pack.py'), '@OUTPUT@',
            meson.current_source_dir() / 'root', '@INPUT@'],
  env: {'PYTHONPATH': meson.project_source_root() / 'python'},
  depend_files: ['../../python/ehca/linux/cpio.py', 'root/init',
                 'root/sbin/console-shell', 'root/sbin/ehca-out',
                 'root/sbin/finish-run', 'root/sbin/ibports',
                 'root/sbin/wait-for-disks',
                 'root/sbin/nfs-rdma', 'root/sbin/srp-disk',
                 'root/sbin/load-modules', 'root/sbin/poweroff',
                 'root/sbin/reboot', 'root/sbin/udhcpc-script',
                 'root/sbin/start-ipoib', 'root/sbin/wait-for-ports'],
  build_by_default: true)
