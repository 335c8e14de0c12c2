/* A capture file from its first byte to its records: every reader, and the joining of two taps. */
#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "analyzer/source/source.h"
#include "common/util/arena.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static ssize_t read_all(struct source *source, struct error *err)
{
    const struct source_trial *trial;
    const struct record *record;
    uint64_t latest_ns = 0;
    ssize_t count;

    source->ops->next_trial(source, &trial, err);
    while ((count = source->ops->read(source, &record, err)) > 0)
        for (; count--; record++) {
            assert(record->time_ns >= latest_ns);
            assert(record->flow == FLOW_NONE || record->flow < trial->flow_count);
            latest_ns = record->time_ns;
        }
    return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int fd = memfd_create("capture", MFD_CLOEXEC);
    const char *path = textf("/proc/self/fd/%d", fd);
    struct source *source;
    struct error err;

    if (write(fd, data, size) == (ssize_t)size &&
        !capture_source_open(&path, 1, 0, &source, &err)) {
        if (read_all(source, &err) == -EAGAIN && !capture_source_again(&source, &err))
            read_all(source, &err);
        source->ops->close(source);
    }
    close(fd);
    arena_release();
    return 0;
}
