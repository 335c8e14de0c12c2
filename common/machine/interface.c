#include "common/machine/interface.h"

#include <linux/ethtool.h>
#include <linux/if_vlan.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/machine/pauses.h"

/* Unlike sysfs, which shows the namespace that mounted it, a socket sees our own. */
static bool ask(unsigned long command, void *argument)
{
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    bool answered = fd >= 0 && !ioctl(fd, command, argument);

    if (fd >= 0)
        close(fd);
    return answered;
}

static bool ask_about(const char *name, unsigned long command, struct ifreq *request)
{
    if (!*name || strlen(name) >= IFNAMSIZ)
        return false;
    memcpy(request->ifr_name, name, strlen(name) + 1);
    return ask(command, request);
}

static bool ask_ethtool(const char *name, void *command)
{
    return ask_about(name, SIOCETHTOOL, &(struct ifreq){ .ifr_data = command });
}

int64_t interface_mtu(const char *name)
{
    struct ifreq request = { 0 };

    return ask_about(name, SIOCGIFMTU, &request) ? request.ifr_mtu
                                                 : sysfs_number("class/net/%s/mtu", name);
}

bool interface_is_up(const char *name)
{
    struct ifreq request = { 0 };

    if (ask_about(name, SIOCGIFFLAGS, &request))
        return request.ifr_flags & IFF_RUNNING;
    return !strcmp(sysfs_line("class/net/%s/operstate", name).text, "up");
}

uint32_t interface_vlan(const char *name)
{
    struct vlan_ioctl_args request = { .cmd = GET_VLAN_VID_CMD };
    const char *dot = strrchr(name, '.');

    /* Only a stacked interface can be a VLAN; asking of others would load the 8021q module. */
    if (!*name || strlen(name) >= IFNAMSIZ ||
        strcmp(sysfs_line("class/net/%s/uevent", name).text, "DEVTYPE=vlan") != 0)
        return 0;
    memcpy(request.device1, name, strlen(name) + 1);
    if (ask(SIOCGIFVLAN, &request))
        return (uint32_t)request.u.VID;
    return dot ? (uint32_t)strtoul(dot + 1, NULL, 10) : 0;
}

static void add_version(json_t *versions, const char *key, char *text, size_t size)
{
    text[size - 1] = '\0';
    if (*text && strcmp(text, "N/A") != 0 && !json_object_get(versions, key))
        json_object_set_new(versions, key, json_string(sysfs_text_of(text).text));
}

void interface_add_versions(const char *name, json_t *versions)
{
    struct ethtool_drvinfo info = { .cmd = ETHTOOL_GDRVINFO };

    if (!ask_ethtool(name, &info))
        return;
    add_version(versions, "driver", info.driver, sizeof(info.driver));
    add_version(versions, "driver_version", info.version, sizeof(info.version));
    add_version(versions, "firmware", info.fw_version, sizeof(info.fw_version));
}

static void keep_wanted(const struct ethtool_gstrings *names, const struct ethtool_stats *stats,
                        bool (*wanted)(const char *row), json_t *counters)
{
    for (size_t i = 0; i < stats->n_stats; i++) {
        char name[ETH_GSTRING_LEN + 1] = "";

        memcpy(name, names->data + i * ETH_GSTRING_LEN, ETH_GSTRING_LEN);
        if (wanted(name))
            json_object_set_new(counters, name,
                                json_integer((json_int_t)(stats->data[i] & INT64_MAX)));
    }
}

json_t *interface_counters(const char *name, bool (*wanted)(const char *row))
{
    struct ethtool_drvinfo info = { .cmd = ETHTOOL_GDRVINFO };
    json_t *counters = json_object();

    if (!ask_ethtool(name, &info) || !info.n_stats)
        return counters;
    /* The kernel writes as many as there are by then, and added channels bring thousands. */
    size_t room = (size_t)info.n_stats + 65536;
    struct ethtool_gstrings *names = calloc(1, sizeof(*names) + room * ETH_GSTRING_LEN);
    struct ethtool_stats *stats = calloc(1, sizeof(*stats) + room * sizeof(*stats->data));

    if (names && stats) {
        *names = (struct ethtool_gstrings){ ETHTOOL_GSTRINGS, ETH_SS_STATS, info.n_stats };
        *stats = (struct ethtool_stats){ ETHTOOL_GSTATS, info.n_stats };
        if (ask_ethtool(name, names) && ask_ethtool(name, stats) && names->len == stats->n_stats)
            keep_wanted(names, stats, wanted, counters);
    }
    free(names);
    free(stats);
    return counters;
}

json_t *interface_pause_counters(const char *name)
{
    return interface_counters(name, pauses_concern);
}
