/* Logs, and the files of a run's folder. */
#pragma once

#include <errno.h>
#include <glib.h>
#include <limits.h>
#include <string.h>

#include "common/util/base.h"
#include "common/util/error.h"

/* For a call that has just failed, and set errno. */
static inline int cannot_write(const char *path, struct error *err)
{
    return error_set(err, -EIO, "cannot write %s: %s", path, strerror(errno));
}

/* The path, with the user's home in place of a leading "~". Free it. */
char *path_from_home(const char *given);

/* Letters, digits, '.', '_' and '-', and no dot first: it leads out of no folder. */
bool file_name_is_plain(const char *name);

/* Opens FOLDER/logs/HOST-STAGE.log for appending; returns the descriptor. */
int log_open(const char *folder, const char *host, const char *stage, struct error *err);

/* The last `lines` lines of an open log, without control characters; "" if it is empty. */
struct error log_tail(int fd, unsigned lines);

/* Has the header of an open stream file count all the rows that the file now holds. */
bool stream_count_rows(int fd);
