# SPDX-License-Identifier: GPL-2.0-or-later
#
# The initramfs that users' kernels boot: busybox, rdma-core's and perftest's
# programs, root/ and our own programs.

# Each program becomes /bin/NAME.  The amd64 guest has the portable ones too.
portable_programs = {}
foreach name : ['ehca-agent', 'join-group', 'mad-ping', 'mad-send',
                'nfs-mountd', 'port-counters', 'random-bytes', 'rds-test',
                'tcp-stream']
  portable_programs += {name: {
    'sources': files(f'programs/@name@.c'),
    'headers': files('programs/hex.h', 'programs/number.h', 'programs/umad.h',
                     'programs/xorshift.h')}}
endforeach

# The programs that have a folder each share verbs/.
verbs_sources = files('verbs/buffer.c', 'verbs/device.c', 'verbs/fail.c',
                      'verbs/group.c', 'verbs/pair.c')
verbs_headers = files('verbs/buffer.h', 'verbs/device.h', 'verbs/fail.h',
                      'verbs/group.h', 'verbs/pair.h') + common_headers
portable_programs += {'ehca-pingpong': {
  'sources': files('pingpong/main.c', 'pingpong/tests.c') + verbs_sources,
  'headers': files('pingpong/tests.h') + verbs_headers}}
portable_programs += {'ehca-peers': {
  'sources': files('programs/ehca-peers.c') + peers_source + verbs_sources,
  'headers': files('programs/number.h') + verbs_headers}}
ehca_programs = {'verbs-test': {
  'sources': files('verbs-test/attributes.c', 'verbs-test/checks.c',
                   'verbs-test/flush.c', 'verbs-test/main.c',
                   'verbs-test/mappings.c', 'verbs-test/resources.c')
             + verbs_sources,
  'headers': files('verbs-test/tests.h') + verbs_headers}}

guest_root = meson.current_source_dir() / 'root'
guest_root_files = files(
  '../../python/ehca/linux/cpio.py', 'root/init', 'root/sbin/console-shell',
  'root/sbin/ehca-out', 'root/sbin/finish-run', 'root/sbin/ibports',
  'root/sbin/limited', 'root/sbin/load-modules', 'root/sbin/nfs-rdma',
  'root/sbin/poweroff', 'root/sbin/reboot', 'root/sbin/srp-disk',
  'root/sbin/start-ipoib', 'root/sbin/udhcpc-script',
  'root/sbin/unload-modules', 'root/sbin/wait-for-disks',
  'root/sbin/wait-for-ports')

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

provider_headers = files('provider/accessors.h', 'provider/ehcadv.h',
                         'provider/mapping.h', 'provider/objects.h',
                         'provider/queues.h')

# This also makes the libraries that guest-cc links, in guest-cc.rdma.
rdma_tools = custom_target(
  'rdma-tools', output: ['rdma-tools', 'rdma-tools.links'],
  command: [files('rdma/build'), debian_sources, guest_cc, cross_cc,
            '@OUTPUT@'],
  depend_files: ['rdma/Makefile', 'rdma/getaddrinfo.c', 'rdma/rdma-tools.c',
                 'provider/ehcadv.c', 'provider/mapping.c', 'provider/queues.c',
                 'provider/verbs.c', provider_headers,
                 hca_queue_sources, hca_headers,
                 debian_sources / 'perftest/debian/changelog',
                 debian_sources / 'rdma-core/debian/changelog'])

# RELRO would pad each program to the next 64K.
guest_command = [find_program('env'), guest_cc, '-O2', '-s', '-Wall', '-Werror',
                 '-Wl,-z,norelro', '@INPUT@', '-libverbs', '-libumad',
                 '-o', '@OUTPUT@']
initramfs_inputs = [busybox, rdma_tools]

foreach name, program : portable_programs + ehca_programs
  initramfs_inputs += custom_target(
    name, input: program['sources'], output: name,
    depend_files: program['headers'], depends: rdma_tools,
    command: [guest_command, common_include,
              '-I', meson.current_source_dir() / 'verbs'])
endforeach

initramfs = custom_target(
  'initramfs', input: initramfs_inputs, output: 'initramfs.cpio',
  command: [python, '-B', files('pack.py'), '@OUTPUT@', guest_root, '@INPUT@'],
  env: {'PYTHONPATH': meson.project_source_root() / 'python'},
  depend_files: guest_root_files, build_by_default: true)
