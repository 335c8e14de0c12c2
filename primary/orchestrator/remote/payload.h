/* The programs that are copied to a host which lacks this build. */
#pragma once

#include <limits.h>

#include "common/config/launch.h"
#include "common/util/error.h"

struct payload {
    char root[PATH_MAX]; /* "" until it is known */
    bool bundle;         /* the root has bin/ and lib/; else it is the programs' own folder */
    char name[32];       /* of the copy on a host: a digest of the files */
    unsigned files;      /* by which a host sees that its copy is whole */
};

/* launch.bundle, or the bundle that we run from, or the programs beside this one. */
int payload_find(const struct launch_conf *conf, struct payload *payload, struct error *err);
