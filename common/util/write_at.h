/* Writes all of a buffer at an offset, however little the kernel takes at a time. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <unistd.h>

/* Fails with errno set. */
static inline bool write_at(int fd, const void *bytes, size_t count, uint64_t at)
{
    for (size_t done = 0; done < count;) {
        ssize_t written = pwrite(fd, (const char *)bytes + done, count - done, (off_t)(at + done));

        if (!written)
            errno = EIO;
        if (written <= 0)
            return false;
        done += (size_t)written;
    }
    return true;
}
