#include "primary/orchestrator/run/claim.h"

#include <errno.h>
#include <glib.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "primary/orchestrator/system/process.h"

int claim_name(const char *wanted, char name[RUNTIME_NAME_MAX], struct error *err)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };

    /* A process id alone repeats among containers that share their hugepages. */
    if (wanted)
        g_strlcpy(name, wanted, RUNTIME_NAME_MAX);
    else
        snprintf(name, RUNTIME_NAME_MAX, "run-%d-%04x", getpid(), g_random_int() & 0xffff);
    /* An abstract address leaves no file behind. Nothing listens on it. */
    snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "anytest-%u-%s", getuid(), name);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd >= 0 && !bind(fd, (struct sockaddr *)&address, sizeof(address)))
        return fd;
    if (errno == EADDRINUSE)
        error_format(err, "a run named %s is already going; choose another --name", name);
    else
        error_format(err, "cannot reserve the name %s: %s", name, strerror(errno));
    close_fd(&fd);
    return -EBUSY;
}

static int cannot_create(const char *path, struct error *err)
{
    return error_set(err, -EIO, "cannot create the folder %s: %s; choose another with -o", path,
                     strerror(errno));
}

/* Of two runs that both found it empty, only one can make the first subfolder. */
static int claim_path(const char *path, char folder[PATH_MAX], struct error *err)
{
    static const char *const subfolders[] = { "config", "logs", "streams" };
    g_autoptr(GDir) dir = g_mkdir_with_parents(path, 0777) ? NULL : g_dir_open(path, 0, NULL);

    if (!dir || !realpath(path, folder))
        return cannot_create(path, err);
    bool used = g_dir_read_name(dir);

    for (size_t i = 0; !used && i < ARRAY_SIZE(subfolders); i++) {
        g_autofree char *subfolder = g_build_filename(path, subfolders[i], NULL);

        used = mkdir(subfolder, 0777);
        if (used && errno != EEXIST)
            return cannot_create(subfolder, err);
    }
    if (used)
        return error_set(err, -EEXIST,
                         "%s is not empty, and a run never overwrites anything; "
                         "give -o a new or empty folder",
                         path);
    return 0;
}

int claim_folder(const char *wanted, const char *title, char folder[PATH_MAX], struct error *err)
{
    if (wanted)
        return claim_path(wanted, folder, err);
    g_autoptr(GDateTime) now = g_date_time_new_now_local();
    g_autofree char *date = g_date_time_format(now, "%Y%m%d-%H%M%S");
    g_autofree char *word =
        g_strcanon(g_strndup(title, 63), G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_", '-');
    int rc = -EEXIST;

    for (unsigned attempt = 1; rc == -EEXIST; attempt++) {
        g_autofree char *path =
            g_strdup_printf(attempt > 1 ? "runs/%s-%s-%u" : "runs/%s-%s", date, word, attempt);

        rc = claim_path(path, folder, err);
    }
    return rc;
}
