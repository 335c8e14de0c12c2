/* Which devices and addresses a draft uses. */
#include "primary/orchestrator/doctor/draft.h"

#define SEARCH_BITS 12U /* of the subnet's top, in which spare addresses are sought */
#define TOP_KEPT 4U     /* the broadcast address, and those where routers often sit */

static struct roce_ip with_low_bits(struct roce_ip address, unsigned count, bool set)
{
    for (unsigned bit = 0; bit < count && bit < 8 * sizeof(address); bit++) {
        uint8_t *byte = &address.bytes[sizeof(address.bytes) - 1 - bit / 8];

        *byte = (uint8_t)((*byte & ~(1U << bit % 8)) | (unsigned)set << bit % 8);
    }
    return address;
}

static bool covers(struct roce_ip network, unsigned host_bits, const struct roce_ip *other)
{
    struct roce_ip theirs = with_low_bits(*other, host_bits, false);
    bool same_family = address_bits(&network) == address_bits(other);

    network = with_low_bits(network, host_bits, false);
    return same_family && roce_ip_equal(&network, &theirs);
}

bool subnet_holds(const struct roce_device *device, const struct roce_ip *other)
{
    return covers(device->address, device->host_bits, other);
}

const struct roce_ip *subnet_gateway(const struct roce_device *device, const struct roce_ip *other)
{
    const struct gateway_route *best = NULL;

    EACH (route, device->routes)
        if (covers(route->network, route->host_bits, other) &&
            (!best || route->host_bits < best->host_bits))
            best = route;
    return best ? &best->gateway : NULL;
}

uint32_t subnet_spare(const struct roce_device *device, const struct used_address *used,
                      uint32_t wanted, struct roce_ip *first)
{
    unsigned bits = device->host_bits, searched = bits < SEARCH_BITS ? bits : SEARCH_BITS;
    struct roce_ip base =
        with_low_bits(with_low_bits(device->address, bits, true), searched, false);
    uint32_t run = 0, longest = 0, size = 1U << searched;

    for (uint32_t at = size - (size > 4 * TOP_KEPT ? TOP_KEPT : 1); at > 1 && longest < wanted;) {
        struct roce_ip address = roce_ip_add(&base, --at);

        run = FIND(other, used, roce_ip_equal(&other->ip, &address)) ? 0 : run + 1;
        if (run > longest) {
            longest = run;
            *first = address;
        }
    }
    return longest;
}

/* Higher bits count for more; 0 rules it out. `tester` is NULL until one has been chosen. */
static uint64_t merit_of(const struct roce_device *device, const struct roce_device *tester)
{
    const bool traits[] = {
        device->up,
        tester && subnet_holds(tester, &device->address),
        tester && subnet_gateway(device, &tester->address),
        tester && text_is(device->name, tester->name),
        tester && device->settings[LINK_VLAN] == tester->settings[LINK_VLAN],
        roce_ip_is_v4(&device->address),
    };
    uint64_t merit = 1;

    if (tester &&
        (device->roce_off || address_bits(&device->address) != address_bits(&tester->address)))
        return 0;
    for (size_t i = 0; i < ARRAY_SIZE(traits); i++)
        merit = merit << 1 | traits[i];
    merit = merit << 32 | (uint32_t)(device->settings[LINK_SPEED_BPS] / 1000000);
    merit =
        merit << 16 | (device->settings[LINK_MTU] > 0 ? (uint16_t)device->settings[LINK_MTU] : 0U);
    return merit << 1 | device->roce_off; /* it cannot keep RoCE from the tester */
}

const char *draft_choose(const struct draft_host *hosts, struct draft_host *last)
{
    const struct draft_host *tester = FIND(host, hosts, host->device);
    uint64_t best = 0;

    EACH (device, last->devices) {
        uint64_t merit = merit_of(device, tester ? tester->device : NULL);

        if (merit > best && !FIND(host, hosts,
                                  host != last && host->device &&
                                      roce_ip_equal(&host->device->address, &device->address))) {
            best = merit;
            last->device = device;
        }
    }
    if (last->device)
        return NULL;
    return !last->devices ? "it has no RDMA device with a RoCE v2 address"
           : last->devices->roce_off
               ? "its RoCE is switched off, so it can only be the tester, the first host"
               : "its RoCE addresses are an earlier host's, or of the other IP version";
}
