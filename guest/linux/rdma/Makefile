# SPDX-License-Identifier: GPL-2.0-or-later
#
# The parts of rdma-core and perftest that a guest needs, as static code.  Their
# own build systems would need CMake, autotools, libnl, libpci and a C library
# that can be shared.  ./build runs this in a folder that has these links:
#
#   core, perftest    Debian's sources
#   guest             our guest/ folder
#   cc                guest-cc

CC = ./cc
CFLAGS = -O2 -std=gnu11 -D_GNU_SOURCE -ffunction-sections -fdata-sections -w
CORE_FLAGS = -D_STATIC_LIBRARY_BUILD_ -DNDEBUG -isystem private -Iout/include

objects = $(patsubst %,obj/%.o,$(basename $(1)))
.SECONDARY:
.SECONDEXPANSION:

# The libraries

PUBLIC_infiniband = \
    $(addprefix core/libibverbs/,arch.h opcode.h sa-kern-abi.h sa.h verbs.h \
        verbs_api.h tm_types.h) \
    core/kernel-headers/rdma/ib_user_ioctl_verbs.h core/librdmacm/acm.h \
    core/librdmacm/ib.h $(wildcard core/libibumad/umad*.h) \
    guest/linux/provider/ehcadv.h
PUBLIC_rdma = $(addprefix core/librdmacm/,rdma_cma.h rdma_cma_abi.h \
    rdma_verbs.h rsocket.h)

# In place of libnl, rdma-core has stubs: no eHCA kernel has RDMA's netlink.
STUBS = netlink/attr.h netlink/msg.h netlink/netlink.h netlink/object-api.h \
    netlink/route/link.h netlink/route/link/vlan.h netlink/route/neighbour.h \
    netlink/route/route.h netlink/route/rtnl.h valgrind/drd.h \
    valgrind/memcheck.h

setting = $(shell sed -n 's/^set($(1) "\(.*\)")$$/\1/p' core/CMakeLists.txt)

headers:
	mkdir -p out/lib out/include/infiniband out/include/rdma \
	    private/infiniband private/kernel-abi \
	    $(addprefix private/,$(dir $(STUBS)))
	cp $(PUBLIC_infiniband) out/include/infiniband
	cp $(PUBLIC_rdma) out/include/rdma
	cp -R core/ccan core/util core/kernel-headers/rdma \
	    core/kernel-headers/linux private
	cp $(addprefix core/libibverbs/,cmd_ioctl.h cmd_write.h driver.h \
	    kern-abi.h marshall.h) private/infiniband
	$(foreach stub,$(STUBS),cp core/buildlib/fixup-include/$(subst /,-,$(stub)) \
	    private/$(stub) &&) true
	/usr/bin/python3 -W ignore core/buildlib/make_abi_structs.py \
	    private/rdma/ib_user_verbs.h private/kernel-abi/ib_user_verbs.h
	sed -e 's/@PACKAGE_VERSION@/$(call setting,PACKAGE_VERSION)/' \
	    -e 's/@IBVERBS_PABI_VERSION@/$(call setting,IBVERBS_PABI_VERSION)/' \
	    -e 's/@SIZEOF_LONG_CODE@/#define SIZEOF_LONG 8/' \
	    -e 's/@IOCTL_MODE_NUM@/3/' \
	    -e 's/@IBACM_SERVER_MODE_DEFAULT@/0/' \
	    -e 's/@CMAKE_INSTALL_FULL_SYSCONFDIR@/\/etc/' \
	    -e 's/@CMAKE_INSTALL_FULL_RUNDIR@/\/run/' \
	    -e '/ALWAYS_INLINE\|WORKING_IF_H/s/cmakedefine/define/' \
	    -e '/cmakedefine/d' core/buildlib/config.h.in >private/config.h
	touch $@

obj/core/%.o: core/%.c headers
	mkdir -p $(@D)
	$(CC) $(CFLAGS) $(CORE_FLAGS) -c $< -o $@

obj/guest/%.o: guest/%.c headers
	mkdir -p $(@D)
	$(CC) $(filter-out -w,$(CFLAGS)) -Wall -Werror $(CORE_FLAGS) -Iguest/lib \
	    -c $< -o $@

# The provider's files are optimised together, so that posting makes no call.
PROVIDER = guest/lib/hca-io guest/lib/hca-queue \
    $(wildcard guest/linux/provider/*.c)

obj/provider.o: CFLAGS += -flto -mblock-move-inline-limit=96
obj/guest/lib/hca-queue.o: CFLAGS += -include guest/linux/provider/accessors.h
obj/provider.o: $(call objects,$(PROVIDER))
	$(CC) $(CFLAGS) -flto-partition=one -flinker-output=nolto-rel -r -nostdlib \
	    $^ -o $@

UTIL = $(addprefix core/util/,bitmap open_cdev rdma_nl util) core/ccan/list

# The providers are part of libibverbs, so that no program has to name them:
# ours for the eHCA, and rdma-core's for the InfiniPath.
PARTS_ibverbs = $(UTIL) provider $(wildcard core/providers/ipathverbs/*.c) \
    $(filter-out %/all_providers.c %/compat-1_0.c %/dynamic_driver.c, \
        $(wildcard core/libibverbs/*.c))
PARTS_rdmacm = $(UTIL) guest/linux/rdma/getaddrinfo \
    $(filter-out %/preload.c,$(wildcard core/librdmacm/*.c))
PARTS_ibumad = $(wildcard core/libibumad/*.c)

obj/core/librdmacm/addrinfo.o: CFLAGS += -Dgetaddrinfo=getaddrinfo_with_flags

# A library is one object, which exports what the shared one would.
obj/lib%.o: $$(call objects,$$(PARTS_$$*))
	sed -n 's/^[[:space:]]*\([A-Za-z0-9_]*\);$$/\1/p' core/lib$*/lib$*.map* \
	    >$@.exports
	$(CC) -r -nostdlib -Wl,--unique $^ -o $@.all
	$(BINUTILS)objcopy --wildcard --keep-global-symbols=$@.exports \
	    --keep-global-symbol='ehcadv_*' \
	    --keep-global-symbol=ibv_static_providers \
	    --keep-global-symbol='verbs_provider_*' $@.all $@

out/lib/lib%.a: obj/lib%.o
	$(BINUTILS)ar rcsD $@ $<

# A linker script, so that -lrdmacm brings libibverbs as a shared one does
out/lib/librdmacm.a: obj/librdmacm.o
	$(BINUTILS)ar rcsD out/lib/librdmacm-only.a $<
	echo 'INPUT(-lrdmacm-only -libverbs)' >$@

libraries: out/lib/libibverbs.a out/lib/librdmacm.a out/lib/libibumad.a

# The programs, as one binary

VERBS = core/libibverbs/examples
CM = core/librdmacm/examples
PERF = perftest/src

PINGPONGS = rc uc ud srq
PERFTESTS = $(foreach verb,send write read atomic,$(verb)_bw $(verb)_lat)
PROGRAMS = ibv_asyncwatch ibv_devices ibv_devinfo \
    $(PINGPONGS:%=ibv_%_pingpong) mckey rping ucmatose udaddy \
    $(PERFTESTS:%=ib_%)

MAIN_ibv_asyncwatch = $(VERBS)/asyncwatch
MAIN_ibv_devices = $(VERBS)/device_list
MAIN_ibv_devinfo = $(VERBS)/devinfo
MAIN_mckey = $(CM)/mckey
MAIN_rping = $(CM)/rping
MAIN_ucmatose = $(CM)/cmatose
MAIN_udaddy = $(CM)/udaddy
$(foreach x,$(PINGPONGS),$(eval MAIN_ibv_$x_pingpong = $(VERBS)/$x_pingpong))
$(foreach x,$(PERFTESTS),$(eval MAIN_ib_$x = $(PERF)/$x))

SHARED = $(VERBS)/pingpong $(CM)/common \
    $(addprefix $(PERF)/,get_clock host_memory mmap_memory \
        multicast_resources perftest_communication perftest_counters \
        perftest_parameters perftest_resources raw_ethernet_resources)

# What perftest's configure would find, less what needs libpci or the ibv_wr
# interface.  musl does not know the size of a cache line; perftest has a
# default.
PERFTEST_HAS = ENDIAN EX GID_TYPE GID_TYPE_DECLARED RAW_ETH RAW_ETH_REG XRCD

perftest-config/config.h:
	mkdir -p $(@D)
	sed -n 's/^AC_INIT(\[perftest\],\[\([^]]*\)\].*/#define VERSION "\1"/p' \
	    perftest/configure.ac >$@
	printf '#define HAVE_%s 1\n' $(PERFTEST_HAS) >>$@
	echo '#define _SC_LEVEL1_DCACHE_LINESIZE (-1)' >>$@

obj/perftest/%.o: perftest/%.c headers perftest-config/config.h
	mkdir -p $(@D)
	$(CC) $(CFLAGS) -O1 -DHAVE_CONFIG_H -Iperftest-config -Iout/include \
	    -c $< -o $@

obj/main-%.o: $$(call objects,$$(MAIN_$$*))
	$(BINUTILS)objcopy --redefine-sym main=$*_main \
	    --keep-global-symbol=$*_main $< $@

out/rdma-tools: guest/linux/rdma/rdma-tools.c $(PROGRAMS:%=obj/main-%.o) \
    $(call objects,$(SHARED)) | libraries
	$(CC) -O2 -s -Wall -Werror -Wl,-z,norelro \
	    '-DPROGRAMS(X)=$(foreach name,$(PROGRAMS),X($(name)))' $^ \
	    -Lout/lib -lrdmacm -libumad -o $@
	printf '/bin/%s\n' $(PROGRAMS) >$@.links
