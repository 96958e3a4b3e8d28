# SPDX-License-Identifier: GPL-2.0-or-later
#
# The front door.  scripts/setup gets what is missing; Meson does the rest.

EHCA_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/ehca
override EHCA_CACHE := $(if $(filter /%,$(EHCA_CACHE)),,$(CURDIR)/)$(EHCA_CACHE)

export EHCA_CACHE
export PYTHONPATH := $(EHCA_CACHE)/tools/usr/lib/python3/dist-packages
export PYTHONDONTWRITEBYTECODE := 1
export CCACHE_DIR := $(EHCA_CACHE)/ccache
export CCACHE_BASEDIR := $(EHCA_CACHE)
export CCACHE_NOHASHDIR := 1

# Paths reach the commands through the environment, so that neither make nor
# the shell reads anything into them.
override KERNEL := $(value KERNEL)
override CARD := $(or $(value CARD),ehca)
override QEMU_SRC := $(if $(value QEMU_SRC),$(shell realpath -m -- \
                     '$(subst ','\'',$(value QEMU_SRC))'))
override INSTALL_TO := $(value DESTDIR)$(or $(value PREFIX),/usr/local)
unexport PREFIX DESTDIR
export KERNEL CARD QEMU_SRC INSTALL_TO

SETUP = scripts/setup "$$EHCA_CACHE"
MESON = /usr/bin/python3 "$$EHCA_CACHE/tools/usr/bin/meson"
NINJA = flock build/lock ninja

INSTRUMENT = flock build/lock /usr/bin/python3 scripts/instrument.py
QEMU_PROGRAMS = qemu-system-ppc64 tests/ehca/qtest/ehca-qtest \
                tests/ehca/qtest/ehca-qtest.o tests/ehca/unit/ehca-unit

.PHONY: all qemu linux-guest amd64-guest demo check sanitized fuzz coverage \
        bench install deb lint clean help
.NOTPARALLEL:
.SILENT:

all:
	$(SETUP) build
	$(NINJA) -C build $(T)

qemu:
	$(SETUP) emulator
	$(NINJA) -C build/qemu/obj $(or $(T),qemu-system-ppc64)

linux-guest:
	$(SETUP) linux-guest
	$(NINJA) -C build guest/linux/initramfs.cpio

amd64-guest:
	$(SETUP) amd64-guest
	$(NINJA) -C build guest/amd64/initramfs.cpio

demo: $(if $(KERNEL),linux-guest)
	case $$CARD in ehca | ipath) ;; *) \
	    printf "error: there is no card '%s'; CARD is ehca or ipath\n" \
	        "$$CARD" >&2; exit 2 ;; esac
	$(SETUP) emulator
ifeq ($(CARD),ipath)
	$(SETUP) amd64-guest
	$(NINJA) -C build demo-ipath
	build/ehca-run --nodes 2 --card 2=ipath $${KERNEL:+"--kernel=$$KERNEL"}
else
	$(NINJA) -C build demo
	build/ehca-run $${KERNEL:+"--kernel=$$KERNEL"}
endif

check: all sanitized
	$(NINJA) -C build benchmarks
	rm -f build/meson-logs/testlog.junit.xml
	PATH="$$PATH:$$PWD/build/test-tools" \
	$(MESON) test -C build --no-rebuild --print-errorlogs $(TESTS); \
	/usr/bin/python3 scripts/count_tests.py $$? \
	    build/meson-logs/testlog.junit.xml

sanitized:
	$(SETUP) test
	$(NINJA) -C build/qemu/obj $(QEMU_PROGRAMS)
	$(INSTRUMENT) sanitized $(T)

fuzz: sanitized
	tests/fuzz/run fuzz $(if $(MINUTES),--minutes="$$MINUTES") \
	    $(if $(JOBS),--jobs="$$JOBS") $(TARGETS)

coverage: all
	$(SETUP) coverage
	$(NINJA) -C build/qemu/obj $(QEMU_PROGRAMS)
	$(INSTRUMENT) coverage
	scripts/coverage

bench: all
	$(SETUP) bench
	$(NINJA) -C build/qemu/obj $(QEMU_PROGRAMS)
	$(NINJA) -C build benchmarks
	/usr/bin/python3 tests/bench/run.py $(PARTS)

install deb: all
	$(SETUP) install
	$(NINJA) -C build/qemu/obj tests/ehca/qtest/ehca-qtest.o
	/usr/bin/python3 scripts/install.py -- "$$EHCA_CACHE" \
	    $(if $(filter install,$@),"$$INSTALL_TO")

lint:
	$(SETUP) lint
	scripts/lint

clean:
	$(SETUP) clean

help:
	echo 'make                 build the emulator, the guests and ehca-run'
	echo 'make demo            build, then run the built-in guest'
	echo 'make demo KERNEL=K   build, then open a shell in your kernel K'
	echo 'make demo CARD=ipath build, then run the stock ib_qib against the eHCA'
	echo 'make check           build, then run the tests (TESTS=NAME for some)'
	echo 'make sanitized       build the programs with ASan and UBSan'
	echo 'make fuzz            run the fuzzers (MINUTES=N, JOBS=N, TARGETS=NAME)'
	echo 'make coverage        show which lines of the model the tests reach'
	echo 'make bench           measure the speed (PARTS=NAME for some)'
	echo 'make install         install under PREFIX=, by default /usr/local'
	echo 'make deb             make a Debian package in build/'
	echo 'make lint            run the style and static checks'
	echo 'make linux-guest     build only the initramfs and guest-cc'
	echo 'make amd64-guest     build only the guest of --card ipath'
	echo 'make qemu T=TARGET   build only these targets of the QEMU tree'
	echo 'make clean           remove what was built; downloads stay cached'
