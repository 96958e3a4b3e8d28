/*
 * The functions of a guest's kernel and modules, from the file of linux-symbols
 *
 * A line is "ADDRESS NAME", with the address in hex, or "ADDRESS" alone where a
 * function ends before the next begins.  The kernel's lines come first.  Those
 * of a module follow "[NAME]" or "[NAME] driver", and have offsets.
 * python/ehca/linux/symbols.py writes the file.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/debug/site.h"
#include "qapi/error.h"
#include "qemu/cutils.h"

static char *symbols_path;
/* Of IbImage, the kernel first.  The names point into the file's text. */
static GPtrArray *images;
static char *symbols_text;
static GHashTable *function_names;

void ib_symbols_set_file(const char *path)
{
    if (!symbols_path) {
        symbols_path = g_strdup(path);
    }
}

static void ib_image_free(void *image)
{
    g_array_unref(((IbImage *)image)->symbols);
    g_free(image);
}

static IbImage *ib_image_add(GPtrArray *list, const char *module, bool driver)
{
    IbImage *image = g_new(IbImage, 1);

    *image = (IbImage) { module, driver,
                         g_array_new(false, false, sizeof(IbSymbol)) };
    g_ptr_array_add(list, image);
    return image;
}

static bool ib_symbols_parse_line(GPtrArray *list, char *line)
{
    GArray *symbols = ((IbImage *)list->pdata[list->len - 1])->symbols;
    IbSymbol symbol = { };
    const char *rest;
    char *bracket = line[0] == '[' ? strchr(line, ']') : NULL;

    if (bracket) {
        *bracket = 0;
        ib_image_add(list, line + 1, !strcmp(bracket + 1, " driver"));
        return true;
    }
    if (qemu_strtou64(line, &rest, 16, &symbol.address) ||
        (*rest && *rest != ' ') ||
        (symbols->len && symbol.address <
         g_array_index(symbols, IbSymbol, symbols->len - 1).address)) {
        return false;
    }
    symbol.name = *rest ? rest + 1 : NULL;
    g_array_append_val(symbols, symbol);
    return true;
}

bool ib_symbols_require(Error **errp)
{
    g_autoptr(GPtrArray) list = g_ptr_array_new_with_free_func(ib_image_free);
    g_autoptr(GError) error = NULL;
    g_autofree char *text = NULL;
    char *rest, *line;

    if (images) {
        return true;
    }
    if (!symbols_path) {
        error_setg(errp, "QEMU needs the symbols of a Linux guest, which "
                   "ehca-run gives to the adapter as linux-symbols");
        return false;
    }
    if (!g_file_get_contents(symbols_path, &text, NULL, &error)) {
        error_setg(errp, "linux-symbols: %s", error->message);
        return false;
    }
    ib_image_add(list, NULL, false);
    rest = text;
    for (unsigned number = 1; (line = qemu_strsep(&rest, "\n")); number++) {
        if (*g_strchomp(line) && !ib_symbols_parse_line(list, line)) {
            error_setg(errp, "linux-symbols: line %u of %s is neither [MODULE] "
                       "nor a rising ADDRESS in hex with its NAME", number,
                       symbols_path);
            return false;
        }
    }
    images = g_steal_pointer(&list);
    symbols_text = g_steal_pointer(&text);
    /* A forked machine then need not build the set again. */
    ib_symbols_have("");
    return true;
}

const IbImage *ib_symbols_image(const char *module)
{
    for (unsigned i = 0; images && i < images->len; i++) {
        const IbImage *image = images->pdata[i];

        if (!g_strcmp0(image->module, module)) {
            return image;
        }
    }
    return NULL;
}

static void ib_image_add_names(void *opaque, void *set)
{
    const IbImage *image = opaque;

    for (unsigned i = 0; i < image->symbols->len; i++) {
        const char *name = g_array_index(image->symbols, IbSymbol, i).name;

        if (name) {
            g_hash_table_add(set, (void *)name);
        }
    }
}

bool ib_symbols_have(const char *function)
{
    if (!function_names) {
        function_names = g_hash_table_new(g_str_hash, g_str_equal);
        g_ptr_array_foreach(images, ib_image_add_names, function_names);
    }
    return g_hash_table_contains(function_names, function);
}

bool ib_image_find(const IbImage *image, uint64_t address, IbFrame *frame)
{
    const IbSymbol *symbols = (const void *)image->symbols->data;
    unsigned low = 0, high = image->symbols->len;

    while (low < high) {
        unsigned middle = low + (high - low) / 2;

        if (symbols[middle].address <= address) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    if (!low || !symbols[low - 1].name) {
        return false;
    }
    *frame = (IbFrame) { image, symbols[low - 1].name,
                         address - symbols[low - 1].address };
    return true;
}
