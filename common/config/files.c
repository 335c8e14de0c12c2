#include "common/config/files.h"

#include <errno.h>
#include <sys/stat.h>

#include "common/config/encoding.h"
#include "common/config/key.h"
#include "common/config/normalise.h"
#include "common/config/suggestion.h"
#include "common/util/paths.h"

#define SUFFIX ".cfg"
#define FILE_MAX_BYTES (16 << 20)   /* holds the longest workload */
#define STREAM_MAX_BYTES (64 << 20) /* far above the longest text that config_text() writes */

/* Folders of conf whose files go by their name alone. The first that has a name wins. */
static const struct {
    const char *folder;
    enum config_part part;
} plain_folders[] = { { "suites", CONFIG_SUITE },
                      { "testbeds", CONFIG_TESTBED },
                      { "cases", CONFIG_TESTBED } };

static char *set_name(char name[CONFIG_TEXT_MAX], const char *file)
{
    size_t length = strlen(file);

    if (length > strlen(SUFFIX) && !strcasecmp(file + length - strlen(SUFFIX), SUFFIX))
        length -= strlen(SUFFIX);
    snprintf(name, CONFIG_TEXT_MAX, "%.*s", (int)length, file);
    encoding_clean(name);
    return name;
}

bool config_file_is_same(const char *path, const char *other)
{
    struct stat a, b;

    return !stat(path, &a) && !stat(other, &b) && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

/* A folder does not count: a run folder called "lab" must not hide the testbed. */
static bool try_file(const char *stem, const char *from, char path[PATH_MAX])
{
    struct stat status;

    for (int suffixed = 0; suffixed < 2; suffixed++)
        if (snprintf(path, PATH_MAX, "%s%s", stem, suffixed ? SUFFIX : "") < PATH_MAX &&
            !stat(path, &status) && !S_ISDIR(status.st_mode) &&
            !(from && config_file_is_same(path, from)))
            return true;
    return false;
}

static bool try_shipped(enum config_part part, const char *conf, const char *wanted,
                        const char *from, char path[PATH_MAX])
{
    g_autofree char *whole = g_strjoin("/", conf, wanted, NULL);

    for (size_t i = 0; i < ARRAY_SIZE(plain_folders); i++) {
        g_autofree char *stem = g_strjoin("/", conf, plain_folders[i].folder, wanted, NULL);

        if (plain_folders[i].part == part && try_file(stem, from, path))
            return true;
    }
    return try_file(whole, from, path);
}

static int by_text(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

GStrv config_file_list(enum config_part part, const char *conf)
{
    g_autoptr(GDir) folders = g_dir_open(conf, 0, NULL);
    GPtrArray *names = g_ptr_array_new();
    char name[CONFIG_TEXT_MAX];

    for (const char *folder; folders && (folder = g_dir_read_name(folders));) {
        g_autofree char *path = g_build_filename(conf, folder, NULL);
        g_autoptr(GDir) files = g_dir_open(path, 0, NULL);
        enum config_part holds = CONFIG_SCENARIO;

        for (size_t i = 0; i < ARRAY_SIZE(plain_folders); i++)
            if (!strcmp(folder, plain_folders[i].folder))
                holds = plain_folders[i].part;
        for (const char *file; files && holds == part && (file = g_dir_read_name(files));)
            if (*file != '.' && g_str_has_suffix(file, SUFFIX))
                g_ptr_array_add(names, g_build_filename(part == CONFIG_SCENARIO ? folder : "",
                                                        set_name(name, file), NULL));
    }
    g_ptr_array_sort(names, by_text);
    g_ptr_array_add(names, NULL);
    return (GStrv)g_ptr_array_free(names, FALSE);
}

int config_file_find(enum config_part part, const char *wanted, const char *from,
                     struct config_file *file, struct error *err)
{
    const char *noun = config_part_table(part)->noun;
    const char *slash = from && wanted[0] != '/' ? strrchr(from, '/') : NULL;
    g_autofree char *local =
        g_strdup_printf("%.*s%s", slash ? (int)(slash + 1 - from) : 0, slash ? from : "", wanted);
    struct error no_conf;
    char conf[PATH_MAX];

    if (!*wanted)
        return error_set(err, -ENOENT, "the file's name is empty; `anytest list` shows some");
    if (try_file(local, from, file->path)) {
        set_name(file->name, basename(file->path));
        return 0;
    }
    bool has_conf = !paths_shipped("conf", conf, &no_conf);
    struct suggestion nearest = { .wanted = set_name(file->name, wanted) };

    if (has_conf && !strchr("./", wanted[0]) && try_shipped(part, conf, wanted, from, file->path))
        return 0;
    /* Only the file itself answers to the name: let the caller report the cycle. */
    if (from && try_file(local, NULL, file->path))
        return 0;
    if (g_file_test(local, G_FILE_TEST_IS_DIR))
        return error_set(err, -EISDIR, "%s is a directory; name a %s file", wanted, noun);
    if (stat(local, &(struct stat){ 0 }) && errno == EACCES)
        return error_set(err, -EACCES, "%s: %s; check its folders", wanted, strerror(EACCES));
    if (!has_conf)
        return error_set(err, -ENOENT, "%.400s: no such file, and %s", wanted, no_conf.text);
    g_auto(GStrv) names = config_file_list(part, conf);

    for (char **name = names; *name; name++)
        suggestion_offer(&nearest, *name);
    return error_set(err, -ENOENT, "%.400s: no such file or shipped %s; %s", wanted, noun,
                     SUGGESTION_OR(&nearest, "`anytest list` shows the shipped ones"));
}

char *config_file_unify_lines(char *text)
{
    for (char *at = strchr(text, '\r'); at; at = strchr(at + 1, '\r'))
        if (at[1] != '\n')
            *at = '\n';
    return text;
}

/* g_file_get_contents() would set no limit, and cannot read standard input. */
static int read_all(FILE *file, size_t most, const char *label, char **text, struct error *err)
{
    g_autofree char *bytes = g_malloc(most + 2);
    size_t size = fread(bytes, 1, most + 1, file);
    unsigned line = 1;

    bytes[size] = '\0';
    if (ferror(file))
        return error_set(err, -EIO, "%s: cannot read it: %s", label, strerror(errno));
    if (size > most)
        return error_set(err, -EFBIG,
                         "%s: it is over the limit of %zu MiB; shorten it, for instance with a "
                         "step's count or with repeat",
                         label, most >> 20);
    if (strlen(config_file_unify_lines(bytes)) == size) {
        *text = g_steal_pointer(&bytes);
        return 0;
    }
    for (const char *at = bytes; *at; at++)
        line += *at == '\n';
    return error_set(err, -EINVAL, "%s:%u: a NUL byte is not UTF-8 text; " ICONV_ADVICE, label,
                     line, "UTF-16", label);
}

int config_file_read(const char *path, char **text, struct error *err)
{
    /* Standard input can be read only once, and a search loads its testbed for every trial. */
    static char *input;

    if (!path) {
        int rc = input ? 0 : read_all(stdin, STREAM_MAX_BYTES, "<stdin>", &input, err);

        *text = g_strdup(input);
        return rc;
    }
    /* Opening a FIFO waits for a writer, and opening a device can act on it. */
    if (!g_file_test(path, G_FILE_TEST_IS_REGULAR))
        return error_set(err, -EINVAL,
                         "%s: not a regular file; name one, or - to read standard input", path);
    FILE *file = fopen(path, "re");

    if (!file)
        return error_set(err, -EIO, "%s: %s; make it readable", path, strerror(errno));
    int rc = read_all(file, FILE_MAX_BYTES, path, text, err);

    fclose(file);
    return rc;
}
