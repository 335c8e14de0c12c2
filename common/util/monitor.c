#include "common/util/monitor.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#define ANSWER_MS 5000
#define START_MS 60000
#define RETRY_US 20000

struct sockaddr_un monitor_address(const struct runtime *runtime)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };

    /* As long as the control socket's name, which is known to fit. */
    memcpy(address.sun_path, runtime->socket, sizeof(address.sun_path));
    memcpy(strrchr(address.sun_path, '/'), "/monitor", sizeof("/monitor"));
    return address;
}

/* Returns how many pipelines run, with their names in `names` and the last in `runtime`. */
static unsigned list_running(struct runtime *runtime, struct error *names)
{
    struct runtime other;
    struct error ignored;
    unsigned count = 0;

    if (runtime_locate("x", &other, &ignored))
        return 0;
    char prefix[sizeof(other.prefix)];
    size_t length = strlen(other.prefix) - 1;

    memcpy(prefix, other.prefix, sizeof(prefix));
    *strrchr(other.dir, '/') = '\0';
    DIR *dir = opendir(other.dir);

    for (struct dirent *entry; dir && (entry = readdir(dir));) {
        if (strncmp(entry->d_name, prefix, length) != 0 ||
            runtime_locate(entry->d_name + length, &other, &ignored) ||
            !runtime_is_locked(&other, "primary"))
            continue;
        error_format(names, "%s%s%s", names->text, count++ ? ", " : "", other.name);
        *runtime = other;
    }
    if (dir)
        closedir(dir);
    return count;
}

int monitor_find(const char *name, struct runtime *runtime, struct error *err)
{
    struct error names = { "" };
    unsigned count = list_running(runtime, &names);

    if (name && runtime_locate(name, runtime, err))
        return -EINVAL;
    if (name ? runtime_is_locked(runtime, "primary") : count == 1)
        return 0;
    if (name)
        return error_set(err, -ENOENT, "no pipeline named %s is running%s%s", name,
                         count ? "; these are: " : "", names.text);
    if (!count)
        return error_set(err, -ENOENT, "no pipeline is running; start a run first, as this user");
    return error_set(err, -EINVAL, "%u pipelines are running; choose one with --name: %s", count,
                     names.text);
}

static int ask_once(const struct runtime *runtime, json_t *request, json_t **answer,
                    struct error *err)
{
    struct sockaddr_un address = monitor_address(runtime);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct jsonl channel = jsonl_open(fd, fd);
    char *text = json_dumps(request, JSON_COMPACT);
    int rc = -EPIPE;

    if (connect(fd, (struct sockaddr *)&address, sizeof(address)))
        rc = errno == ENOENT ? -ENOENT : -EPIPE;
    else if (text && send(fd, text, strlen(text), MSG_NOSIGNAL) > 0 &&
             send(fd, "\n", 1, MSG_NOSIGNAL) > 0)
        rc = jsonl_receive(&channel, ANSWER_MS, answer, err);
    free(text);
    jsonl_close(&channel);
    if (fd >= 0)
        close(fd);
    return rc;
}

/* A primary holds its lock before it listens, and after. */
int monitor_ask(const struct runtime *runtime, json_t *request, json_t **answer, struct error *err)
{
    uint64_t begun_ns = monotonic_ns();
    int rc;

    while (((rc = ask_once(runtime, request, answer, err)) == -EPIPE || rc == -ENOENT) &&
           runtime_is_locked(runtime, "primary") &&
           monotonic_ns() < begun_ns + (rc == -ENOENT ? START_MS : ANSWER_MS) * NS_PER_MS)
        usleep(RETRY_US);
    json_decref(request);
    if (!rc)
        return 0;
    if (!runtime_is_locked(runtime, "primary"))
        return error_set(err, -ENOENT, "pipeline %s has ended", runtime->name);
    return error_set(err, -ETIMEDOUT, "the primary of %s does not answer", runtime->name);
}
