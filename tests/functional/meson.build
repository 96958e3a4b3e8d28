# SPDX-License-Identifier: GPL-2.0-or-later
#
# Tests of whole machines.  Those that need a kernel run on each one in
# EHCA_KERNELS.  The longest come first.

foreach name : ['driver', 'ipoib', 'gateway', 'verbs', 'debugging', 'defects',
                'rds', 'launcher_kernel', 'recovery', 'machines', 'sweep',
                'cluster', 'cluster_kernel', 'replay', 'launcher', 'counters',
                'migration', 'determinism', 'soak', 'opensm', 'roce',
                'install', 'manual', 'capture', 'builtin']
  test(name.replace('_', '-'), python,
       args: ['-B', files('run_tap.py'), 'test_' + name],
       env: {'EHCA_BUILD': build_root}, depends: initramfs,
       suite: 'functional', protocol: 'tap', timeout: 1200)
endforeach
