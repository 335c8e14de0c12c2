#include "common/machine/sysfs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "common/config/encoding.h"

/* Declares `path`, from the function's own format and arguments. */
#define FORMAT_PATH(format)                                                                        \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    g_autofree char *relative = g_strdup_vprintf(format, arguments);                               \
    g_autofree char *path = g_strjoin("/", root(), relative, NULL);                                \
    va_end(arguments)

static const char *root(void)
{
    const char *other = getenv("ANYTEST_SYSFS");

    return other && *other ? other : "/sys";
}

struct sysfs_text sysfs_text_of(const char *text)
{
    struct sysfs_text copy;

    g_strlcpy(copy.text, text, sizeof(copy.text));
    encoding_clean(copy.text);
    return copy;
}

/* Unlike g_file_get_contents(), this never waits, and reads a file only once. */
static struct sysfs_text read_line(const char *path)
{
    char line[sizeof(struct sysfs_text)] = "";
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

    if (fd >= 0 && read(fd, line, sizeof(line) - 1) > 0)
        line[strcspn(line, "\n")] = '\0';
    if (fd >= 0)
        close(fd);
    return sysfs_text_of(g_strchomp(line));
}

struct sysfs_text sysfs_line(const char *format, ...)
{
    FORMAT_PATH(format);
    return read_line(path);
}

struct sysfs_text sysfs_link(const char *format, ...)
{
    FORMAT_PATH(format);
    g_autofree char *target = g_file_read_link(path, NULL);

    return sysfs_text_of(target ? basename(target) : "");
}

int64_t sysfs_number(const char *format, ...)
{
    FORMAT_PATH(format);
    struct sysfs_text line = read_line(path);
    char *end;

    errno = 0;
    long long number = strtoll(line.text, &end, strncmp(line.text, "0x", 2) ? 10 : 16);

    return errno || end == line.text || *end || number < 0 ? -1 : number;
}

int sysfs_access(const char *format, ...)
{
    FORMAT_PATH(format);
    return access(path, R_OK) ? -errno : 0;
}

GStrv sysfs_list(const char *format, ...)
{
    FORMAT_PATH(format);
    g_autofree struct dirent **entries = NULL;
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();

    for (int i = 0, count = scandir(path, &entries, NULL, versionsort); i < count;
         free(entries[i++]))
        if (*entries[i]->d_name != '.' && g_utf8_validate(entries[i]->d_name, -1, NULL))
            g_strv_builder_add(names, entries[i]->d_name);
    return g_strv_builder_end(names);
}

json_t *sysfs_numbers(const char *format, ...)
{
    FORMAT_PATH(format);
    g_auto(GStrv) names = sysfs_list("%s", relative);
    json_t *numbers = json_object();

    for (char **name = names; *name; name++) {
        int64_t number = sysfs_number("%s/%s", relative, *name);

        if (number >= 0)
            json_object_set_new(numbers, *name, json_integer(number));
    }
    return numbers;
}
