/*
 * The orchestrator's end of agent/upload.h: stores the files that a host sends. Until they are all
 * here, a note in the run's folder says where they lie on the host.
 */
#pragma once

#include "common/protocol/message.h"

#define DOWNLOAD_NOTES "uncollected" /* each note has the name of the folder on its host */

struct download {
    const char *folder, *host; /* the run's folder and the host's name; borrowed */
    char *source;              /* the folder on the host; NULL until it has said */
    char *note;                /* the note's path */
    int note_fd;               /* locked, so that `anytest collect` leaves a live run alone */
    bool complete;
    struct error failure; /* why something could not be stored, or "" */
};

/* Takes a message that the host sent unasked. */
int download_take(struct download *download, const struct answer *message, struct error *err);

/* Creates the streams that the answer to `start` names, so that the trace's links never dangle. */
int download_expect(const struct download *download, const struct answer *start, struct error *err);

/* Tells the user if records stay on the host. One that never `started` has none. */
void download_close(struct download *download, bool started);
