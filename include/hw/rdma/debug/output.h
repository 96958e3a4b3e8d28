/*
 * A file that a tool appends records to, on a disk that may fill up
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_DEBUG_OUTPUT_H
#define HW_RDMA_DEBUG_OUTPUT_H

typedef struct IbOutput {
    const char *kind;       /* "capture" or "recording" */
    const char *trailer;    /* ends a file that is cut short; or NULL */
    const char *path;
    int fd;
    struct stat stat;
    bool is_open;
    off_t size;             /* up to the end of the last whole record */
    off_t last_start;       /* where that record starts */
} IbOutput;

/* Create or truncate the file.  The strings must last as long as @output. */
bool ib_output_open(IbOutput *output, const char *kind, const char *path,
                    const char *trailer, Error **errp);

/*
 * Write one record.  A failure is reported, cuts a regular file back to a whole
 * record, and closes the output.  Returns whether the output is still open.
 */
bool ib_output_append(IbOutput *output, const void *bytes, size_t size);

/* This does nothing to an output that is zeroed or closed. */
void ib_output_close(IbOutput *output);

#endif
