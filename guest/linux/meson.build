# SPDX-License-Identifier: GPL-2.0-or-later
#
# The initramfs that users' kernels boot: busybox, root/ and our programs.

# Each is programs/NAME.c, and becomes /bin/NAME.
initramfs_programs = ['ehca-agent', 'join-group', 'mad-ping', 'nfs-mountd',
                      'port-counters', 'rds-test', 'tcp-stream']

# To depend on a source package, depend on its changelog.
guest_cc = custom_target(
  'guest-cc', output: 'guest-cc',
  command: [files('libc/build'), debian_sources / 'musl', cross_cc, '@OUTPUT@'],
  depend_files: ['libc/cc.in', 'libc/elfv1.c', 'libc/elfv1.h',
                 'libc/libgcc/atomic.c', 'libc/libgcc/float.c',
                 'libc/libgcc/integer.c', 'libc/libgcc/libgcc.h',
                 debian_sources / 'musl/debian/changelog'])

initramfs_inputs = [custom_target(
  'busybox', output: ['busybox', 'busybox.links'],
  command: [files('busybox/build'), debian_sources / 'busybox', guest_cc,
            cross_cc, '@OUTPUT@'],
  depend_files: ['busybox/busybox.config', 'busybox/udhcpc-broadcast.c',
                 debian_sources / 'busybox/debian/changelog'])]

foreach name : initramfs_programs
  initramfs_inputs += custom_target(
    name, input: 'programs' / name + '.c', output: name, depfile: name + '.d',
    command: [find_program('env'), guest_cc, '-O2', '-s', '-Wall', '-Werror',
              '-MD', '-MF', '@DEPFILE@', '@INPUT@', '-o', '@OUTPUT@'])
endforeach

pingpong_sources = files(
  'pingpong/buffer.c', 'pingpong/fail.c', 'pingpong/main.c',
  'pingpong/mapping.c', 'pingpong/pair.c', 'pingpong/tests.c',
  'pingpong/uverbs.c')
pingpong_headers = files(
  'pingpong/buffer.h', 'pingpong/fail.h', 'pingpong/mapping.h',
  'pingpong/pair.h', 'pingpong/tests.h', 'pingpong/uverbs.h')

initramfs_inputs += custom_target(
  'ehca-pingpong', output: 'ehca-pingpong',
  input: [pingpong_sources, hca_queue_sources],
  depend_files: [pingpong_headers, hca_headers],
  command: [find_program('env'), guest_cc, '-O2', '-s', '-Wall', '-Werror',
            '-I', meson.project_source_root() / 'guest/lib',
            '@INPUT@', '-o', '@OUTPUT@'])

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
