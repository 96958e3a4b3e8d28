# SPDX-License-Identifier: GPL-2.0-or-later

subdir('ib')
subdir('debug')
subdir('fabric')
subdir('ehca')
subdir('ipath')
ib_sources += files('format1.c')

# A packet passes many small functions in many files, so these are optimised
# together when they are linked.  With all of QEMU, every link would be slow.
rdma_lto = cc.get_id() == 'gcc' ? ['-flto=auto'] : []
foreach symbol, rdma_sources : {'CONFIG_INFINIBAND': ib_sources,
                                'CONFIG_EHCA': ehca_sources,
                                'CONFIG_IPATH': ipath_sources}
  rdma_lib = static_library('rdma-' + symbol.split('_')[1].to_lower(),
                            rdma_sources + genh, c_args: rdma_lto,
                            implicit_include_directories: false,
                            dependencies: zlib, build_by_default: false)
  system_ss.add(when: symbol, if_true: declare_dependency(
    objects: rdma_lib.extract_all_objects(recursive: false),
    link_args: rdma_lto))
endforeach
