/*
 * A site: a guest's call stack with its functions' names
 *
 * Unlike addresses, the names do not depend on where Linux loads a module.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_DEBUG_SITE_H
#define HW_RDMA_DEBUG_SITE_H

#include "hw/rdma/debug/stack.h"

/* The symbols of the kernel or of a module */
typedef struct IbImage {
    const char *module;     /* NULL for the kernel */
    bool is_driver;
    GArray *symbols;        /* of IbSymbol, by address */
} IbImage;

/* A function ends where the next symbol starts. */
typedef struct IbSymbol {
    uint64_t address;       /* in a module, the offset */
    const char *name;       /* NULL where no function is */
} IbSymbol;

/* Without a function, @offset is the address. */
typedef struct IbFrame {
    const IbImage *image;
    const char *function;
    uint64_t offset;
} IbFrame;

/* The innermost frame comes first. */
typedef struct IbSite {
    unsigned depth;
    IbFrame frames[IB_STACK_DEPTH];
} IbSite;

/* symbols.c. The file is read by the first ib_symbols_require(). */
void ib_symbols_set_file(const char *path);
bool ib_symbols_require(Error **errp);
/* The kernel's for NULL.  Returns NULL if there are no such symbols. */
const IbImage *ib_symbols_image(const char *module);
bool ib_symbols_have(const char *function);
/* Returns false, and leaves @frame alone, if no function is at @address. */
bool ib_image_find(const IbImage *image, uint64_t address, IbFrame *frame);

/* site.c: as in "f+0x10 [module] < g+0x8"; the caller frees the text. */
char *ib_site_text(const IbSite *site);
/* The module of the innermost frame, or NULL */
const char *ib_site_module(const IbSite *site);

/* What a fault's "at" says: frames that a site must have, in that order */
typedef struct IbSitePattern IbSitePattern;

IbSitePattern *ib_site_pattern_new(const char *text, Error **errp);
void ib_site_pattern_free(IbSitePattern *pattern);
bool ib_site_matches(const IbSite *site, const IbSitePattern *pattern);

#endif
