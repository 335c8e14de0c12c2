/*
 * A folder of the user's own, inside one that may be shared, such as /tmp or a hugetlbfs mount.
 * Every process of a user finds the same one, whatever other users have put there.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* Whether that folder is the user's, and others cannot write to it. */
bool own_folder_is(const char *path);

/* `parent` itself if it is the user's own, or else the folder that was made in it earlier. */
bool own_folder_find(const char *parent, char path[PATH_MAX]);

/* Makes anytest-UID if it is missing. If another user holds that name: anytest-UID_1, and so on. */
int own_folder_make(const char *parent, char path[PATH_MAX]);
