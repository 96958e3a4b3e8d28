# SPDX-License-Identifier: GPL-2.0-or-later
#
# Tests of whole machines, on pytest.  Each file is one Meson test, so files run
# side by side; the longest come first.  Those that need a kernel run on each
# one in EHCA_KERNELS.  The soak lasts as long as the user says, and limits each
# of its own steps.

foreach name : ['driver', 'ipoib', 'gateway', 'verbs', 'debugging', 'defects',
                'rds', 'launcher_kernel', 'recovery', 'machines', 'sweep',
                'cluster', 'cluster_kernel', 'replay', 'launcher', 'counters',
                'migration', 'determinism', 'soak', 'opensm', 'sa', 'roce',
                'install', 'manual', 'capture', 'builtin', 'released_python',
                'patches', 'patch_series', 'stubs', 'vmstate']
  test(name.replace('_', '-'), python,
       args: ['-B', files('run_tap.py', f'test_@name@.py')],
       env: {'EHCA_BUILD': build_root, 'PYTHONDONTWRITEBYTECODE': '1'},
       depends: [initramfs, roce_guest], suite: 'functional', protocol: 'tap',
       timeout: name == 'soak' ? 0 : 1200)
endforeach
