#include "common/util/roster.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/util/member.h"
#include "common/util/publish.h"

#define PATH_ROOM (PATH_MAX + NAME_MAX)

static const char *locate(const struct runtime *runtime, const char *name, const char *suffix,
                          char path[PATH_ROOM])
{
    snprintf(path, PATH_ROOM, "%s/%s.%s", runtime->dir, name, suffix);
    return path;
}

int roster_write(const struct runtime *runtime, json_t *stages, struct error *err)
{
    char path[PATH_ROOM];

    locate(runtime, "stages", "json", path);
    if (!stages) {
        unlink(path);
        return 0;
    }
    char *text = json_dumps(stages, JSON_COMPACT);
    int rc = text ? publish_file(path, &(struct iovec){ text, strlen(text) }, 1, err)
                  : error_set(err, -ENOMEM, "out of memory");

    free(text);
    json_decref(stages);
    return rc;
}

json_t *roster_read(const struct runtime *runtime)
{
    char path[PATH_ROOM];

    return json_load_file(locate(runtime, "stages", "json", path), 0, NULL);
}

json_t *roster_find(const json_t *stages, const char *stage)
{
    return member_find(stages, "name", stage);
}

bool roster_in_service(const json_t *entry)
{
    const char *state = member_text(entry, "state");

    return !strcmp(state, "ready") || !strcmp(state, "hung");
}

int roster_hold(const struct runtime *runtime, const char *stage, bool held, struct error *err)
{
    char path[PATH_ROOM];

    locate(runtime, stage, "held", path);
    if (held ? publish_file(path, NULL, 0, err) : unlink(path) && errno != ENOENT)
        return error_set(err, -EIO, "cannot change %s: %s", path, strerror(errno));
    return 0;
}

bool roster_is_held(const struct runtime *runtime, const char *stage)
{
    char path[PATH_ROOM];

    return !access(locate(runtime, stage, "held", path), F_OK);
}
