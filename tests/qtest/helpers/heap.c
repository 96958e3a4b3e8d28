/*
 * eHCA qtests: how much host memory the emulator holds
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include <sys/prctl.h>
#include "heap.h"

/* Only tests of the heap use this: without huge pages, migration is slow. */
void steady_heap(Fixture *f, Stage stage)
{
    g_setenv("MALLOC_MMAP_THRESHOLD_", "131072", true);
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    machine_replace(f, "");
    prctl(PR_SET_THP_DISABLE, 0, 0, 0, 0);
    g_unsetenv("MALLOC_MMAP_THRESHOLD_");
    attach_adapter(f, f->hca, 0, stage);
}

int64_t heap_size(Fixture *f)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/smaps",
                                            qtest_pid(f->qts));
    g_autofree char *text = NULL;
    g_auto(GStrv) lines = NULL;
    int64_t size = 0, total = 0, value;

    g_assert_true(g_file_get_contents(path, &text, NULL, NULL));
    lines = g_strsplit(text, "\n", 0);
    for (char **line = lines; *line; line++) {
        if (sscanf(*line, "Size: %" SCNd64, &value) == 1) {
            size = value * KiB;
        } else if (sscanf(*line, "Anonymous: %" SCNd64, &value) == 1 &&
                   size != RAM_SIZE) {
            total += value * KiB;
        }
        /* Only ASan's shadow memory is this large. */
        if (size > 1 * TiB) {
            return -1;
        }
    }
    return total;
}

static int64_t peak_rss(Fixture *f)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/status",
                                            qtest_pid(f->qts));
    g_autofree char *text = NULL;
    int64_t value;

    g_assert_true(g_file_get_contents(path, &text, NULL, NULL));
    g_assert_cmpint(sscanf(strstr(text, "VmHWM:"), "VmHWM: %" SCNd64, &value),
                    ==, 1);
    return value * KiB;
}

int64_t peak_growth(Fixture *f, void (*action)(Fixture *f, const char *path),
                    const char *path)
{
    g_autofree char *refs = g_strdup_printf("/proc/%d/clear_refs",
                                            qtest_pid(f->qts));
    int fd = open(refs, O_WRONLY);
    int64_t before;

    /* This sets the peak to the present size. */
    g_assert_cmpint(write(fd, "5", 1), ==, 1);
    close(fd);
    before = peak_rss(f);
    action(f, path);
    return peak_rss(f) - before;
}

void add_large_region(Fixture *f, uint64_t pages)
{
    uint64_t list = new_page(f), handle;

    for (int i = 0; i < HCA_PAGE_LIST_MAX; i++) {
        qtest_writeq(f->qts, list + 8 * i, list);
    }
    assert_ok(hca_call(f->fw, H_ALLOC_RESOURCE, HCA_RES_MR, 0,
                       pages * HCA_PAGE_SIZE));
    handle = HCA_OUT(f->fw, 4);
    for (; pages; pages -= HCA_PAGE_LIST_MAX) {
        assert_status(hca_call(f->fw, H_REGISTER_RPAGES, 0, handle, list,
                               HCA_PAGE_LIST_MAX),
                      pages > HCA_PAGE_LIST_MAX ? H_PAGE_REGISTERED :
                                                  H_SUCCESS);
    }
}

static void remove_suppressions(void *path)
{
    g_unsetenv("LSAN_OPTIONS");
    unlink(path);
    g_free(path);
}

void excuse_qemu_leaks(void)
{
    static const char leaks[] = "leak:qio_channel_block_new\n"
                                "leak:migrate_init\n"
                                "leak:qemu_irq_intercept_in\n";
    char *path = temp_file();
    /* The fast unwinder stops in GLib, before it reaches these functions. */
    g_autofree char *options = g_strdup_printf("fast_unwind_on_malloc=0:"
        "malloc_context_size=12:print_suppressions=0:suppressions='%s'", path);

    g_assert_true(g_file_set_contents(path, leaks, -1, NULL));
    g_setenv("LSAN_OPTIONS", options, true);
    g_test_queue_destroy(remove_suppressions, path);
}
