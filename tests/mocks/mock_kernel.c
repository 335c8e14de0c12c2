/* The mock NIC's side in the kernel: its verbs device, its interfaces, and their counters. */
#include <errno.h>
#include <infiniband/verbs.h>
#include <linux/ethtool.h>
#include <linux/if_packet.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/mocks/mock_nic.h"

static int query_clock(struct ibv_context *context, struct ibv_values_ex *values)
{
    (void)context;
    values->raw_clock = (struct timespec){ .tv_nsec = (long)mock_read_ticks() };
    return 0;
}

struct ibv_device **ibv_get_device_list(int *num_devices)
{
    static struct ibv_device device = { .name = "mlx5_0" };
    static struct ibv_device *devices[] = { &device, NULL };

    if (num_devices)
        *num_devices = mock_has("clock=verbs");
    return devices + !mock_has("clock=verbs");
}

void ibv_free_device_list(struct ibv_device **list)
{
    (void)list;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    static struct verbs_context verbs = { .query_rt_values = query_clock, .sz = sizeof(verbs) };

    verbs.context.device = device;
    verbs.context.abi_compat = __VERBS_ABI_IS_EXTENDED; /* NOLINT(performance-no-int-to-ptr) */
    return &verbs.context;
}

int ibv_close_device(struct ibv_context *context)
{
    (void)context;
    return 0;
}

static int ask(const char *interface, unsigned long command, struct ifreq *request)
{
    int fd = socket(AF_INET, SOCK_DGRAM, 0);

    snprintf(request->ifr_name, sizeof(request->ifr_name), "%s", interface);

    int rc = ioctl(fd, command, request) ? -errno : 0;

    close(fd);
    return rc;
}

/* mlx5_dev_set_mtu() */
int mock_set_mtu(const char *interface, int mtu)
{
    struct ifreq request = { 0 };

    if (!ask(interface, SIOCGIFMTU, &request) && request.ifr_mtu == mtu)
        return 0;
    mock_log("set_mtu %s %d\n", interface, mtu);
    request.ifr_mtu = mtu;
    return ask(interface, SIOCSIFMTU, &request);
}

/* mlx5_set_flags() */
int mock_set_flag(const char *interface, int flag, bool on)
{
    struct ifreq request = { 0 };
    int rc = ask(interface, SIOCGIFFLAGS, &request);

    request.ifr_flags = (short)(on ? request.ifr_flags | flag : request.ifr_flags & ~flag);
    return rc ? rc : ask(interface, SIOCSIFFLAGS, &request);
}

/* The kernel's driver gives an interface's further MACs to the NIC. */
int setsockopt(int fd, int level, int optname, const void *optval, socklen_t optlen)
{
    const struct packet_mreq *request = optval;
    bool adds_mac = level == SOL_PACKET && optname == PACKET_ADD_MEMBERSHIP &&
                    request->mr_type == PACKET_MR_UNICAST;

    for (uint16_t id = 0; adds_mac && id < MOCK_PORTS; id++)
        if (request->mr_ifindex == (int)if_nametoindex(mock_interface(id)))
            memcpy(&mock_ports[id].second_mac, request->mr_address, RTE_ETHER_ADDR_LEN);
    return (int)syscall(SYS_setsockopt, fd, level, optname, optval, optlen);
}

/* Interface N's only counter rises by N thousand once RoCE is sent. False: not our question. */
static bool answer_ethtool(const struct ifreq *request, const char *counter)
{
    unsigned number = (unsigned)(request->ifr_name[strlen(request->ifr_name) - 1] - '0');
    void *data = request->ifr_data;

    switch (*(const uint32_t *)data) {
    case ETHTOOL_GDRVINFO:
        ((struct ethtool_drvinfo *)data)->n_stats = 1;
        return true;
    case ETHTOOL_GSTRINGS:
        memcpy(((struct ethtool_gstrings *)data)->data, counter, strlen(counter) + 1);
        return true;
    case ETHTOOL_GSTATS:
        ((struct ethtool_stats *)data)->data[0] =
            mock_ports && mock_ports->has_sent ? 1000 * number : 0;
        return true;
    default:
        return false;
    }
}

int ioctl(int fd, unsigned long request, ...)
{
    va_list arguments;

    va_start(arguments, request);

    struct ifreq *argument = va_arg(arguments, struct ifreq *);

    va_end(arguments);
    if (request == SIOCETHTOOL && !strncmp(argument->ifr_name, "member", strlen("member")) &&
        answer_ethtool(argument, "tx_bytes_phy"))
        return 0;
    if (request == SIOCETHTOOL && mock_has("discards") &&
        answer_ethtool(argument, "rx_discards_phy"))
        return 0;
    return (int)syscall(SYS_ioctl, fd, request, argument);
}
