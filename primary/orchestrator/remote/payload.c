#include "primary/orchestrator/remote/payload.h"

#include <errno.h>
#include <isa-l/crc64.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/util/paths.h"
#include "primary/orchestrator/system/files.h"

#define DEPTH_MAX 16

static int unreadable(const char *path, struct error *err)
{
    return error_set(err, -EIO, "cannot read %s, to copy it to the hosts: %s", path,
                     strerror(errno));
}

/* The digest is a sum, so the order of the files does not matter. */
static int add_file(struct payload *payload, const char *path, struct error *err)
{
    g_autoptr(GMappedFile) file = g_mapped_file_new(path, FALSE, NULL);

    if (!file)
        return unreadable(path, err);
    payload->digest += crc64_ecma_refl(g_str_hash(path + strlen(payload->root)),
                                       (const uint8_t *)g_mapped_file_get_contents(file),
                                       g_mapped_file_get_length(file));
    payload->files++;
    return 0;
}

/* Links are followed, here and by rsync: one that left the folder would dangle on a host. */
static int add_folder(struct payload *payload, const char *folder, const char *prefix,
                      unsigned depth, struct error *err)
{
    g_autoptr(GDir) dir = g_dir_open(folder, 0, NULL);
    int rc = dir ? 0 : unreadable(folder, err);

    for (const char *name; !rc && (name = g_dir_read_name(dir));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);

        if (*name == '.' || !g_str_has_prefix(name, prefix))
            continue;
        if (access(path, F_OK))
            rc = unreadable(path, err);
        else if (g_file_test(path, G_FILE_TEST_IS_REGULAR))
            rc = add_file(payload, path, err);
        else if (depth && g_file_test(path, G_FILE_TEST_IS_DIR))
            rc = add_folder(payload, path, "", depth - 1, err);
    }
    return rc;
}

static bool holds(const char *folder, const char *relative)
{
    g_autofree char *path = g_build_filename(folder, relative, NULL);

    return !access(path, F_OK);
}

static int find_named(const char *given, struct payload *payload, struct error *err)
{
    g_autofree char *path = path_from_home(given);

    payload->bundle = true;
    if (!realpath(path, payload->root) || !holds(payload->root, "bin/anytest"))
        return error_set(err, -ENOENT,
                         "launch.bundle is %s, which holds no bin/anytest; name the folder of an "
                         "unpacked bundle",
                         given);
    return 0;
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

const struct payload *payload_find(const struct launch_conf *conf, struct error *err)
{
    /* Kept, so that every host is sent the same copy even if a build is going on. */
    static struct payload known;
    static char *known_for;

    if (!g_strcmp0(known_for, conf->bundle))
        return &known;
    g_clear_pointer(&known_for, g_free);
    known = (struct payload){ 0 };
    if ((conf->bundle[0] ? find_named(conf->bundle, &known, err) : find_own(&known, err)) ||
        add_folder(&known, known.root, known.bundle ? "" : "anytest", known.bundle ? DEPTH_MAX : 0,
                   err))
        return NULL;
    known_for = g_strdup(conf->bundle);
    return &known;
}
