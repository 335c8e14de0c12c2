#include "common/machine/interface.h"

#include <errno.h>
#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/if_addr.h>
#include <linux/if_vlan.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/machine/pauses.h"
#include "common/roce/address.h"
#include "common/util/base.h"

static const struct {
    const char *key;
    short bit;
} flags[] = { { "up", IFF_UP }, { "promisc", IFF_PROMISC }, { "allmulticast", IFF_ALLMULTI } };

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

json_t *interface_settings(const char *name)
{
    struct ifreq request = { 0 };

    if (!ask_about(name, SIOCGIFFLAGS, &request))
        return NULL;
    json_t *settings = json_pack("{sI}", "mtu", (json_int_t)interface_mtu(name));

    for (size_t i = 0; i < ARRAY_SIZE(flags); i++)
        json_object_set_new(settings, flags[i].key, json_boolean(request.ifr_flags & flags[i].bit));
    return settings;
}

int interface_change(const char *name, const char *key, const json_t *value)
{
    struct ifreq request = { .ifr_mtu = (int)json_integer_value(value) };

    if (!strcmp(key, "mtu"))
        return ask_about(name, SIOCSIFMTU, &request) ? 0 : -errno;
    if (!ask_about(name, SIOCGIFFLAGS, &request))
        return -errno;
    for (size_t i = 0; i < ARRAY_SIZE(flags); i++)
        if (!strcmp(key, flags[i].key))
            request.ifr_flags = (short)(json_is_true(value) ? request.ifr_flags | flags[i].bit
                                                            : request.ifr_flags & ~flags[i].bit);
    return ask_about(name, SIOCSIFFLAGS, &request) ? 0 : -errno;
}

struct sysfs_text interface_identity(const char *name)
{
    struct ifreq request = { 0 };
    struct sysfs_text identity;
    struct roce_mac mac;
    char text[ROCE_MAC_TEXT_MAX];

    ask_about(name, SIOCGIFHWADDR, &request);
    memcpy(&mac, request.ifr_hwaddr.sa_data, sizeof(mac));
    snprintf(identity.text, sizeof(identity.text), "%u %s", if_nametoindex(name),
             roce_mac_format(&mac, text));
    return identity;
}

/* Not those that the kernel makes by itself once an interface is up. */
static void add_ipv6_addresses(const char *name, json_t *uses)
{
    FILE *table = fopen("/proc/net/if_inet6", "re");
    char address[33], scope[3], kind[9], owner[IFNAMSIZ];

    if (!table)
        return;
    while (fscanf(table, "%32s %*s %*s %2s %8s %15s", address, scope, kind, owner) == 4)
        if (!strcmp(owner, name) && !strcmp(scope, "00") &&
            strtoul(kind, NULL, 16) & IFA_F_PERMANENT)
            json_array_append_new(uses, json_string(address));
    fclose(table);
}

static void add_ipv4_addresses(const char *name, json_t *uses)
{
    struct ifaddrs *all;

    if (getifaddrs(&all))
        return;
    for (const struct ifaddrs *at = all; at; at = at->ifa_next)
        if (at->ifa_addr && at->ifa_addr->sa_family == AF_INET && !strcmp(at->ifa_name, name))
            json_array_append_new(
                uses, json_integer(((const struct sockaddr_in *)at->ifa_addr)->sin_addr.s_addr));
    freeifaddrs(all);
}

json_t *interface_uses(const char *name)
{
    json_t *uses = json_pack("[s]", sysfs_line("class/net/%s/carrier_down_count", name).text);
    json_t *files = sysfs_names("class/net/%s", name), *file;
    size_t i;

    json_array_foreach (files, i, file)
        if (!strncmp(json_string_value(file), "upper_", strlen("upper_")))
            json_array_append(uses, file);
    json_decref(files);
    add_ipv4_addresses(name, uses);
    add_ipv6_addresses(name, uses);
    return uses;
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
