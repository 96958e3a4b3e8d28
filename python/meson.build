# SPDX-License-Identifier: GPL-2.0-or-later
#
# The launcher.  It runs the package in place, so edits need no rebuild.

fs = import('fs')
configure_file(input: 'ehca-run.in', output: 'ehca-run', configuration: {
  'PACKAGE_PARENT': fs.relative_to(meson.current_source_dir(), build_root),
  'VERSION': meson.project_version(),
})
run_command('ln', '-sfn', 'python/ehca-run', build_root / 'ehca-run',
            check: true)
