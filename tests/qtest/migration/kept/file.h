/*
 * eHCA qtests: the files in tests/streams
 *
 * A file has only what is ours, and no firmware or other device's state.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef KEPT_FILE_H
#define KEPT_FILE_H

#include "qobject/qlist.h"

typedef struct Kept {
    int64_t clock;
    GBytes *heap;               /* the guest's memory from HEAP_BASE on */
    GBytes *sections;           /* as sections_extract() gives them */
    QList *transcript;          /* of the emulator that wrote them, or NULL */
} Kept;

/* The path of tests/streams; the caller frees it. */
char *kept_folder(void);

/* @name is that of a file in kept_folder(). */
Kept *kept_read(const char *name);
void kept_write(const Kept *kept, const char *path);
void kept_free(Kept *kept);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Kept, kept_free);

#endif
