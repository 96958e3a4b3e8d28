# SPDX-License-Identifier: GPL-2.0-or-later
#
# Tests of whole machines, on pytest.  Each file is one Meson test, so files run
# side by side; the longest come first.  Those that need a kernel run on each
# one in EHCA_KERNELS.  The soak lasts as long as the user says, and the
# self-test takes minutes on each kernel; both limit each of their own steps.

# The tests of the drivers themselves run with both modes of the adapter.
both_modes = ['driver', 'ipoib', 'verbs', 'defects', 'rds', 'recovery',
              'machines', 'counters', 'migration', 'flush', 'unload']
one_mode = ['explore', 'explore_ipath', 'allocations', 'trials', 'shards',
            'interop', 'stock_guest', 'selftest_ipath', 'pyverbs', 'management',
            'ipath_tools', 'demo', 'coverage_x86', 'cards', 'interop_kernel',
            'gateway', 'debugging', 'launcher_kernel', 'sources', 'sweep',
            'cluster', 'cluster_kernel', 'replay', 'launcher', 'determinism',
            'soak', 'opensm', 'sa', 'roce', 'install', 'manual', 'capture',
            'builtin', 'released_python', 'patches', 'patch_series', 'platform',
            'replay_random', 'stubs', 'vmstate', 'full_disk', 'stacks',
            'timeline', 'packages', 'modules', 'verdict', 'limits', 'outputs',
            'guest_files', 'plugin', 'tutorial', 'guest_cc', 'bootstrap',
            'kernel_module', 'coverage', 'selftest', 'upper', 'provider',
            'count', 'planted', 'start', 'vof']

guests = [initramfs, amd64_guest, provider_guest, random_guest, interop_guest,
          verbs_peer, standin_kernel, planted_kernels, coverage_plugin,
          coverage_samples]

foreach events, names : {'': both_modes + one_mode, 'latched': both_modes}
  foreach name : names
    test(name.replace('_', '-') + (events == '' ? '' : f'-@events@'), python,
         args: ['-B', files('run_tap.py', f'test_@name@.py')],
         env: {'EHCA_BUILD': build_root, 'EHCA_TEST_EVENTS': events,
               'PYTHONDONTWRITEBYTECODE': '1'},
         depends: guests, suite: 'functional', protocol: 'tap',
         timeout: name in ['soak', 'selftest'] ? 0 : 1200)
  endforeach
endforeach

# make coverage adds these, for the parts of the model that need a running CPU.
# They get no kernels, so that the figure is the same for everyone.
foreach name : ['trials', 'allocations', 'replay', 'cluster']
  test(f'@name@-coverage', python,
       args: ['-B', files('run_tap.py', f'test_@name@.py')],
       env: {'EHCA_BUILD': build_root, 'EHCA_KERNELS': '/nonexistent',
             'EHCA_QEMU': build_root / 'coverage/qemu-system-ppc64',
             'PYTHONDONTWRITEBYTECODE': '1'},
       depends: guests, suite: 'coverage', protocol: 'tap', timeout: 1200)
endforeach
