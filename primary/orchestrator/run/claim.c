#include "primary/orchestrator/run/claim.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/util/random.h"
#include "primary/orchestrator/system/files.h"

int claim_name(const char *wanted, char name[RUNTIME_NAME_MAX], struct error *err)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };

    /* A process id alone repeats among containers that share their hugepages. */
    if (wanted)
        snprintf(name, RUNTIME_NAME_MAX, "%s", wanted);
    else
        snprintf(name, RUNTIME_NAME_MAX, "run-%d-%04x", getpid(),
                 (unsigned)(random_mix(monotonic_ns()) & 0xffff));
    /* An abstract address leaves no file behind. Nothing listens on it. */
    snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "anytest-%u-%s", getuid(), name);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd >= 0 && !bind(fd, (struct sockaddr *)&address, sizeof(address)))
        return fd;
    if (errno == EADDRINUSE)
        error_format(err, "a run named %s is already going; choose another --name", name);
    else
        error_format(err, "cannot reserve the name %s: %s", name, strerror(errno));
    if (fd >= 0)
        close(fd);
    return -EBUSY;
}

static int cannot_create(const char *path, struct error *err)
{
    return error_set(err, -EIO, "cannot create the folder %s: %s; choose another with -o", path,
                     strerror(errno));
}

static int already_used(const char *path, struct error *err)
{
    return error_set(err, -EEXIST,
                     "%s is not empty, and a run never overwrites anything; "
                     "give -o a new or empty folder",
                     path);
}

static int make_with_parents(char *path, struct error *err)
{
    for (char *end = path + 1;; end++) {
        char kept = *end;

        if (kept && kept != '/')
            continue;
        *end = '\0';
        int rc = access(path, F_OK) && mkdir(path, 0777) && errno != EEXIST
                     ? cannot_create(path, err)
                     : 0;

        *end = kept;
        if (rc || !kept)
            return rc;
    }
}

static int check_empty(const char *path, struct error *err)
{
    DIR *folder = opendir(path);
    const struct dirent *entry;
    int rc = 0;

    if (!folder)
        return cannot_create(path, err);
    while (!rc && (entry = readdir(folder))) {
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            rc = already_used(path, err);
    }
    closedir(folder);
    return rc;
}

/* Of two runs that both found it empty, only one can make the first subfolder. */
static int claim_path(char *path, char folder[PATH_MAX], struct error *err)
{
    static const char *const parts[] = { "config", "logs", "streams" };
    int rc = make_with_parents(path, err);

    if (rc || (rc = check_empty(path, err)))
        return rc;
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        char part[PATH_MAX];

        rc = path_format(part, err, "%s/%s", path, parts[i]);
        if (rc)
            return rc;
        if (mkdir(part, 0777))
            return errno == EEXIST ? already_used(path, err) : cannot_create(part, err);
    }
    return realpath(path, folder) ? 0 : cannot_create(path, err);
}

static int claim_default(const char *title, char folder[PATH_MAX], struct error *err)
{
    char date[32], word[64], path[PATH_MAX];
    time_t now = time(NULL);
    struct tm local;
    int rc = -EEXIST;

    strftime(date, sizeof(date), "%Y%m%d-%H%M%S", localtime_r(&now, &local));
    snprintf(word, sizeof(word), "%s", title);
    for (char *at = word; *at; at++) {
        if (!isalnum((unsigned char)*at) && *at != '_')
            *at = '-';
    }
    for (unsigned attempt = 1; rc == -EEXIST; attempt++) {
        if (attempt == 1)
            snprintf(path, sizeof(path), "runs/%s-%s", date, word);
        else
            snprintf(path, sizeof(path), "runs/%s-%s-%u", date, word, attempt);
        rc = claim_path(path, folder, err);
    }
    return rc;
}

int claim_folder(const char *wanted, const char *title, char folder[PATH_MAX], struct error *err)
{
    char path[PATH_MAX];

    if (!wanted)
        return claim_default(title, folder, err);
    int rc = path_format(path, err, "%s", wanted);

    return rc ? rc : claim_path(path, folder, err);
}
