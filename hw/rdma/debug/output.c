/*
 * A file that a tool appends records to, on a disk that may fill up
 *
 * Each record is one write, and nothing is buffered.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/debug/output.h"
#include "qapi/error.h"
#include "qemu/error-report.h"

/* Every IbOutput that is open */
static GSList *outputs;

/* The other kind of output that has the same file or pipe, or NULL */
static const char *ib_output_conflict(const IbOutput *output)
{
    for (const GSList *at = outputs; at; at = at->next) {
        const IbOutput *other = at->data;

        if (other->stat.st_dev == output->stat.st_dev &&
            other->stat.st_ino == output->stat.st_ino &&
            !S_ISCHR(other->stat.st_mode) &&
            strcmp(other->kind, output->kind)) {
            return other->kind;
        }
    }
    return NULL;
}

/*
 * A regular file is locked, since two writers would ruin it, and only then
 * truncated.  A pipe is taken as it is.
 */
static bool ib_output_claim(IbOutput *output, Error **errp)
{
    bool regular = !fstat(output->fd, &output->stat) &&
                   S_ISREG(output->stat.st_mode);
    const char *other_kind = ib_output_conflict(output);

    if (other_kind) {
        error_setg(errp, "%s file '%s' is also the %s file; give each a file "
                   "of its own", output->kind, output->path, other_kind);
    } else if (regular && qemu_lock_fd(output->fd, 0, 0, true) == -EAGAIN) {
        error_setg(errp, "%s file '%s' is in use by another capture or "
                   "recording", output->kind, output->path);
    } else if (regular && ftruncate(output->fd, 0)) {
        error_setg_errno(errp, errno, "cannot write %s file '%s'", output->kind,
                         output->path);
    } else {
        return true;
    }
    return false;
}

bool ib_output_open(IbOutput *output, const char *kind, const char *path,
                    const char *trailer, Error **errp)
{
    ERRP_GUARD();

    *output = (IbOutput) {
        .kind = kind,
        .trailer = trailer,
        .path = path,
        .fd = qemu_create(path, O_WRONLY, 0666, errp),
    };
    if (output->fd < 0) {
        error_prepend(errp, "%s file: ", kind);
        return false;
    }
    if (!ib_output_claim(output, errp)) {
        qemu_close(output->fd);
        return false;
    }
    /* A write past RLIMIT_FSIZE is to fail, and not to end QEMU. */
    signal(SIGXFSZ, SIG_IGN);
    output->is_open = true;
    outputs = g_slist_prepend(outputs, output);
    return true;
}

/* Close the file, and report @cause, an errno or 0, or else that of closing. */
static void ib_output_end(IbOutput *output, int cause)
{
    if (qemu_close(output->fd) && !cause) {
        cause = errno;
    }
    if (cause) {
        error_report("cannot write %s file '%s': %s; the %s ends here",
                     output->kind, output->path, strerror(cause), output->kind);
    }
    output->is_open = false;
    outputs = g_slist_remove(outputs, output);
}

/* Make the file its first @size bytes and, if there are any, the trailer. */
static bool ib_output_cut(const IbOutput *output, off_t size)
{
    size_t length = size && output->trailer ? strlen(output->trailer) : 0;

    return !ftruncate(output->fd, size) &&
           (!length ||
            pwrite(output->fd, output->trailer, length, size) == length);
}

bool ib_output_append(IbOutput *output, const void *bytes, size_t size)
{
    int cause;

    if (!output->is_open || !size) {
        return output->is_open;
    }
    if (qemu_write_full(output->fd, bytes, size) == size) {
        output->last_start = output->size;
        output->size += size;
        return true;
    }
    cause = errno;
    if (!ib_output_cut(output, output->size) && output->trailer) {
        /* The last record makes room for the trailer. */
        ib_output_cut(output, output->last_start);
    }
    ib_output_end(output, cause);
    return false;
}

void ib_output_close(IbOutput *output)
{
    if (output->is_open) {
        ib_output_end(output, 0);
    }
}
