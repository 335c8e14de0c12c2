#include "analyzer/source/locate.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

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

static int locate_in_folder(const char *path, struct location *location, struct error *err)
{
    int length = (int)strlen(path);

    while (length > 1 && path[length - 1] == '/')
        length--;
    location->is_trace = true;
    snprintf(location->folder, PATH_MAX, "%.*s", length, path);
    snprintf(location->file, PATH_MAX, "%.*s/" TRACE_NAME, length, path);
    if (access(location->file, F_OK) && errno == ENOENT)
        return error_set(err, -ENOENT, "%s holds no " TRACE_NAME "; give a run folder or a capture",
                         path);
    return 0;
}

int source_locate(const char *path, struct location *location, struct error *err)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    bool named_trace = !strcmp(name, TRACE_NAME) || !strcmp(name, TRACE_NAME TRACE_EXCERPT_SUFFIX);
    struct stat status;

    *location = (struct location){ 0 };
    if (strlen(path) + sizeof("/" TRACE_NAME) > PATH_MAX)
        return error_set(err, -ENAMETOOLONG, "the path is too long");
    snprintf(location->file, PATH_MAX, "%s", path);
    if (strcmp(path, "-") == 0)
        return 0;
    if (stat(path, &status))
        return error_set(err, -ENOENT, "%s: %s; give a run folder, a trace.h5 or a capture", path,
                         strerror(errno));
    if (S_ISDIR(status.st_mode))
        return locate_in_folder(path, location, err);
    /* A look into a pipe would eat the capture's first bytes. */
    location->is_trace = named_trace || (S_ISREG(status.st_mode) && has_hdf5_signature(path));
    if (named_trace && slash)
        snprintf(location->folder, PATH_MAX, "%.*s", slash == path ? 1 : (int)(slash - path), path);
    else if (named_trace)
        snprintf(location->folder, PATH_MAX, ".");
    return 0;
}
