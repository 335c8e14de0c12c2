/* An argument vector as it is put together. All zero when empty. */
#pragma once

#include <limits.h>

#include "common/util/base.h"

#define LAUNCH_WORDS_MAX 128

struct launch {
    const char *argv[LAUNCH_WORDS_MAX];
    size_t count;
    char text[8 * PATH_MAX]; /* the words */
    size_t used;
    bool overflowed;
};

void launch_add(struct launch *launch, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Quotes the word so that a login shell, be it sh, csh or fish, passes it on unchanged. */
void launch_add_quoted(struct launch *launch, const char *word);

/* Adds the other's words as one, in the form that `rsync -e` splits again. */
void launch_add_for_rsync(struct launch *launch, const struct launch *other);
