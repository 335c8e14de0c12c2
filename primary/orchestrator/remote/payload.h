/* The programs that are copied to a host which lacks this build. */
#pragma once

#include <limits.h>

#include "common/config/testbed.h"
#include "common/util/error.h"

struct payload {
    char root[PATH_MAX];
    bool bundle;     /* the root has bin/ and lib/; else it is the programs' own folder */
    uint64_t digest; /* of the files; it names the copy on a host */
    unsigned files;  /* by which a host sees that its copy is whole */
};

/* launch.bundle, or else the bundle or folder that we run from; NULL on failure. */
const struct payload *payload_find(const struct launch_conf *conf, struct error *err);
