#include "analyzer/source/locate.h"

#include <errno.h>
#include <glib.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analyzer/source/calls/calls.h"
#include "common/trace/meta.h"

#define TRACE_NAME "trace.h5"

static bool has_hdf5_signature(const char *path)
{
    static const char signature[] = "\x89HDF\r\n\x1a\n";
    char start[sizeof(signature)] = "";
    FILE *file = fopen(path, "rb");

    if (file) {
        start[fread(start, 1, sizeof(start) - 1, file)] = '\0';
        fclose(file);
    }
    return strcmp(start, signature) == 0;
}

int source_locate(const char *path, struct location *location, struct error *err)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    bool named_trace = !strcmp(name, TRACE_NAME) || !strcmp(name, TRACE_NAME TRACE_EXCERPT_SUFFIX);
    g_autofree char *in_folder = g_build_filename(path, TRACE_NAME, NULL);
    struct stat status = { 0 };

    *location = (struct location){ 0 };
    if (strlen(path) + sizeof("/" TRACE_NAME) > PATH_MAX)
        return error_set(err, -ENAMETOOLONG, "the path is too long");
    if (strcmp(path, "-") != 0 && stat(path, &status))
        return error_set(err, -ENOENT, "%s: %s; give a run folder, a trace.h5 or a capture", path,
                         strerror(errno));
    if (S_ISDIR(status.st_mode) && access(in_folder, F_OK) && errno == ENOENT)
        return error_set(err, -ENOENT,
                         "%s holds no " TRACE_NAME "; give a run folder or a capture%s", path,
                         calls_lie_in(path) ? ". It is an application's trace, which only analyze "
                                              "and replay read, each job by itself"
                                            : "");
    g_strlcpy(location->file, S_ISDIR(status.st_mode) ? in_folder : path, PATH_MAX);
    if (named_trace || S_ISDIR(status.st_mode)) {
        g_autofree char *folder = g_path_get_dirname(location->file);

        g_strlcpy(location->folder, folder, PATH_MAX);
    }
    /* A look into a pipe would eat the capture's first bytes. */
    location->is_trace = *location->folder || (S_ISREG(status.st_mode) && has_hdf5_signature(path));
    return 0;
}
