#include "common/machine/sysfs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/config/encoding.h"

/* Declares `path`, from the function's own format and arguments. */
#define FORMAT_PATH(format)                                                                        \
    char path[PATH_MAX];                                                                           \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    format_path(path, format, arguments);                                                          \
    va_end(arguments)

/* One that is too long becomes "", which names nothing. */
__attribute__((format(printf, 2, 0))) static void format_path(char path[PATH_MAX],
                                                              const char *format, va_list arguments)
{
    const char *root = getenv("ANYTEST_SYSFS");
    size_t used = (size_t)snprintf(path, PATH_MAX, "%s/", root && *root ? root : "/sys");

    if (used >= PATH_MAX ||
        (size_t)vsnprintf(path + used, PATH_MAX - used, format, arguments) >= PATH_MAX - used)
        path[0] = '\0';
}

struct sysfs_text sysfs_text_of(const char *text)
{
    struct sysfs_text copy;

    snprintf(copy.text, sizeof(copy.text), "%.*s", (int)sizeof(copy.text) - 1, text);
    encoding_clean(copy.text);
    return copy;
}

static struct sysfs_text read_line(int folder_fd, const char *path)
{
    struct sysfs_text line = { "" };
    int fd = openat(folder_fd, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

    if (fd < 0)
        return line;
    if (read(fd, line.text, sizeof(line.text) - 1) < 0)
        line.text[0] = '\0';
    close(fd);
    size_t length = strcspn(line.text, "\n");

    while (length && line.text[length - 1] == ' ')
        length--;
    line.text[length] = '\0';
    return sysfs_text_of(line.text);
}

static int64_t read_number(int folder_fd, const char *path)
{
    struct sysfs_text line = read_line(folder_fd, path);
    char *end;

    errno = 0;
    long long number = strtoll(line.text, &end, strncmp(line.text, "0x", 2) ? 10 : 16);

    return errno || end == line.text || *end || number < 0 ? -1 : number;
}

struct sysfs_text sysfs_line(const char *format, ...)
{
    FORMAT_PATH(format);
    return read_line(AT_FDCWD, path);
}

struct sysfs_text sysfs_link(const char *format, ...)
{
    FORMAT_PATH(format);
    char target[PATH_MAX];
    ssize_t length = readlink(path, target, sizeof(target) - 1);

    target[length < 0 ? 0 : length] = '\0';
    const char *slash = strrchr(target, '/');

    return sysfs_text_of(slash ? slash + 1 : target);
}

int64_t sysfs_number(const char *format, ...)
{
    FORMAT_PATH(format);
    return read_number(AT_FDCWD, path);
}

int sysfs_access(const char *format, ...)
{
    FORMAT_PATH(format);
    return access(path, R_OK) ? -errno : 0;
}

static json_t *list_names(const char *path)
{
    struct dirent **entries = NULL;
    json_t *names = json_array();
    int count = scandir(path, &entries, NULL, versionsort);

    for (int i = 0; i < count; i++) {
        if (entries[i]->d_name[0] != '.')
            json_array_append_new(names, json_string(entries[i]->d_name));
        free(entries[i]);
    }
    free(entries);
    return names;
}

json_t *sysfs_names(const char *format, ...)
{
    FORMAT_PATH(format);
    return list_names(path);
}

json_t *sysfs_numbers(const char *format, ...)
{
    FORMAT_PATH(format);
    json_t *names = list_names(path), *numbers = json_object(), *name;
    int folder_fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    size_t i;

    json_array_foreach (names, i, name) {
        int64_t number = read_number(folder_fd, json_string_value(name));

        if (number >= 0)
            json_object_set_new(numbers, json_string_value(name), json_integer(number));
    }
    if (folder_fd >= 0)
        close(folder_fd);
    json_decref(names);
    return numbers;
}
