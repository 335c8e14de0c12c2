/* Gives a file its name only once it is whole. */
#pragma once

#include <sys/uio.h>

#include "common/util/error.h"

/* Writes the parts end to end, in place of any file at `path`. */
int publish_file(const char *path, const struct iovec *parts, size_t count, struct error *err);
int publish_text(const char *path, const char *text, struct error *err);

/* Renames a file or folder, unless something is at `path`: -EEXIST. */
int publish_new_name(const char *partial, const char *path);
