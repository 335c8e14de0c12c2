#include "primary/orchestrator/system/files.h"

#include <errno.h>
#include <fcntl.h>

#include "common/trace/stream_file.h"
#include "common/util/text.h"
#include "common/util/write_at.h"

#define TAIL_BYTES 767 /* so that an error has room for more than the quotation */

char *path_from_home(const char *given)
{
    return g_str_has_prefix(given, "~/") ? g_strconcat(g_get_home_dir(), given + 1, NULL)
                                         : g_strdup(given);
}

bool file_name_is_plain(const char *name)
{
    return *name && *name != '.' && !name[strspn(name, NAME_CHARACTERS)];
}

int log_open(const char *folder, const char *host, const char *stage, struct error *err)
{
    g_autofree char *path = g_strdup_printf("%s/logs/%s-%s.log", folder, host, stage);
    int fd = open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666);

    return fd < 0 ? error_set(err, -EIO, "cannot create %s: %s", path, strerror(errno)) : fd;
}

struct error log_tail(int fd, unsigned lines)
{
    char text[TAIL_BYTES + 1] = "";
    off_t size = lseek(fd, 0, SEEK_END);
    ssize_t length = pread(fd, text, TAIL_BYTES, MAX(size - TAIL_BYTES, 0));
    struct error tail;

    while (length > 0 && g_ascii_isspace(text[length - 1]))
        length--;
    char *start = text + MAX(length, 0);

    for (*start = '\0'; start > text && (start[-1] != '\n' || --lines); start--)
        if (start[-1] != '\n' && g_ascii_iscntrl(start[-1]))
            start[-1] = ' ';
    error_format(&tail, "%s", start);
    return tail;
}

bool stream_count_rows(int fd)
{
    uint64_t row_bytes = (uint64_t)lseek(fd, 0, SEEK_END) - STREAM_PAGE_BYTES;
    struct stream_header header = { .rows = row_bytes / sizeof(struct record) };
    uint8_t page[STREAM_PAGE_BYTES];

    return !stream_header_render(&header, page, &(struct error){ "" }) &&
           write_at(fd, page, sizeof(page), 0);
}
