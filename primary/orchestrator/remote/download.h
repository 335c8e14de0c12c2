/*
 * The orchestrator's end of host/depot.h: stores the files that a host ships. Until they are all
 * here, a note in the run's folder says where they lie on the host.
 */
#pragma once

#include <jansson.h>
#include <limits.h>

#include "common/config/types.h"
#include "common/util/error.h"

#define DOWNLOAD_NOTES "uncollected" /* each note has the name of the folder on its host */

struct intake {
    char folder[PATH_MAX]; /* the run's */
    char host[CONFIG_NAME_MAX];
    char depot[PATH_MAX]; /* on the host; "" until it has said */
    int note_fd;          /* locked, so that `anytest collect` leaves a live run alone */
    bool whole;           /* all has come */
    struct error flaw;    /* why something could not be stored, or "" */
};

void intake_open(struct intake *intake, const char *folder, const char *host);

/* Takes a message that has an `aside`. */
int intake_take(struct intake *intake, const json_t *aside, struct error *err);

/* Begins those of the streams that have not come, so that the trace's links never dangle. */
int intake_expect(const struct intake *intake, const json_t *streams, struct error *err);

/* Tells the user if records stay on the host. One that never `started` has none. */
void intake_close(struct intake *intake, bool started);
