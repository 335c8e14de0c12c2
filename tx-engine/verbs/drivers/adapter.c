#include "tx-engine/verbs/drivers/adapter.h"

#include <errno.h>
#include <glib.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/machine/device.h"
#include "common/machine/verbs_device.h"

#define CQ_ENTRIES 16384U
#define GID_INDEX_MAX 255 /* an address vector holds one byte */

int adapter_open(struct adapter *adapter, const struct nic_conf *conf, struct error *err)
{
    *adapter = (struct adapter){ .conf = conf, .context = verbs_device_open(conf->device, err) };
    if (!adapter->context)
        return -ENODEV;

    int status = ibv_query_device(adapter->context, &adapter->limits);

    if (status)
        return error_set(err, -EIO, "cannot query %s: %s", conf->device, strerror(status));
    if (conf->port < 1 || conf->port > adapter->limits.phys_port_cnt)
        return error_set(err, -ENODEV, "%s has no port %u; set `port` between 1 and %u",
                         conf->device, conf->port, adapter->limits.phys_port_cnt);
    adapter->pd = ibv_alloc_pd(adapter->context);
    if (!adapter->pd)
        return error_set(err, -EIO, "cannot make a protection domain on %s: %s", conf->device,
                         strerror(errno));
    return 0;
}

void adapter_close(struct adapter *adapter)
{
    adapter_release(adapter);
    g_clear_pointer(&adapter->pd, ibv_dealloc_pd);
    g_clear_pointer(&adapter->context, ibv_close_device);
}

static int check_port(const struct ibv_port_attr *port, uint32_t mtu_bytes, struct error *err)
{
    uint32_t active_bytes = 128U << port->active_mtu;

    if (port->link_layer != IBV_LINK_LAYER_ETHERNET)
        return error_set(err, -EINVAL, "its link is InfiniBand; RoCE needs an Ethernet port");
    if (port->state != IBV_PORT_ACTIVE)
        return error_set(err, -ENETDOWN, "its port is %s; check the cable and `ip link`",
                         ibv_port_state_str(port->state));
    if (mtu_bytes > active_bytes)
        return error_set(err, -EMSGSIZE,
                         "it carries a RoCE MTU of %u, not %u; lower `mtu`, or raise its "
                         "interface's MTU to %u or more",
                         active_bytes, mtu_bytes, mtu_bytes + ROCE_HEADERS_MAX);
    return 0;
}

static int read_mac(const char *interface, struct roce_mac *mac, struct error *err)
{
    struct ifreq request = { 0 };
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    int status = 0;

    g_strlcpy(request.ifr_name, interface, sizeof(request.ifr_name));
    if (fd < 0 || ioctl(fd, SIOCGIFHWADDR, &request) < 0)
        status = error_set(err, -ENODEV,
                           "cannot read the MAC of interface %s: %s; run in its network namespace",
                           interface, strerror(errno));
    memcpy(mac->bytes, request.ifr_hwaddr.sa_data, sizeof(mac->bytes));
    if (fd >= 0)
        close(fd);
    return status;
}

static int find_gid(struct adapter *adapter, const struct roce_ip *ip, struct error *err)
{
    struct device device = { .rdma = sysfs_text_of(adapter->conf->device),
                             .port = adapter->conf->port };
    struct gid gid;
    char text[ROCE_IP_TEXT_MAX];

    if (!device_gid_of(&device, ip, &gid) || !gid.roce_v2 || gid.index > GID_INDEX_MAX)
        return error_set(
            err, -EADDRNOTAVAIL,
            "it has no RoCEv2 GID for %s; give the testbed an address of its interface "
            "(`ibv_devinfo -v` lists them)",
            roce_ip_format(ip, text));
    adapter->gid_index = (uint8_t)gid.index;
    return read_mac(gid.interface.text, &adapter->mac, err);
}

int adapter_bind(struct adapter *adapter, const struct roce_ip *ip, uint32_t mtu_bytes,
                 struct error *err)
{
    struct ibv_port_attr port;
    int status;

    if (roce_ip_is_set(ip) && roce_ip_equal(&adapter->ip, ip))
        return 0;
    status = ibv_query_port(adapter->context, (uint8_t)adapter->conf->port, &port);
    if (status)
        return error_set(err, -EIO, "cannot query its port: %s", strerror(status));
    status = check_port(&port, mtu_bytes, err);
    if (status == 0)
        status = find_gid(adapter, ip, err);
    if (status == 0)
        adapter->ip = *ip;
    return status;
}

int adapter_provide_buffer(struct adapter *adapter, uint32_t group, uint32_t bytes,
                           struct error *err)
{
    struct adapter_buffer *buffer = &adapter->buffers[group];
    size_t length = max_u64(bytes, 1);
    void *memory;

    if (buffer->mr)
        return 0;
    memory = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return error_set(err, -ENOMEM, "no memory for a buffer of %u bytes; lower `message`",
                         bytes);
    buffer->bytes = memory;
    buffer->mapped_bytes = length;
    buffer->mr =
        ibv_reg_mr(adapter->pd, memory, length,
                   IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ);
    if (!buffer->mr)
        return error_set(err, -ENOMEM,
                         "cannot register %u bytes: %s; raise `ulimit -l` or lower `message`",
                         bytes, strerror(errno));
    return 0;
}

static int add_cq(struct adapter *adapter, uint32_t least_entries, struct error *err)
{
    uint32_t entries =
        (uint32_t)max_u64(least_entries, min_u64(CQ_ENTRIES, (uint32_t)adapter->limits.max_cqe));
    struct ibv_cq **cqs = adapter->cqs =
        g_renew(struct ibv_cq *, adapter->cqs, adapter->cq_count + 1);

    cqs[adapter->cq_count] = ibv_create_cq(adapter->context, (int)entries, NULL, NULL, 0);
    if (!cqs[adapter->cq_count])
        return error_set(err, -ENOMEM,
                         "cannot make a CQ of %u entries: %s; raise `ulimit -l`, or lower `qps` "
                         "or `depth`",
                         entries, strerror(errno));
    adapter->cq_count++;
    adapter->cq_room = entries;
    return 0;
}

int adapter_claim_cq(struct adapter *adapter, uint32_t entries, struct ibv_cq **cq,
                     struct error *err)
{
    if (!adapter->cq_count || entries > adapter->cq_room) {
        int status = add_cq(adapter, entries, err);

        if (status < 0)
            return status;
    }
    adapter->cq_room -= entries;
    *cq = adapter->cqs[adapter->cq_count - 1];
    return 0;
}

void adapter_release(struct adapter *adapter)
{
    for (uint32_t i = 0; i < adapter->cq_count; i++)
        ibv_destroy_cq(adapter->cqs[i]);
    g_free((void *)adapter->cqs);
    for (size_t i = 0; i < ARRAY_SIZE(adapter->buffers); i++) {
        struct adapter_buffer *buffer = &adapter->buffers[i];

        if (buffer->mr)
            ibv_dereg_mr(buffer->mr);
        if (buffer->bytes)
            munmap(buffer->bytes, buffer->mapped_bytes);
    }
    *adapter = (struct adapter){
        .conf = adapter->conf,
        .context = adapter->context,
        .pd = adapter->pd,
        .limits = adapter->limits,
    };
}
