/* The mock NIC's side in the kernel: its verbs device, and the counters of a bond's members. */
#include <infiniband/verbs.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdarg.h>
#include <sys/ioctl.h>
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

/* "memberN" has sent N thousand bytes more each time that it is asked. */
static int answer_ethtool(const struct ifreq *request)
{
    static uint64_t sent_bytes[10];
    unsigned member = (unsigned)(request->ifr_name[strlen("member")] - '0');
    void *data = request->ifr_data;

    switch (*(const uint32_t *)data) {
    case ETHTOOL_GDRVINFO:
        ((struct ethtool_drvinfo *)data)->n_stats = 1;
        return 0;
    case ETHTOOL_GSTRINGS:
        memcpy(((struct ethtool_gstrings *)data)->data, "tx_bytes_phy", sizeof("tx_bytes_phy"));
        return 0;
    case ETHTOOL_GSTATS:
        sent_bytes[member] += UINT64_C(1000) * member;
        ((struct ethtool_stats *)data)->data[0] = sent_bytes[member];
        return 0;
    default:
        return -1;
    }
}

int ioctl(int fd, unsigned long request, ...)
{
    va_list arguments;

    va_start(arguments, request);

    struct ifreq *argument = va_arg(arguments, struct ifreq *);

    va_end(arguments);
    if (request == SIOCETHTOOL && !strncmp(argument->ifr_name, "member", strlen("member")))
        return answer_ethtool(argument);
    return (int)syscall(SYS_ioctl, fd, request, argument);
}
