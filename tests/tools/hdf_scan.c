/* hdf_scan STREAM...: reads every record with H5Dread and does nothing else. A baseline. */
#include <hdf5.h>
#include <stdio.h>

#include "common/trace/record.h"
#include "common/trace/stream_file.h"
#include "common/util/base.h"

/* The fastest size: a smaller one pays for more calls, and a larger one leaves the cache. */
#define SCAN_ROWS 16384U

static int scan(const char *path)
{
    static struct record rows[SCAN_ROWS];
    hid_t file = H5Fopen(path, H5F_ACC_RDONLY, H5P_DEFAULT);
    hid_t dataset = H5Dopen2(file, STREAM_DATASET, H5P_DEFAULT);
    hid_t type = H5Dget_type(dataset), stored = H5Dget_space(dataset);
    hssize_t total = H5Sget_simple_extent_npoints(stored);

    if (total < 0 || H5Tget_size(type) != sizeof(*rows))
        return -1;
    for (hsize_t first = 0; first < (hsize_t)total; first += SCAN_ROWS) {
        hsize_t count = min_u64((hsize_t)total - first, SCAN_ROWS);
        hid_t wanted = H5Screate_simple(1, &count, NULL);

        if (H5Sselect_hyperslab(stored, H5S_SELECT_SET, &first, NULL, &count, NULL) < 0 ||
            H5Dread(dataset, type, wanted, stored, H5P_DEFAULT, rows) < 0)
            return -1;
        H5Sclose(wanted);
    }
    return 0;
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        if (scan(argv[i])) {
            fprintf(stderr, "hdf_scan: cannot read %s\n", argv[i]);
            return 1;
        }
    }
    return 0;
}
