# SPDX-License-Identifier: GPL-2.0-or-later
#
# The devices of qemu-system-x86_64: the InfiniPath, a q35 machine with root
# ports for it, and the launcher's terminals, disks and notice of a panic.

CONFIG_Q35=y
CONFIG_IPATH=y
CONFIG_PCIE_PORT=y
CONFIG_PVPANIC_ISA=y
CONFIG_VGA_PCI=y
CONFIG_VIRTIO_PCI=y
CONFIG_VIRTIO_BLK=y
CONFIG_VIRTIO_SERIAL=y
