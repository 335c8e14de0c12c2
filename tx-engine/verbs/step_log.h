/*
 * Puts the records of posts and completions in order of time. In virtual time a window's posts
 * are known one grant before the completions that fall among them, so posts are held back.
 */
#pragma once

#include "common/shm/recorder.h"

#define STEP_LOG_HELD 65536U

struct step_log {
    struct recorder *recorder;
    struct worker_pool *pool; /* if set, it takes the records */
    uint64_t last_ns;
    uint32_t first, count;
    struct record held[STEP_LOG_HELD];
};

/* Posts must come in order of time, and so must completions. */
void step_log_post(struct step_log *log, const struct record *record);
void step_log_completion(struct step_log *log, const struct record *record);

/* No completion before `time_ns` is still to come. */
void step_log_release(struct step_log *log, uint64_t time_ns);
