#include "primary/orchestrator/system/files.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int path_format(char path[PATH_MAX], struct error *err, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    int length = vsnprintf(path, PATH_MAX, format, args);

    va_end(args);
    if (length < 0 || length >= PATH_MAX)
        return error_set(err, -ENAMETOOLONG, "the path %.60s... is too long", path);
    return 0;
}

int path_from_home(const char *given, char path[PATH_MAX], struct error *err)
{
    const char *home = getenv("HOME");

    if (home && strncmp(given, "~/", 2) == 0)
        return path_format(path, err, "%s%s", home, given + 1);
    return path_format(path, err, "%s", given);
}

bool file_name_is_plain(const char *name)
{
    for (const char *letter = name; *letter; letter++)
        if (!isalnum((unsigned char)*letter) && !strchr("._-", *letter))
            return false;
    return *name && *name != '.';
}

bool file_name_ends(const char *name, const char *ending)
{
    const char *dot = strrchr(name, '.');

    return dot && !strcmp(dot, ending);
}

bool path_search(const char *program, char path[PATH_MAX])
{
    const char *folders = getenv("PATH");

    for (const char *at = folders ? folders : "/usr/bin:/bin"; *at; at += *at == ':') {
        int length = (int)strcspn(at, ":");

        if (length && snprintf(path, PATH_MAX, "%.*s/%s", length, at, program) < PATH_MAX &&
            !access(path, X_OK))
            return true;
        at += length;
    }
    return false;
}

int log_open(const char *folder, const char *host, const char *stage, struct error *err)
{
    char path[PATH_MAX];
    int rc = path_format(path, err, "%s/logs/%s-%s.log", folder, host, stage);

    if (rc)
        return rc;
    int fd = open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666);

    return fd < 0 ? error_set(err, -EIO, "cannot create %s: %s", path, strerror(errno)) : fd;
}

const char *log_tail(int fd, unsigned lines, char *text, size_t size)
{
    struct stat file;
    off_t room = (off_t)size - 1;
    ssize_t length = 0;

    if (!fstat(fd, &file))
        length = pread(fd, text, (size_t)room, file.st_size > room ? file.st_size - room : 0);
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        length--;
    char *start = text + (length > 0 ? length : 0);

    for (*start = '\0'; start > text && (start[-1] != '\n' || --lines); start--) {
        if (start[-1] != '\n' && iscntrl((unsigned char)start[-1]))
            start[-1] = ' ';
    }
    return start;
}
