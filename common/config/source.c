#include "common/config/source.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/config/encoding.h"
#include "common/config/nearest.h"
#include "common/util/paths.h"

#define SUFFIX ".cfg"
#define STREAM_MAX_BYTES (64 << 20) /* far above the longest text that config_text() writes */

static size_t stem_length(const char *name)
{
    size_t length = strlen(name), suffix = strlen(SUFFIX);

    return length > suffix && strcasecmp(name + length - suffix, SUFFIX) == 0 ? length - suffix
                                                                              : length;
}

static void set_name(char name[CONFIG_TEXT_MAX], const char *file)
{
    snprintf(name, CONFIG_TEXT_MAX, "%.*s", (int)stem_length(file), file);
    encoding_clean(name);
}

bool source_is_same(const char *path, const char *other)
{
    struct stat a, b;

    return !stat(path, &a) && !stat(other, &b) && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

/* A folder does not count: a run folder called "lab" must not hide the testbed. */
static bool try_file(const char *folder, const char *wanted, const char *from, char path[PATH_MAX])
{
    static const char *const suffixes[] = { "", SUFFIX };
    struct stat status;

    for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++)
        if (snprintf(path, PATH_MAX, "%s%s%s", folder, wanted, suffixes[i]) < PATH_MAX &&
            !stat(path, &status) && !S_ISDIR(status.st_mode) &&
            !(from && source_is_same(path, from)))
            return true;
    return false;
}

static bool try_shipped(enum config_part part, const char *wanted, const char *from,
                        char path[PATH_MAX])
{
    static const char *const folders[] = { "", "cases/", "testbeds/", "suites/" };
    char conf[PATH_MAX], folder[PATH_MAX + 16];
    struct error ignored; /* the message for a missing file tells of it */

    if (strchr("./", wanted[0]) || paths_shipped("conf", conf, &ignored))
        return false;
    for (size_t i = part == CONFIG_SCENARIO ? 1 : ARRAY_SIZE(folders); i-- > 0;) {
        if (i && (part == CONFIG_SUITE) != !strcmp(folders[i], "suites/"))
            continue;
        snprintf(folder, sizeof(folder), "%s/%s", conf, folders[i]);
        if (try_file(folder, wanted, from, path))
            return true;
    }
    return false;
}

static int not_found(enum config_part part, const char *wanted, const char *path, struct error *err)
{
    const char *noun = part == CONFIG_SCENARIO ? "scenario"
                       : part == CONFIG_SUITE  ? "suite"
                                               : "testbed";
    char stem[CONFIG_TEXT_MAX], advice[CONFIG_TEXT_MAX];
    struct nearest nearest = { .wanted = stem };
    struct config_summary *list;
    struct stat status;
    size_t count;

    if (!stat(path, &status) && S_ISDIR(status.st_mode))
        return error_set(err, -EISDIR, "%s is a directory; name a %s file", wanted, noun);
    if (stat(path, &status) && errno == EACCES)
        return error_set(err, -EACCES, "%s: %s; check its folders", wanted, strerror(EACCES));
    if (source_list(part, &list, &count, err))
        return error_set(err, -ENOENT, "%.400s: no such file, and %s", wanted, err->text);
    set_name(stem, wanted);
    for (size_t i = 0; i < count; i++)
        nearest_offer(&nearest, list[i].name);
    free(list);
    return error_set(err, -ENOENT, "%.400s: no such file or shipped %s; %s", wanted, noun,
                     nearest_advice(&nearest, "`anytest list` shows the shipped ones", advice));
}

int source_find(enum config_part part, const char *wanted, const char *from, struct source *source,
                struct error *err)
{
    const char *slash = from && wanted[0] != '/' ? strrchr(from, '/') : NULL;
    char folder[PATH_MAX], path[2 * PATH_MAX];

    if (!*wanted)
        return error_set(err, -ENOENT, "the file's name is empty; `anytest list` shows some");
    snprintf(folder, sizeof(folder), "%.*s", slash ? (int)(slash + 1 - from) : 0,
             slash ? from : "");
    if (try_file(folder, wanted, from, source->path)) {
        set_name(source->name, basename(source->path));
        return 0;
    }
    if (try_shipped(part, wanted, from, source->path)) {
        set_name(source->name, wanted);
        return 0;
    }
    /* Only the file itself answers to the name: let the caller report the cycle. */
    if (from && try_file(folder, wanted, NULL, source->path))
        return 0;
    snprintf(path, sizeof(path), "%s%s", folder, wanted);
    return not_found(part, wanted, path, err);
}

static int read_all(int fd, size_t most, const char *label, char **text, struct error *err)
{
    char *bytes = malloc(most + 1);
    size_t size = 0;
    ssize_t got = 1;
    int rc;

    if (!bytes)
        return error_set(err, -ENOMEM, "%s: out of memory", label);
    while (size <= most && (got = read(fd, bytes + size, most + 1 - size)) > 0)
        size += (size_t)got;
    if (got < 0)
        rc = error_set(err, -EIO, "%s: cannot read it: %s", label, strerror(errno));
    else if (size > most)
        rc = error_set(err, -EFBIG,
                       "%s: it is over the limit of %zu MiB; shorten it, for instance with a "
                       "step's count or with repeat",
                       label, most >> 20);
    else
        rc = encoding_decode(label, bytes, size, text, err);
    free(bytes);
    return rc;
}

/* It can be read only once, and a search loads its testbed for every trial. */
static int read_standard_input(const char *label, char **text, struct error *err)
{
    static char *kept;
    int rc = kept ? 0 : read_all(STDIN_FILENO, STREAM_MAX_BYTES, label, &kept, err);

    if (rc)
        return rc;
    *text = strdup(kept);
    return *text ? 0 : error_set(err, -ENOMEM, "%s: out of memory", label);
}

int source_read(const char *path, const char *label, char **text, struct error *err)
{
    struct stat status;
    int fd, rc;

    if (!path)
        return read_standard_input(label, text, err);
    /* Opening a FIFO waits for a writer, and opening a device can act on it. */
    if (!stat(path, &status) && !S_ISREG(status.st_mode))
        return error_set(err, -EINVAL,
                         "%s: not a regular file; name one, or - to read standard input", label);
    fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return error_set(err, -EIO, "%s: %s; make it readable", label, strerror(errno));
    rc = read_all(fd, SOURCE_FILE_MAX_BYTES, label, text, err);
    close(fd);
    return rc;
}

/* The short name of conf/FOLDER/FILE, or NULL when it is not of that part. */
static const char *short_name(enum config_part part, const char *relative)
{
    bool is_testbed = !strncmp(relative, "testbeds/", 9) || !strncmp(relative, "cases/", 6);
    bool is_suite = !strncmp(relative, "suites/", 7);

    if (part != CONFIG_SCENARIO)
        return (part == CONFIG_SUITE ? is_suite : is_testbed) ? strchr(relative, '/') + 1 : NULL;
    return is_testbed || is_suite ? NULL : relative;
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct config_summary *)a)->name,
                  ((const struct config_summary *)b)->name);
}

int source_list(enum config_part part, struct config_summary **list, size_t *count,
                struct error *err)
{
    char conf[PATH_MAX], pattern[2 * PATH_MAX + 16], *end = pattern;
    glob_t found = { 0 };
    int rc = paths_shipped("conf", conf, err);

    if (rc)
        return rc;
    for (const char *at = conf; *at; *end++ = *at++)
        if (strchr("*?[\\", *at))
            *end++ = '\\';
    stpcpy(end, "/*/*" SUFFIX);
    *count = 0;
    *list = glob(pattern, GLOB_NOSORT, NULL, &found) == GLOB_NOSPACE
                ? NULL
                : calloc(found.gl_pathc + 1, sizeof(**list));
    for (size_t i = 0; *list && i < found.gl_pathc; i++) {
        const char *name = short_name(part, found.gl_pathv[i] + strlen(conf) + 1);

        if (name)
            set_name((*list)[(*count)++].name, name);
    }
    globfree(&found);
    if (!*list)
        return error_set(err, -ENOMEM, "out of memory");
    qsort(*list, *count, sizeof(**list), by_name);
    return 0;
}
