/* A private temporary folder that goes away even if we are killed. */
#pragma once

#include <limits.h>

#include "primary/orchestrator/system/process.h"

struct scratch {
    char path[PATH_MAX];    /* "": none */
    struct process remover; /* removes it when told, or once we and all that we started have gone */
    int remover_fd;         /* its input */
};

int scratch_create(struct scratch *scratch, struct error *err);
void scratch_remove(struct scratch *scratch);
