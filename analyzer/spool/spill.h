/* A temporary file with no name, for what does not fit in a pager's cache. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Where no disk has twice this free, the file lies in memory and is full at this size. */
#define SPILL_MEMORY_BYTES (UINT64_C(256) << 20)

#define SPILL_REMEDY "to read all of it, set TMPDIR to a folder on a disk with more room"

/* All zero is empty. The first write makes the file. */
struct spill {
    bool open, in_memory;
    bool full; /* writes still work, but nothing should be added */
    int fd;
    uint64_t reserve_bytes; /* of the disk, left to others: half of what was free at first */
    uint64_t unchecked_bytes;
};

/* TMPDIR, or else /var/tmp, since /tmp is often memory. */
const char *spill_folder(void);

/* Both return 0 or a negative errno. What was never written reads as zeros. */
int spill_write(struct spill *spill, const void *data, size_t bytes, uint64_t offset);
int spill_read(const struct spill *spill, void *data, size_t bytes, uint64_t offset);

void spill_close(struct spill *spill);
