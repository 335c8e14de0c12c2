#include "common/machine/interface.h"

#include <errno.h>
#include <libmnl/libmnl.h>
#include <linux/if_vlan.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "common/machine/counter_names.h"

static const short flag_bits[] = { [INTERFACE_UP] = IFF_UP,
                                   [INTERFACE_PROMISC] = IFF_PROMISC,
                                   [INTERFACE_ALLMULTICAST] = IFF_ALLMULTI };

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
    return *name && g_strlcpy(request->ifr_name, name, IFNAMSIZ) < IFNAMSIZ &&
           ask(command, request);
}

static bool ask_ethtool(const char *name, void *command)
{
    return ask_about(name, SIOCETHTOOL, &(struct ifreq){ .ifr_data = command });
}

/* This and the next read sysfs for an interface that only a tree in $ANYTEST_SYSFS has. */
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

bool interface_settings(const char *name, int values[INTERFACE_SETTINGS])
{
    struct ifreq request = { 0 };

    if (!ask_about(name, SIOCGIFFLAGS, &request))
        return false;
    values[INTERFACE_MTU] = (int)interface_mtu(name);
    for (size_t flag = INTERFACE_UP; flag < INTERFACE_SETTINGS; flag++)
        values[flag] = !!(request.ifr_flags & flag_bits[flag]);
    return true;
}

int interface_change(const char *name, enum interface_setting setting, int value)
{
    struct ifreq request = { .ifr_mtu = value };

    if (setting == INTERFACE_MTU)
        return ask_about(name, SIOCSIFMTU, &request) ? 0 : -errno;
    if (!ask_about(name, SIOCGIFFLAGS, &request))
        return -errno;
    request.ifr_flags =
        (short)((request.ifr_flags & ~flag_bits[setting]) | (value ? flag_bits[setting] : 0));
    return ask_about(name, SIOCSIFFLAGS, &request) ? 0 : -errno;
}

static uint32_t digest_bytes(uint32_t sum, const void *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        sum = sum * 257 + ((const uint8_t *)bytes)[i];
    return sum;
}

uint32_t interface_identity(const char *name)
{
    struct ifreq request = { 0 };

    ask_about(name, SIOCGIFHWADDR, &request);
    return digest_bytes(if_nametoindex(name), request.ifr_hwaddr.sa_data, ETH_ALEN);
}

struct address_digest {
    uint32_t index, sum;
};

static int digest_attribute(const struct nlattr *part, void *sum)
{
    if (mnl_attr_get_type(part) == IFA_ADDRESS)
        *(uint32_t *)sum = digest_bytes(*(uint32_t *)sum, mnl_attr_get_payload(part),
                                        mnl_attr_get_payload_len(part));
    return MNL_CB_OK;
}

/* Leaves out the IPv6 addresses that the kernel makes by itself once an interface is up. */
static int digest_address(const struct nlmsghdr *message, void *context)
{
    const struct ifaddrmsg *head = mnl_nlmsg_get_payload(message);
    struct address_digest *digest = context;

    if (head->ifa_index != digest->index ||
        (head->ifa_family == AF_INET6 && (head->ifa_scope || !(head->ifa_flags & IFA_F_PERMANENT))))
        return MNL_CB_OK;
    return mnl_attr_parse(message, sizeof(*head), digest_attribute, &digest->sum);
}

uint32_t interface_uses(const char *name)
{
    struct address_digest digest = {
        if_nametoindex(name), g_str_hash(sysfs_line("class/net/%s/carrier_down_count", name).text)
    };
    struct mnl_socket *link = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC);
    g_auto(GStrv) files = sysfs_list("class/net/%s", name);
    uint32_t buffer[8192];
    struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);

    request->nlmsg_type = RTM_GETADDR;
    request->nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP;
    mnl_nlmsg_put_extra_header(request, sizeof(struct ifaddrmsg));
    ssize_t size = link ? mnl_socket_sendto(link, request, request->nlmsg_len) : 0;

    while (size > 0 && (size = mnl_socket_recvfrom(link, buffer, sizeof(buffer))) > 0)
        size = mnl_cb_run(buffer, (size_t)size, 0, 0, digest_address, &digest);
    g_clear_pointer(&link, mnl_socket_close);
    for (char **file = files; *file; file++)
        digest.sum += g_str_has_prefix(*file, "upper_") ? g_str_hash(*file) : 0;
    return digest.sum;
}

uint32_t interface_vlan(const char *name)
{
    struct vlan_ioctl_args request = { .cmd = GET_VLAN_VID_CMD };

    /* Asking this of an interface that is no VLAN would load the 8021q module. */
    if (strcmp(sysfs_line("class/net/%s/uevent", name).text, "DEVTYPE=vlan") != 0)
        return 0;
    g_strlcpy(request.device1, name, sizeof(request.device1));
    return ask(SIOCGIFVLAN, &request) ? (uint32_t)request.u.VID : 0;
}

struct ethtool_drvinfo interface_driver(const char *name)
{
    struct ethtool_drvinfo info = { .cmd = ETHTOOL_GDRVINFO };

    ask_ethtool(name, &info);
    return info;
}

struct ethtool_row {
    char name[ETH_GSTRING_LEN + 1];
    int64_t count;
};

/* NOLINTBEGIN(clang-analyzer-unix.Malloc): it does not see what g_autofree frees. */
/* Up to a row with no name. */
static struct ethtool_row *read_rows(const char *name)
{
    uint32_t count = interface_driver(name).n_stats;
    /* The kernel writes as many as there are by then, and added channels bring thousands. */
    size_t room = count ? (size_t)count + 65536 : 0;
    g_autofree struct ethtool_gstrings *names = g_malloc0(sizeof(*names) + room * ETH_GSTRING_LEN);
    g_autofree struct ethtool_stats *stats =
        g_malloc0(sizeof(*stats) + room * sizeof(*stats->data));

    *names = (struct ethtool_gstrings){ ETHTOOL_GSTRINGS, ETH_SS_STATS, count };
    *stats = (struct ethtool_stats){ ETHTOOL_GSTATS, count };
    bool answered = count && ask_ethtool(name, names) && ask_ethtool(name, stats) &&
                    names->len == stats->n_stats;
    struct ethtool_row *rows = g_new0(struct ethtool_row, stats->n_stats + 1), *row = rows;

    for (size_t i = 0; answered && i < stats->n_stats; i++, row += *row->name != '\0') {
        memcpy(row->name, names->data + i * ETH_GSTRING_LEN, ETH_GSTRING_LEN);
        row->count = (int64_t)(stats->data[i] & INT64_MAX);
    }
    return rows;
}

void interface_counts(const char *name, const char *const *rows, size_t count, int64_t *counts)
{
    g_autofree struct ethtool_row *all = read_rows(name);

    for (size_t i = 0; i < count; i++) {
        counts[i] = -1;
        for (const struct ethtool_row *row = all; *row->name; row++)
            if (!strcmp(row->name, rows[i]))
                counts[i] = row->count;
    }
}

static json_t *rows_where(const char *name, bool (*is_wanted)(const char *row))
{
    g_autofree struct ethtool_row *all = read_rows(name);
    json_t *counters = json_object();

    for (const struct ethtool_row *row = all; *row->name; row++)
        if (is_wanted(row->name))
            json_object_set_new(counters, row->name, json_integer(row->count));
    return counters;
}

static bool is_of_flow_control(const char *row)
{
    return strstr(row, "pause") || strstr(row, "pfc") || strstr(row, "xoff") ||
           g_pattern_match_simple("?x_prio?_*", row);
}

static bool is_known(const char *row)
{
    return counter_named(row);
}

json_t *interface_pause_counters(const char *name)
{
    return rows_where(name, is_of_flow_control);
}

json_t *interface_known_counters(const char *name)
{
    return rows_where(name, is_known);
}

/* NOLINTEND(clang-analyzer-unix.Malloc) */
