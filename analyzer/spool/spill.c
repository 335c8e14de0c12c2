#include "analyzer/spool/spill.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "common/util/write_at.h"

#define CHECK_EVERY_BYTES (4U << 20)

const char *spill_folder(void)
{
    const char *folder = getenv("TMPDIR");

    return folder && *folder ? folder : "/var/tmp";
}

static uint64_t free_disk_bytes(int fd)
{
    struct statfs disk;

    if (fstatfs(fd, &disk) || disk.f_type == TMPFS_MAGIC)
        return 0;
    return (uint64_t)disk.f_bavail * (uint64_t)disk.f_bsize;
}

/* A file in memory stands in for a missing disk, so a diskless host can analyze a short run. */
static int open_file(struct spill *spill)
{
    g_autofree char *path = g_build_filename(spill_folder(), "anytest-spill-XXXXXX", NULL);

    /* NFS has no O_TMPFILE. */
    if ((spill->fd = mkostemp(path, O_CLOEXEC)) >= 0)
        unlink(path);
    spill->reserve_bytes = free_disk_bytes(spill->fd) / 2;
    if ((spill->in_memory = spill->reserve_bytes < SPILL_MEMORY_BYTES)) {
        if (spill->fd >= 0)
            close(spill->fd);
        spill->fd = memfd_create("anytest-spill", MFD_CLOEXEC);
    }
    spill->open = spill->fd >= 0;
    return spill->open ? 0 : -errno;
}

/* The disk is asked each time, because other spills and a running logger fill it too. */
static bool has_room(const struct spill *spill)
{
    struct stat file;

    if (!spill->in_memory)
        return free_disk_bytes(spill->fd) > spill->reserve_bytes;
    return !fstat(spill->fd, &file) && (uint64_t)file.st_blocks * S_BLKSIZE < SPILL_MEMORY_BYTES;
}

int spill_write(struct spill *spill, const void *data, size_t bytes, uint64_t offset)
{
    int rc = spill->open ? 0 : open_file(spill);

    if (rc)
        return rc;
    if (!write_at(spill->fd, data, bytes, offset))
        return -errno;
    if ((spill->unchecked_bytes += bytes) >= CHECK_EVERY_BYTES) {
        spill->unchecked_bytes = 0;
        spill->full |= !has_room(spill);
    }
    return 0;
}

int spill_read(const struct spill *spill, void *data, size_t bytes, uint64_t offset)
{
    size_t done = 0;

    while (spill->open && done < bytes) {
        ssize_t got = pread(spill->fd, (char *)data + done, bytes - done, (off_t)(offset + done));

        if (got < 0)
            return -errno;
        if (!got)
            break;
        done += (size_t)got;
    }
    memset((char *)data + done, 0, bytes - done);
    return 0;
}

void spill_close(struct spill *spill)
{
    if (spill->open)
        close(spill->fd);
    *spill = (struct spill){ 0 };
}
