/*
 * The names of the InfiniPath's bits, registers and counters
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "debug.h"

const IbName ipath_error_names[] = {
    { IPATH_ERR_RCV_VCRC, "receive-vcrc" },
    { IPATH_ERR_RCV_ICRC, "receive-icrc" },
    { IPATH_ERR_RCV_TOO_SHORT, "receive-too-short" },
    { IPATH_ERR_RCV_TOO_LONG, "receive-too-long" },
    { IPATH_ERR_RCV_VL, "receive-vl" },
    { IPATH_ERR_EAGER_FULL, "eager-full" },
    { IPATH_ERR_HEADER_FULL, "header-full" },
    { IPATH_ERR_BAD_TID, "bad-tid" },
    { IPATH_ERR_HEADER_LENGTH, "header-length" },
    { IPATH_ERR_SEND_TOO_SHORT, "send-too-short" },
    { IPATH_ERR_SEND_TOO_LONG, "send-too-long" },
    { IPATH_ERR_SEND_LENGTH, "send-length" },
    { IPATH_ERR_DROPPED_SMP, "dropped-smp" },
    { IPATH_ERR_DROPPED_DATA, "dropped-data" },
    { IPATH_ERR_ARM_LAUNCH, "arm-launch" },
    { IPATH_ERR_SEND_VL, "send-vl" },
    { IPATH_ERR_LINK_CHANGED, "link-changed" },
    { IPATH_ERR_ADDRESS, "address" },
    { IPATH_ERR_RESET, "reset" },
    { IPATH_ERR_HARDWARE, "hardware" },
    { }
};

/* As in qib_6120_hwerror_msgs[] and qib_handle_6120_hwerrors() */
const IbName ipath_hardware_names[] = {
    { 0, "pcie-parity" },
    { 28, "poisoned-tlp" },
    { 29, "completion-timeout" },
    { 40, "buffer-parity" },
    { 41, "pbc-parity" },
    { 42, "launch-parity" },
    { 44, "receive-parity" },
    { 54, "self-test" },
    { 55, "pll-slip" },
    { 60, "serdes-pll" },
    { 62, "link-parity" },
    { }
};

const IbName ipath_interrupt_names[] = {
    { R_INT_RCV_AVAIL_SHIFT, "receive-0" },
    { R_INT_RCV_AVAIL_SHIFT + 1, "receive-1" },
    { R_INT_RCV_AVAIL_SHIFT + 2, "receive-2" },
    { R_INT_RCV_AVAIL_SHIFT + 3, "receive-3" },
    { R_INT_RCV_AVAIL_SHIFT + 4, "receive-4" },
    { R_INT_GPIO_SHIFT, "gpio" },
    { R_INT_BUFFER_AVAIL_SHIFT, "send-buffer" },
    { R_INT_ERROR_SHIFT, "error" },
    { }
};

const IbName ipath_rhf_names[] = {
    { R_RHF_TID_ERROR_SHIFT, "tid" },
    { R_RHF_MTU_ERROR_SHIFT, "mtu" },
    { R_RHF_LENGTH_ERROR_SHIFT, "length" },
    { R_RHF_VCRC_ERROR_SHIFT, "vcrc" },
    { R_RHF_ICRC_ERROR_SHIFT, "icrc" },
    { }
};

const IbName ipath_register_names[] = {
    { A_REVISION, "Revision" },
    { A_CONTROL, "Control" },
    { A_SCRATCH, "Scratch" },
    { A_INT_MASK, "IntMask" },
    { A_INT_STATUS, "IntStatus" },
    { A_ERR_MASK, "ErrMask" },
    { A_ERR_STATUS, "ErrStatus" },
    { A_HW_ERR_MASK, "HwErrMask" },
    { A_HW_ERR_STATUS, "HwErrStatus" },
    { A_HW_DIAG_CTRL, "HwDiagCtrl" },
    { A_IBC_STATUS, "IBCStatus" },
    { A_IBC_CTRL, "IBCCtrl" },
    { A_EXT_STATUS, "ExtStatus" },
    { A_EXT_CTRL, "ExtCtrl" },
    { A_GPIO_OUT, "GPIOOut" },
    { A_GPIO_MASK, "GPIOMask" },
    { A_GPIO_STATUS, "GPIOStatus" },
    { A_RCV_CTRL, "RcvCtrl" },
    { A_RCV_BTH_QP, "RcvBTHQP" },
    { A_RCV_HDR_SIZE, "RcvHdrSize" },
    { A_RCV_HDR_CNT, "RcvHdrCnt" },
    { A_RCV_HDR_ENT_SIZE, "RcvHdrEntSize" },
    { A_RCV_PARTITION_KEY, "RcvPartitionKey" },
    { A_SEND_CTRL, "SendCtrl" },
    { A_SEND_PIO_AVAIL_ADDR, "SendPIOAvailAddr" },
    { A_SERDES_CFG0, "SerdesCfg0" },
    { A_SERDES_CFG1, "SerdesCfg1" },
    { A_XGXS_CFG, "XGXSCfg" },
    { }
};

const IbName ipath_counter_names[] = {
    { IPATH_CNT_INTERRUPTS, "interrupts" },
    { IPATH_CNT_SEND_VL, "send-bad-vl" },
    { IPATH_CNT_SENT_PACKETS, "sent-packets" },
    { IPATH_CNT_SENT_DWORDS, "sent-dwords" },
    { IPATH_CNT_SEND_LENGTH, "send-bad-length" },
    { IPATH_CNT_SEND_RANGE, "send-out-of-range" },
    { IPATH_CNT_SEND_STALLS, "send-stalls" },
    { IPATH_CNT_SEND_DROPS, "send-drops" },
    { IPATH_CNT_RCV_DROPS, "receive-drops" },
    { IPATH_CNT_RCV_PACKETS, "received-packets" },
    { IPATH_CNT_RCV_DWORDS, "received-dwords" },
    { IPATH_CNT_RCV_RANGE, "receive-out-of-range" },
    { IPATH_CNT_ICRC, "bad-icrc" },
    { IPATH_CNT_VCRC, "bad-vcrc" },
    { IPATH_CNT_EAGER_FULL, "eager-full" },
    { IPATH_CNT_BAD_TID, "bad-tid" },
    { IPATH_CNT_PKEY, "bad-pkey" },
    { IPATH_CNT_OVERFLOW, "overflow-0" },
    { IPATH_CNT_OVERFLOW + 1, "overflow-1" },
    { IPATH_CNT_OVERFLOW + 2, "overflow-2" },
    { IPATH_CNT_OVERFLOW + 3, "overflow-3" },
    { IPATH_CNT_OVERFLOW + 4, "overflow-4" },
    { IPATH_CNT_LINK_CHANGES, "link-changes" },
    { IPATH_CNT_LINK_RECOVERIES, "link-recoveries" },
    { IPATH_CNT_LINK_DOWNS, "link-downs" },
    { IPATH_CNT_SYMBOL_ERRORS, "symbol-errors" },
    { }
};

const IbName ipath_training_names[] = {
    { IPATH_TRAINING_DISABLED, "disabled" },
    { IPATH_TRAINING_UP, "up" },
    { IPATH_TRAINING_POLL_ACTIVE, "polling" },
    { IPATH_TRAINING_POLL_QUIET, "quiet" },
    { IPATH_TRAINING_SLEEP, "sleeping" },
    { IPATH_TRAINING_RECOVERING, "recovering" },
    { }
};

const char *ipath_name(const IbName *names, int64_t value)
{
    while (names->name && names->value != value) {
        names++;
    }
    return names->name;
}

char *ipath_bit_names(const IbName *names, uint64_t bits)
{
    GString *text = g_string_new(bits ? "" : "none");

    for (; bits; bits &= bits - 1) {
        const char *name = ipath_name(names, ctz64(bits));

        g_string_append(text, text->len ? "," : "");
        if (name) {
            g_string_append(text, name);
        } else {
            g_string_append_printf(text, "%d", ctz64(bits));
        }
    }
    return g_string_free(text, false);
}
