# SPDX-License-Identifier: GPL-2.0-or-later
#
# The devices of qemu-system-ppc64: the adapters, what a pseries machine
# creates by default, a bridge for the InfiniPath, and disks.  Other boards
# would double the build time.

CONFIG_PSERIES=y
CONFIG_EHCA=y
CONFIG_IPATH=y
CONFIG_PCI_BRIDGE=y
CONFIG_VGA_PCI=y
CONFIG_USB_XHCI_NEC=y
CONFIG_USB_HID=y
CONFIG_VIRTIO_PCI=y
CONFIG_VIRTIO_BLK=y
