#include "common/util/own_folder.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PREFIX "anytest-"

bool own_folder_is(const char *path)
{
    struct stat status;

    return !stat(path, &status) && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
           !(status.st_mode & S_IWOTH) && !access(path, W_OK);
}

/* Not through a link: its owner could point it elsewhere at any time. */
static bool is_private(const char *path)
{
    struct stat status;

    return !lstat(path, &status) && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
           (status.st_mode & ACCESSPERMS) == S_IRWXU;
}

/* The owner counts and not the number, which is another inside a user namespace. */
static int has_our_name(const struct dirent *entry)
{
    if (strncmp(entry->d_name, PREFIX, strlen(PREFIX)) != 0)
        return 0;
    const char *number = entry->d_name + strlen(PREFIX);

    return *number && !number[strspn(number, "0123456789_")];
}

bool own_folder_find(const char *parent, char path[PATH_MAX])
{
    struct dirent **entries = NULL;
    bool found = own_folder_is(parent) && snprintf(path, PATH_MAX, "%s", parent) < PATH_MAX;
    int count = found ? 0 : scandir(parent, &entries, has_our_name, versionsort);

    for (int i = 0; i < count; i++) {
        found =
            found || (snprintf(path, PATH_MAX, "%s/%s", parent, entries[i]->d_name) < PATH_MAX &&
                      is_private(path));
        free(entries[i]);
    }
    free(entries);
    return found;
}

int own_folder_make(const char *parent, char path[PATH_MAX])
{
    if (own_folder_find(parent, path))
        return 0;
    for (unsigned taken = 0;; taken++) {
        if (snprintf(path, PATH_MAX, taken ? "%s/" PREFIX "%u_%u" : "%s/" PREFIX "%u", parent,
                     (unsigned)geteuid(), taken) >= PATH_MAX)
            return -ENAMETOOLONG;
        bool made = !mkdir(path, S_IRWXU);

        if (!made && errno != EEXIST)
            return -errno;
        if (is_private(path))
            return 0;
        if (made) { /* the file system keeps no owners or modes */
            rmdir(path);
            return -ENOTSUP;
        }
    }
}
