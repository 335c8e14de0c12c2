/*
 * The file has one line of JSON for each state, of which the last whole one counts:
 * {boot, driver_at_work, interfaces: {NAME: {identity, driven, uses, found, left}}}.
 * `found` has the settings to go back to, and `left` those that the driver left.
 */
#include "common/machine/restore.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/machine/device.h"
#include "common/machine/interface.h"
#include "common/util/member.h"

#define PATH_ROOM (PATH_MAX + 64)

struct restore {
    json_t *state;
    int fd; /* locked for as long as we live; -1 if no driver has an interface */
    char path[PATH_ROOM];
};

#define SAY(said, ...) json_array_append_new(said, json_sprintf(__VA_ARGS__))

/* An interface's name means something only in its network namespace. */
static void name_file(const struct runtime *runtime, const char *ending, char path[PATH_ROOM])
{
    struct stat network = { 0 };

    stat("/proc/self/ns/net", &network);
    snprintf(path, PATH_ROOM, "%.*s/interfaces-%ju-%s",
             (int)(strrchr(runtime->dir, '/') - runtime->dir), runtime->dir,
             (uintmax_t)network.st_ino, ending);
}

static struct sysfs_text boot_id(void)
{
    struct sysfs_text id = { "" };
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");

    if (file) {
        id.text[fread(id.text, 1, 36, file)] = '\0';
        fclose(file);
    }
    return id;
}

static bool save(const struct restore *restore)
{
    char *line = restore->fd < 0 ? NULL : json_dumps(restore->state, JSON_COMPACT);
    bool saved = line && dprintf(restore->fd, "%s\n", line) > 0;

    free(line);
    return saved;
}

/* "mtu 9000", "promisc on" or "down", as `ip link set` takes it. */
static struct sysfs_text spell(const char *key, const json_t *value)
{
    struct sysfs_text words;

    if (!strcmp(key, "up"))
        return sysfs_text_of(json_is_true(value) ? "up" : "down");
    if (json_is_boolean(value))
        snprintf(words.text, sizeof(words.text), "%s %s", key, json_is_true(value) ? "on" : "off");
    else
        snprintf(words.text, sizeof(words.text), "%s %d", key, (int)json_integer_value(value));
    return words;
}

/* NULL if it has gone, or the name is now another's. */
static json_t *read_settings(const char *name, const json_t *entry)
{
    return member_is(entry, "identity", interface_identity(name).text) ? interface_settings(name)
                                                                       : NULL;
}

/* What is not as the driver left it becomes the setting to keep. */
static void accept_others_changes(const char *name, json_t *entry, json_t *said)
{
    json_t *found = json_object_get(entry, "found"), *left = json_object_get(entry, "left");
    json_t *now = read_settings(name, entry), *uses = interface_uses(name), *value;
    const char *key;

    json_object_foreach (now, key, value) {
        if (json_equal(value, json_object_get(left, key)) ||
            json_equal(value, json_object_get(found, key)))
            continue;
        SAY(said, "somebody else changed %s from `%s` to `%s`, and it stays so", name,
            spell(key, json_object_get(found, key)).text, spell(key, value).text);
        json_object_set(found, key, value);
    }
    if (member_flag(now, "up") && !member_flag(found, "up") &&
        !json_equal(uses, json_object_get(entry, "uses"))) {
        SAY(said, "%s was down, but stays up, since somebody seems to have put it to use", name);
        json_object_set_new(found, "up", json_true());
    }
    if (now)
        json_object_set_new(entry, "left", now);
    json_decref(uses);
}

/* False if the kernel refused. */
static bool put_back(const char *name, json_t *entry, bool stay_up, json_t *said)
{
    json_t *now = read_settings(name, entry), *value;
    const char *key;
    bool done = true;

    json_object_foreach (now, key, value) {
        const json_t *found = json_object_get(json_object_get(entry, "found"), key);

        if (json_equal(value, found))
            continue;
        if (stay_up && !strcmp(key, "up") && json_is_true(value)) {
            SAY(said, "DPDK's driver brought %s up; it goes down again after the run", name);
            continue;
        }
        int rc = interface_change(name, key, found);

        if (rc)
            SAY(said,
                "DPDK's driver set %s to `%s`, which cannot be undone (%s); as root, run "
                "`ip link set %s %s`",
                name, spell(key, value).text, strerror(-rc), name, spell(key, found).text);
        else
            SAY(said, "DPDK's driver had set %s to `%s`; it is back at `%s`", name,
                spell(key, value).text, spell(key, found).text);
        done &= !rc;
    }
    json_decref(now);
    return done;
}

/* Returns whether every interface is as it should be. */
static bool put_all_back(json_t *state, bool stay_up, json_t *said)
{
    const char *name;
    json_t *entry;
    bool done = true;

    json_object_foreach (json_object_get(state, "interfaces"), name, entry) {
        if (!member_flag(entry, "driven") || !member_flag(state, "driver_at_work"))
            accept_others_changes(name, entry, said);
        if (member_flag(entry, "driven"))
            done &= put_back(name, entry, stay_up, said);
        if (!stay_up)
            continue;
        json_object_set_new(entry, "left", read_settings(name, entry));
        json_object_set_new(entry, "uses", interface_uses(name));
    }
    json_object_set_new(state, "driver_at_work", json_false());
    return done;
}

/* Returns whether a driver will have it. */
static bool add_interface(json_t *interfaces, const char *name, bool driven)
{
    json_t *found = json_object_get(interfaces, name) ? NULL : interface_settings(name);

    if (!found)
        return false;
    json_t *left = json_copy(found);

    /* What mlx5 is known to do, in case we die before we have seen what it did. */
    if (driven)
        json_object_update_new(left,
                               json_pack("{sb sb sb}", "up", 1, "promisc", 0, "allmulticast", 0));
    json_object_set_new(interfaces, name,
                        json_pack("{ss sb so so so}", "identity", interface_identity(name).text,
                                  "driven", driven, "uses", interface_uses(name), "found", found,
                                  "left", left));
    return driven;
}

/* The PCI ports go first, since one's interface may be a NIC's too. */
static bool list_interfaces(const struct testbed *testbed, const struct host_conf *host,
                            json_t *interfaces)
{
    bool any_driven = false;
    struct device device;

    for (int driven = 1; driven >= 0; driven--) {
        for (size_t i = 0; i < device_count(host); i++) {
            device_find(testbed, host, i, &device);
            if ((device.kind == DEVICE_PCI_PORT) != driven)
                continue;
            any_driven |= add_interface(interfaces, device.interface.text, driven);
            for (size_t m = 0; m < device.member_count; m++)
                any_driven |= add_interface(interfaces, device.members[m].text, driven);
        }
    }
    return any_driven;
}

int restore_open(const struct runtime *runtime, const struct testbed *testbed,
                 const struct host_conf *host, struct restore **made, struct error *err)
{
    struct restore *restore = *made = calloc(1, sizeof(*restore));

    if (!restore)
        return error_set(err, -ENOMEM, "out of memory");
    restore->fd = -1;
    restore->state =
        json_pack("{ss sb s{}}", "boot", boot_id().text, "driver_at_work", 1, "interfaces");
    if (!list_interfaces(testbed, host, json_object_get(restore->state, "interfaces")))
        return 0;
    name_file(runtime, "XXXXXX", restore->path);
    restore->fd = mkostemp(restore->path, O_CLOEXEC);
    if (restore->fd < 0 || flock(restore->fd, LOCK_EX) || !save(restore))
        return error_set(err, -EIO, "cannot keep the interfaces' settings in %.200s: %s",
                         restore->path, strerror(errno));
    return 0;
}

bool restore_found_one_down(const struct restore *restore)
{
    const char *name;
    json_t *entry;

    json_object_foreach (json_object_get(restore->state, "interfaces"), name, entry)
        if (member_flag(entry, "driven") && !member_flag(json_object_get(entry, "found"), "up"))
            return true;
    return false;
}

void restore_ports_opened(struct restore *restore, json_t *said)
{
    put_all_back(restore->state, true, said);
    save(restore);
}

void restore_ports_closing(struct restore *restore, json_t *said)
{
    const char *name;
    json_t *entry;

    if (!restore || member_flag(restore->state, "driver_at_work"))
        return;
    json_object_foreach (json_object_get(restore->state, "interfaces"), name, entry)
        accept_others_changes(name, entry, said);
    json_object_set_new(restore->state, "driver_at_work", json_true());
    save(restore);
}

void restore_close(struct restore *restore, json_t *said)
{
    if (!restore)
        return;
    put_all_back(restore->state, false, said);
    if (restore->fd >= 0) {
        unlink(restore->path);
        close(restore->fd);
    }
    json_decref(restore->state);
    free(restore);
}

static json_t *read_last_state(int fd)
{
    json_t *state = NULL;

    for (json_t *next; (next = json_loadfd(fd, JSON_DISABLE_EOF_CHECK, NULL)); state = next)
        json_decref(state);
    return state;
}

/* An empty file is one that its primary is about to lock. One that we may not mend is kept. */
static void finish_for(const char *path, bool just_died, json_t *said)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    struct stat file;

    if (fd < 0)
        return;
    if (!flock(fd, LOCK_EX | LOCK_NB) && !fstat(fd, &file) && file.st_uid == geteuid() &&
        file.st_nlink && file.st_size) {
        json_t *state = read_last_state(fd);

        if (!just_died)
            json_object_set_new(state, "driver_at_work", json_false());
        if (!member_is(state, "boot", boot_id().text) || put_all_back(state, false, said))
            unlink(path);
        json_decref(state);
    }
    close(fd);
}

void restore_after_crashes(const struct runtime *runtime, bool just_died, json_t *said)
{
    char pattern[PATH_ROOM];
    glob_t files;

    name_file(runtime, "*", pattern);
    if (glob(pattern, 0, NULL, &files))
        return;
    for (size_t i = 0; i < files.gl_pathc; i++)
        finish_for(files.gl_pathv[i], just_died, said);
    globfree(&files);
}
