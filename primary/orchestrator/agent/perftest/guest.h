/* On the lab no operator is needed: scripts/lab-guest/perftest runs the commands in the guest. */
#pragma once

#include <limits.h>

#include "common/plan/plan.h"
#include "common/util/jsonl.h"

struct guest_job {
    char name[CONFIG_NAME_MAX]; /* its output is logs/HOST-NAME.log */
    bool running;
    int status;
};

struct guest {
    struct jsonl channel;
    char folder[PATH_MAX], host[CONFIG_NAME_MAX];
    struct guest_job jobs[PLAN_PERFTESTS_MAX];
};

void guest_open(struct guest *guest, const char *folder, const char *host);

int guest_run(struct guest *guest, uint32_t trial, uint32_t index, const char *command,
              struct error *err);

/* Notes which jobs have ended. */
int guest_listen(struct guest *guest, int timeout_ms, struct error *err);

/* Gives the job so long to end by itself, and then ends it. Its output is whole afterwards. */
int guest_finish(struct guest *guest, uint32_t index, uint64_t patience_ns, struct error *err);

/* Adds the end of the job's output to a message. */
void guest_quote(const struct guest *guest, uint32_t index, struct error *err);
