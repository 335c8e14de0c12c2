/* Paths and logs. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

#include "common/util/error.h"

/* Fails, and does not truncate, if the path is too long. */
int path_format(char path[PATH_MAX], struct error *err, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Copies the path, with the user's home in place of a leading "~". */
int path_from_home(const char *given, char path[PATH_MAX], struct error *err);

/* Letters, digits, '.', '_' and '-', and no dot first: it leads out of no folder. */
bool file_name_is_plain(const char *name);
bool file_name_ends(const char *name, const char *ending);

/* Whether a folder of PATH has that program. */
bool path_search(const char *program, char path[PATH_MAX]);

/* Opens FOLDER/logs/HOST-STAGE.log for appending; returns the descriptor. */
int log_open(const char *folder, const char *host, const char *stage, struct error *err);

/* The last `lines` lines of an open log, without control characters; "" if it is empty. */
const char *log_tail(int fd, unsigned lines, char *text, size_t size);
