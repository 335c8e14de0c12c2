/*
 * plain_writer raw|hdf FILE: the logger's baselines. Writes records from memory to a new file, and
 * prints how many, the nanoseconds that they took, and the nanoseconds of CPU.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "common/trace/hdf.h"
#include "common/trace/record.h"
#include "tests/tools/numbered_record.h"

#define ROWS (UINT64_C(1) << 24)
#define RING_ROWS (1U << 21) /* as the logger's ring */
#define RING_BYTES (RING_ROWS * sizeof(struct record))
#define WRITE_ROWS (1U << 20)
#define WRITE_BYTES (WRITE_ROWS * sizeof(struct record))
#define APPEND_ROWS (1U << 17) /* as the logger's writes */

/* Each write is as much as the logger can have in flight. Buffered where O_DIRECT is refused. */
static bool write_raw(const char *path, const struct record *ring)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL, 0600);
    bool good = fd >= 0;

    if (!good)
        return false;
    fcntl(fd, F_SETFL, O_DIRECT);
    for (uint64_t row = 0; good && row < ROWS; row += WRITE_ROWS)
        good = write(fd, &ring[row % RING_ROWS], WRITE_BYTES) == WRITE_BYTES;
    return close(fd) == 0 && good;
}

static bool append(hid_t dataset, hid_t type, hsize_t first, const struct record *records)
{
    hsize_t count = APPEND_ROWS, total = first + count;

    if (H5Dset_extent(dataset, &total) < 0)
        return false;
    HDF_SCOPED stored = H5Dget_space(dataset);
    HDF_SCOPED given = H5Screate_simple(1, &count, NULL);

    return H5Sselect_hyperslab(stored, H5S_SELECT_SET, &first, NULL, &count, NULL) >= 0 &&
           H5Dwrite(dataset, type, given, stored, H5P_DEFAULT, records) >= 0 &&
           H5Dflush(dataset) >= 0;
}

/* The usual way: a chunked dataset that grows, flushed so that readers see each batch. */
static bool write_hdf(const char *path, const struct record *ring)
{
    hsize_t none = 0, unlimited = H5S_UNLIMITED, chunk = APPEND_ROWS;
    HDF_SCOPED file = H5Fcreate(path, H5F_ACC_EXCL, H5P_DEFAULT, H5P_DEFAULT);
    HDF_SCOPED type = hdf_record_type();
    HDF_SCOPED space = H5Screate_simple(1, &none, &unlimited);
    HDF_SCOPED layout = H5Pcreate(H5P_DATASET_CREATE);
    HDF_SCOPED access = H5Pcreate(H5P_DATASET_ACCESS);
    /* With no cache and no fill, a chunk is written without a copy. */
    bool good = H5Pset_chunk(layout, 1, &chunk) >= 0 &&
                H5Pset_fill_time(layout, H5D_FILL_TIME_NEVER) >= 0 &&
                H5Pset_chunk_cache(access, 0, 0, 1) >= 0;
    HDF_SCOPED dataset = H5Dcreate2(file, "records", type, space, H5P_DEFAULT, layout, access);

    for (uint64_t row = 0; good && row < ROWS; row += APPEND_ROWS)
        good = append(dataset, type, row, &ring[row % RING_ROWS]);
    return good;
}

int main(int argc, char **argv)
{
    struct record *ring = argc == 3 ? aligned_alloc(RING_BYTES, RING_BYTES) : NULL;

    if (!ring) {
        fprintf(stderr, "usage: plain_writer raw|hdf FILE\n");
        return EXIT_USAGE;
    }
    madvise(ring, RING_BYTES, MADV_HUGEPAGE);
    for (uint32_t i = 0; i < RING_ROWS; i++)
        ring[i] = numbered_record(i);
    uint64_t start_ns = monotonic_ns(), start_cpu_ns = system_time_ns(CLOCK_PROCESS_CPUTIME_ID);
    bool good = strcmp(argv[1], "raw") == 0 ? write_raw(argv[2], ring) : write_hdf(argv[2], ring);

    if (good)
        printf("%" PRIu64 " %" PRIu64 " %" PRIu64 "\n", ROWS, monotonic_ns() - start_ns,
               system_time_ns(CLOCK_PROCESS_CPUTIME_ID) - start_cpu_ns);
    else
        fprintf(stderr, "plain_writer: cannot write %s\n", argv[2]);
    free(ring);
    return good ? EXIT_CLEAN : EXIT_NO_VERDICT;
}
