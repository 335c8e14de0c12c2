#include "common/trace/live_ring.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* The runtime folder may lie on a disk, which would make the logger wait; so it holds a link. */
int live_ring_create(const struct runtime *runtime, uint32_t stream_count, struct error *err)
{
    const uint32_t head[] = { LIVE_VERSION, stream_count };
    int fd = memfd_create("anytest-live", MFD_CLOEXEC);
    g_autofree char *path = g_build_filename(runtime->dir, "live", NULL);
    g_autofree char *target = g_strdup_printf("/proc/%d/fd/%d", (int)getpid(), fd);

    if (fd >= 0 && !ftruncate(fd, sizeof(struct live_ring)) &&
        write(fd, head, sizeof(head)) == sizeof(head) && !symlink(target, path))
        return fd;
    error_format(err, "cannot make the live ring: %s", strerror(errno));
    if (fd >= 0)
        close(fd);
    return -EIO;
}

int live_ring_attach(const struct runtime *runtime, struct live_ring **ring, struct error *err)
{
    g_autofree char *path = g_build_filename(runtime->dir, "live", NULL);
    int fd = open(path, O_RDWR | O_CLOEXEC);
    struct live_ring *mapped = MAP_FAILED;
    struct stat status;

    if (fd < 0)
        return error_set(err, -EIO, "cannot open the live ring %s: %s", path, strerror(errno));
    if (!fstat(fd, &status) && status.st_size == sizeof(*mapped))
        mapped = mmap(NULL, sizeof(*mapped), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    if (mapped != MAP_FAILED && mapped->version == LIVE_VERSION) {
        *ring = mapped;
        return 0;
    }
    if (mapped != MAP_FAILED)
        live_ring_detach(mapped);
    return error_set(err, -EPROTO, "cannot map the live ring of %s; use programs of one build",
                     runtime->name);
}

void live_ring_detach(struct live_ring *ring)
{
    if (ring)
        munmap(ring, sizeof(*ring));
}

void live_stream_feed(struct live_stream *stream, const struct record *places, uint32_t place_count,
                      uint64_t first_row, uint64_t end_row)
{
    uint64_t row = max_u64(first_row, excess_u64(end_row, LIVE_ROWS));

    if (end_row <= stream->end_row)
        return;
    if (row > stream->end_row)
        stream->first_row = row;
    row = max_u64(row, stream->end_row);
    stream->claimed_row = end_row;
    atomic_thread_fence(memory_order_release); /* the claim comes before the overwriting */
    while (row < end_row) {
        uint64_t from = row % place_count, to = row % LIVE_ROWS;
        uint64_t count = min_u64(end_row - row, min_u64(place_count - from, LIVE_ROWS - to));

        memcpy(&stream->rows[to], &places[from], count * sizeof(*places));
        row += count;
    }
    stream->end_row = end_row;
}
