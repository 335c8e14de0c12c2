#include "common/util/hugepages.h"

#include <errno.h>
#include <glib.h>
#include <mntent.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "common/util/own_folder.h"
#include "common/util/paths.h"

static GStrv list_mounts(void)
{
    g_autoptr(GStrvBuilder) found = g_strv_builder_new();
    FILE *mounts = setmntent("/proc/mounts", "r");

    for (struct mntent *entry; mounts && (entry = getmntent(mounts));)
        if (!strcmp(entry->mnt_type, "hugetlbfs"))
            g_strv_builder_add(found, entry->mnt_dir);
    g_clear_pointer(&mounts, endmntent);
    return g_strv_builder_end(found);
}

static uint64_t read_pages(uint64_t page_bytes, const char *what)
{
    g_autofree char *text = NULL;
    g_autofree char *path = g_strdup_printf("/sys/kernel/mm/hugepages/hugepages-%ukB/%s_hugepages",
                                            (unsigned)(page_bytes / 1024), what);

    return g_file_get_contents(path, &text, NULL, NULL) ? strtoull(text, NULL, 10) : 0;
}

static uint64_t free_bytes(const char *mount)
{
    struct statfs status;

    if (statfs(mount, &status))
        return 0;

    uint64_t page_bytes = (uint64_t)status.f_bsize;
    uint64_t pages = read_pages(page_bytes, "free");

    pages -= min_u64(pages, read_pages(page_bytes, "resv"));
    if (status.f_blocks) /* mounted with a size */
        pages = min_u64(pages, status.f_bavail);
    return pages * page_bytes;
}

int hugepages_find(uint64_t bytes, char folder[PATH_MAX], struct error *err)
{
    g_auto(GStrv) mounts = list_mounts();
    uint64_t most_bytes = 0;
    bool writable = false;
    char setup[PATH_MAX];

    for (char **mount = mounts; most_bytes < bytes && *mount; mount++) {
        if (own_folder_make(*mount, folder))
            continue;
        writable = true;
        most_bytes = max_u64(most_bytes, free_bytes(*mount));
    }
    if (!writable)
        return error_set(err, -ENOENT, "no hugetlbfs mount is writable; `%s hugepages` makes one",
                         paths_setup(setup));
    if (most_bytes < bytes)
        return error_set(
            err, -ENOMEM,
            "%u MiB of hugepages are needed and %u MiB are free; raise vm.nr_hugepages",
            (unsigned)(bytes / MIB), (unsigned)(most_bytes / MIB));
    return 0;
}

uint64_t hugepages_page_bytes(const char *folder)
{
    struct statfs status;

    return statfs(folder, &status) ? 0 : (uint64_t)status.f_bsize;
}

/* DPDK names them PREFIXmap_N. */
void hugepages_remove(const char *prefix)
{
    g_auto(GStrv) mounts = list_mounts();
    g_autofree char *stem = g_strconcat(prefix, "map_", NULL);
    char folder[PATH_MAX];

    for (char **mount = mounts; *mount; mount++) {
        g_autoptr(GDir) dir = own_folder_find(*mount, folder) ? g_dir_open(folder, 0, NULL) : NULL;

        for (const char *name; dir && (name = g_dir_read_name(dir));) {
            g_autofree char *path = g_build_filename(folder, name, NULL);

            if (g_str_has_prefix(name, stem) &&
                g_ascii_string_to_unsigned(name + strlen(stem), 10, 0, UINT64_MAX, NULL, NULL))
                unlink(path);
        }
    }
}
