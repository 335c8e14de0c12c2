#include "common/util/hugepages.h"

#include <dirent.h>
#include <errno.h>
#include <mntent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "common/util/own_folder.h"
#include "common/util/paths.h"

#define MIB (UINT64_C(1) << 20)

static const char *next_hugetlbfs(FILE *mounts)
{
    for (struct mntent *entry; mounts && (entry = getmntent(mounts));)
        if (!strcmp(entry->mnt_type, "hugetlbfs"))
            return entry->mnt_dir;
    return NULL;
}

static uint64_t read_pages(uint64_t page_bytes, const char *what)
{
    char path[128], text[32] = "";

    snprintf(path, sizeof(path), "/sys/kernel/mm/hugepages/hugepages-%ukB/%s_hugepages",
             (unsigned)(page_bytes / 1024), what);
    FILE *file = fopen(path, "re");

    if (!file)
        return 0;
    bool got = fgets(text, sizeof(text), file);

    fclose(file);
    return got ? strtoull(text, NULL, 10) : 0;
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
    FILE *mounts = setmntent("/proc/mounts", "r");
    uint64_t most_bytes = 0;
    bool writable = false;
    char setup[PATH_MAX];

    for (const char *dir; most_bytes < bytes && (dir = next_hugetlbfs(mounts));) {
        if (own_folder_make(dir, folder))
            continue;
        writable = true;
        most_bytes = max_u64(most_bytes, free_bytes(dir));
    }
    if (mounts)
        endmntent(mounts);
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
static void remove_in(const char *folder, const char *prefix)
{
    DIR *dir = opendir(folder);
    size_t length = strlen(prefix);

    for (struct dirent *entry; dir && (entry = readdir(dir));) {
        const char *rest = entry->d_name + length;

        if (!strncmp(entry->d_name, prefix, length) && !strncmp(rest, "map_", 4) &&
            strspn(rest + 4, "0123456789") == strlen(rest + 4))
            unlinkat(dirfd(dir), entry->d_name, 0);
    }
    if (dir)
        closedir(dir);
}

void hugepages_remove(const char *prefix)
{
    FILE *mounts = setmntent("/proc/mounts", "r");
    char folder[PATH_MAX];

    for (const char *mount; (mount = next_hugetlbfs(mounts));)
        if (own_folder_find(mount, folder))
            remove_in(folder, prefix);
    if (mounts)
        endmntent(mounts);
}
