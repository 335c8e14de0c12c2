#include "primary/orchestrator/remote/payload.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <isa-l/crc64.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/util/paths.h"
#include "primary/orchestrator/system/files.h"

#define DEPTH_MAX 16

struct digest {
    uint64_t crc;
    unsigned files;
};

static int unreadable(const char *path, struct error *err)
{
    return error_set(err, -EIO, "cannot read %s, to copy it to the hosts: %s", path,
                     strerror(errno));
}

static int digest_file(const char *path, struct digest *digest, struct error *err)
{
    unsigned char bytes[65536];
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t got = -1;

    while (fd >= 0 && (got = read(fd, bytes, sizeof(bytes))) > 0)
        digest->crc = crc64_ecma_refl(digest->crc, bytes, (uint64_t)got);
    int rc = got < 0 ? unreadable(path, err) : 0;

    if (fd >= 0)
        close(fd);
    digest->files++;
    return rc;
}

static int digest_folder(const char *folder, const char *prefix, unsigned depth,
                         struct digest *digest, struct error *err);

/* Links are followed, here and by rsync: one that left the folder would dangle on a host. */
static int digest_entry(const char *folder, const char *name, unsigned depth, struct digest *digest,
                        struct error *err)
{
    char path[PATH_MAX];
    struct stat status;
    int rc = path_format(path, err, "%s/%s", folder, name);

    if (rc)
        return rc;
    if (stat(path, &status))
        return unreadable(path, err);
    digest->crc = crc64_ecma_refl(digest->crc, (const unsigned char *)name, strlen(name));
    if (S_ISDIR(status.st_mode))
        return depth ? digest_folder(path, "", depth - 1, digest, err) : 0;
    return S_ISREG(status.st_mode) ? digest_file(path, digest, err) : 0;
}

static int digest_folder(const char *folder, const char *prefix, unsigned depth,
                         struct digest *digest, struct error *err)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, NULL, alphasort), rc = 0;

    if (count < 0)
        return unreadable(folder, err);
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;

        if (!rc && *name != '.' && !strncmp(name, prefix, strlen(prefix)))
            rc = digest_entry(folder, name, depth, digest, err);
        free(entries[i]);
    }
    free(entries);
    return rc;
}

static bool holds(const char *folder, const char *relative)
{
    char path[PATH_MAX];

    return !path_format(path, &(struct error){ "" }, "%s/%s", folder, relative) &&
           !access(path, F_OK);
}

static int find_named(const char *given, char root[PATH_MAX], struct error *err)
{
    char path[PATH_MAX];
    int rc = path_from_home(given, path, err);

    if (!rc && (!realpath(path, root) || !holds(root, "bin/anytest")))
        return error_set(err, -ENOENT,
                         "launch.bundle is %s, which holds no bin/anytest; name the folder of an "
                         "unpacked bundle",
                         given);
    return rc;
}

static int find_own(struct payload *payload, struct error *err)
{
    int rc = paths_program("anytest", payload->root, err);

    if (rc)
        return rc;
    *strrchr(payload->root, '/') = '\0';
    payload->bundle = holds(payload->root, "../lib/extra") && holds(payload->root, "../README") &&
                      strchr(payload->root + 1, '/');
    if (payload->bundle)
        *strrchr(payload->root, '/') = '\0';
    return 0;
}

static int survey(const struct launch_conf *conf, struct payload *payload, struct error *err)
{
    struct payload found = { .bundle = conf->bundle[0] };
    struct digest digest = { 0 };
    int rc = found.bundle ? find_named(conf->bundle, found.root, err) : find_own(&found, err);

    if (!rc)
        rc = found.bundle ? digest_folder(found.root, "", DEPTH_MAX, &digest, err)
                          : digest_folder(found.root, "anytest", 0, &digest, err);
    if (rc)
        return rc;
    snprintf(found.name, sizeof(found.name), "%016" PRIx64 ".anytest-copy", digest.crc);
    found.files = digest.files;
    *payload = found;
    return 0;
}

int payload_find(const struct launch_conf *conf, struct payload *payload, struct error *err)
{
    /* Kept, so that every host is sent for the same copy even if a build is going on. */
    static struct payload known;
    static char known_for[CONFIG_TEXT_MAX];
    int rc = known.root[0] && !strcmp(known_for, conf->bundle) ? 0 : survey(conf, &known, err);

    if (rc)
        return rc;
    memcpy(known_for, conf->bundle, sizeof(known_for));
    *payload = known;
    return 0;
}
