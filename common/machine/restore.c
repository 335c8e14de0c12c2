#include "common/machine/restore.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <net/if.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/machine/device.h"
#include "common/machine/interface.h"

#define INTERFACES_MAX ((HOST_PORTS_MAX + HOST_NICS_MAX) * (1 + BOND_MEMBERS_MAX))
#define SAY(said, ...) json_array_append_new(said, json_sprintf(__VA_ARGS__))

struct kept_interface {
    char name[IFNAMSIZ];
    uint32_t identity, uses;
    bool driven;                   /* DPDK's driver opens it */
    int found[INTERFACE_SETTINGS]; /* the settings to go back to */
    int left[INTERFACE_SETTINGS];  /* those that the driver left */
};

/* The file holds this as it is in memory, since it counts only until the next boot. */
struct restore_state {
    char boot[40];
    bool driver_at_work;
    uint32_t count;
    struct kept_interface interfaces[INTERFACES_MAX];
};

struct restore {
    struct restore_state state;
    int fd; /* locked for as long as we live; -1 if no driver has an interface */
    char *path;
};

#define EACH_KEPT(kept, state)                                                                     \
    for (__auto_type(kept) = (state)->interfaces; (kept) < (state)->interfaces + (state)->count;   \
         (kept)++)

/* An interface's name means something only in its network namespace. */
static char *file_name(const struct runtime *runtime, const char *ending)
{
    g_autofree char *folder = g_path_get_dirname(runtime->dir);
    struct stat network = { 0 };

    stat("/proc/self/ns/net", &network);
    return g_strdup_printf("%s/interfaces-%ju-%s", folder, (uintmax_t)network.st_ino, ending);
}

static struct sysfs_text boot_id(void)
{
    g_autofree char *id = NULL;

    return sysfs_text_of(
        g_file_get_contents("/proc/sys/kernel/random/boot_id", &id, NULL, NULL) ? id : "");
}

static bool save(const struct restore *restore)
{
    return pwrite(restore->fd, &restore->state, sizeof(restore->state), 0) ==
           sizeof(restore->state);
}

/* "mtu 9000", "promisc on" or "down", as `ip link set` takes it. */
static struct sysfs_text spell(enum interface_setting setting, int value)
{
    static const char *const flags[][2] = {
        [INTERFACE_UP] = { "down", "up" },
        [INTERFACE_PROMISC] = { "promisc off", "promisc on" },
        [INTERFACE_ALLMULTICAST] = { "allmulticast off", "allmulticast on" },
    };
    g_autofree char *mtu = g_strdup_printf("mtu %d", value);

    return sysfs_text_of(setting == INTERFACE_MTU ? mtu : flags[setting][value != 0]);
}

/* False if it has gone, or the name is now another's. */
static bool read_settings(const struct kept_interface *kept, int now[INTERFACE_SETTINGS])
{
    return kept->identity == interface_identity(kept->name) && interface_settings(kept->name, now);
}

/* What is not as the driver left it becomes the setting to keep. */
static void accept_others_changes(struct kept_interface *kept, json_t *said)
{
    int now[INTERFACE_SETTINGS];

    if (!read_settings(kept, now))
        return;
    for (enum interface_setting i = 0; i < INTERFACE_SETTINGS; i++) {
        if (now[i] != kept->left[i] && now[i] != kept->found[i]) {
            SAY(said, "somebody else changed %s from `%s` to `%s`, and it stays so", kept->name,
                spell(i, kept->found[i]).text, spell(i, now[i]).text);
            kept->found[i] = now[i];
        }
        kept->left[i] = now[i];
    }
    if (now[INTERFACE_UP] && !kept->found[INTERFACE_UP] &&
        kept->uses != interface_uses(kept->name)) {
        SAY(said, "%s was down, but stays up, since somebody seems to have put it to use",
            kept->name);
        kept->found[INTERFACE_UP] = true;
    }
}

/* False if the kernel refused. */
static bool put_back(const struct kept_interface *kept, bool stay_up, json_t *said)
{
    const char *name = kept->name;
    int now[INTERFACE_SETTINGS];
    bool exists = read_settings(kept, now), done = true;

    for (enum interface_setting i = 0; exists && i < INTERFACE_SETTINGS; i++) {
        if (now[i] == kept->found[i])
            continue;
        if (stay_up && i == INTERFACE_UP && now[i]) {
            SAY(said, "DPDK's driver brought %s up; it goes down again after the run", name);
            continue;
        }
        int rc = interface_change(name, i, kept->found[i]);

        if (rc)
            SAY(said,
                "DPDK's driver set %s to `%s`, which cannot be undone (%s); as root, run "
                "`ip link set %s %s`",
                name, spell(i, now[i]).text, strerror(-rc), name, spell(i, kept->found[i]).text);
        else
            SAY(said, "DPDK's driver had set %s to `%s`; it is back at `%s`", name,
                spell(i, now[i]).text, spell(i, kept->found[i]).text);
        done &= !rc;
    }
    return done;
}

/* Returns whether every interface is as it should be. */
static bool put_all_back(struct restore_state *state, bool stay_up, json_t *said)
{
    bool done = true;

    EACH_KEPT (kept, state) {
        if (!kept->driven || !state->driver_at_work)
            accept_others_changes(kept, said);
        if (kept->driven)
            done &= put_back(kept, stay_up, said);
        if (stay_up && read_settings(kept, kept->left))
            kept->uses = interface_uses(kept->name);
    }
    state->driver_at_work = false;
    return done;
}

static void add_interface(struct restore_state *state, const char *name, bool driven)
{
    struct kept_interface added = {
        "", interface_identity(name), interface_uses(name), driven, { 0 }, { 0 }
    };

    EACH_KEPT (kept, state)
        if (!strcmp(kept->name, name))
            return;
    if (!interface_settings(name, added.found))
        return;
    g_strlcpy(added.name, name, sizeof(added.name));
    memcpy(added.left, added.found, sizeof(added.left));
    /* What mlx5 is known to do, in case we die before we have seen what it did. */
    if (driven) {
        added.left[INTERFACE_UP] = true;
        added.left[INTERFACE_PROMISC] = added.left[INTERFACE_ALLMULTICAST] = false;
    }
    state->interfaces[state->count++] = added;
}

int restore_open(const struct runtime *runtime, const struct testbed *testbed,
                 const struct host_conf *host, struct restore **made, struct error *err)
{
    struct restore *restore = *made = g_new0(struct restore, 1);
    struct restore_state *state = &restore->state;
    struct device device;

    restore->fd = -1;
    state->driver_at_work = true;
    g_strlcpy(state->boot, boot_id().text, sizeof(state->boot));
    /* The PCI ports go first, since one's interface may be a NIC's too. */
    for (int driven = 1; driven >= 0; driven--) {
        for (size_t i = 0; i < device_count(host); i++) {
            device_find(testbed, host, i, &device);
            if ((device.kind == DEVICE_PCI_PORT) != driven)
                continue;
            add_interface(state, device.interface.text, driven);
            for (size_t m = 0; m < device.member_count; m++)
                add_interface(state, device.members[m].text, driven);
        }
    }
    if (!state->interfaces[0].driven)
        return 0;
    restore->path = file_name(runtime, "XXXXXX");
    restore->fd = mkostemp(restore->path, O_CLOEXEC);
    if (restore->fd < 0 || flock(restore->fd, LOCK_EX) || !save(restore))
        return error_set(err, -EIO, "cannot keep the interfaces' settings in %.200s: %s",
                         restore->path, strerror(errno));
    return 0;
}

bool restore_found_one_down(const struct restore *restore)
{
    EACH_KEPT (kept, &restore->state)
        if (kept->driven && !kept->found[INTERFACE_UP])
            return true;
    return false;
}

void restore_ports_opened(struct restore *restore, json_t *said)
{
    put_all_back(&restore->state, true, said);
    save(restore);
}

void restore_ports_closing(struct restore *restore, json_t *said)
{
    if (!restore || restore->state.driver_at_work)
        return;
    EACH_KEPT (kept, &restore->state)
        accept_others_changes(kept, said);
    restore->state.driver_at_work = true;
    save(restore);
}

void restore_close(struct restore *restore, json_t *said)
{
    if (!restore)
        return;
    put_all_back(&restore->state, false, said);
    if (restore->fd >= 0) {
        unlink(restore->path);
        close(restore->fd);
    }
    g_free(restore->path);
    g_free(restore);
}

/* An empty file is one that its primary is about to lock. One that we cannot act on is kept. */
static void finish_for(const char *path, bool just_died, json_t *said)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    struct restore_state state;
    struct stat file;

    if (fd < 0)
        return;
    if (!flock(fd, LOCK_EX | LOCK_NB) && !fstat(fd, &file) && file.st_uid == geteuid() &&
        file.st_nlink && file.st_size) {
        bool counts = read(fd, &state, sizeof(state)) == sizeof(state) &&
                      state.count <= INTERFACES_MAX &&
                      !strncmp(state.boot, boot_id().text, sizeof(state.boot));

        state.driver_at_work = counts && just_died && state.driver_at_work;
        if (!counts || put_all_back(&state, false, said))
            unlink(path);
    }
    close(fd);
}

void restore_after_crashes(const struct runtime *runtime, bool just_died, json_t *said)
{
    g_autofree char *pattern = file_name(runtime, "*");
    glob_t files;

    if (glob(pattern, 0, NULL, &files))
        return;
    for (size_t i = 0; i < files.gl_pathc; i++)
        finish_for(files.gl_pathv[i], just_died, said);
    globfree(&files);
}
