#include "primary/orchestrator/doctor/subnet.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/util/member.h"

#define IP_BITS 128U
#define V4_BITS 32U
#define SEARCH_BITS 12U /* of the subnet's top, in which spare addresses are sought */
#define TOP_KEPT 4U     /* the broadcast address, and those where routers often sit */

struct roce_ip subnet_address(const json_t *device)
{
    struct roce_ip address = { 0 };

    roce_ip_parse(member_text(device, "address"), &address);
    return address;
}

static unsigned width_of(const struct roce_ip *address)
{
    return roce_ip_is_v4(address) ? V4_BITS : IP_BITS;
}

static unsigned host_bits_of(const json_t *device)
{
    struct roce_ip address = subnet_address(device);
    const json_t *length =
        json_object_get(json_object_get(device, "prefixes"), member_text(device, "address"));

    if (!length || json_integer_value(length) > width_of(&address))
        return 0;
    return width_of(&address) - (unsigned)json_integer_value(length);
}

static struct roce_ip with_low_bits(struct roce_ip address, unsigned count, bool set)
{
    for (unsigned bit = 0; bit < count && bit < IP_BITS; bit++) {
        uint8_t *byte = &address.bytes[sizeof(address.bytes) - 1 - bit / 8];

        *byte = (uint8_t)((*byte & ~(1U << bit % 8)) | (unsigned)set << bit % 8);
    }
    return address;
}

static bool covers(struct roce_ip network, unsigned host_bits, const struct roce_ip *other)
{
    struct roce_ip theirs = with_low_bits(*other, host_bits, false);
    bool same_family = width_of(&network) == width_of(other);

    network = with_low_bits(network, host_bits, false);
    return same_family && roce_ip_equal(&network, &theirs);
}

bool subnet_holds(const json_t *device, const struct roce_ip *other)
{
    return covers(subnet_address(device), host_bits_of(device), other);
}

/* How many bits of `other` the route names; -1 if it leads elsewhere. */
static int route_length(const json_t *route, const struct roce_ip *other)
{
    const char *to = member_text(route, "to"), *slash = strchr(to, '/');
    unsigned width = width_of(other);
    char text[ROCE_IP_TEXT_MAX];
    struct roce_ip network;

    if (!strcmp(to, "default"))
        return !roce_ip_parse(member_text(route, "via"), &network) && width_of(&network) == width
                   ? 0
                   : -1;
    unsigned long length = slash ? strtoul(slash + 1, NULL, 10) : width;

    snprintf(text, sizeof(text), "%.*s", (int)strcspn(to, "/"), to);
    if (length > width || roce_ip_parse(text, &network) ||
        !covers(network, width - (unsigned)length, other))
        return -1;
    return (int)length;
}

const char *subnet_gateway(const json_t *device, const struct roce_ip *other)
{
    const char *gateway = "";
    int longest = -1;
    json_t *route;
    size_t i;

    json_array_foreach (json_object_get(device, "gateways"), i, route) {
        if (route_length(route, other) > longest) {
            longest = route_length(route, other);
            gateway = member_text(route, "via");
        }
    }
    return gateway;
}

static bool is_known(const json_t *devices, const struct roce_ip *address)
{
    char text[ROCE_IP_TEXT_MAX];
    json_t *device, *route;
    size_t i, j;

    roce_ip_format(address, text);
    json_array_foreach (devices, i, device) {
        if (json_object_get(json_object_get(device, "prefixes"), text) ||
            json_object_get(json_object_get(device, "neighbours"), text))
            return true;
        json_array_foreach (json_object_get(device, "gateways"), j, route)
            if (member_is(route, "via", text))
                return true;
    }
    return false;
}

uint32_t subnet_spare(const json_t *device, const json_t *devices, uint32_t wanted,
                      struct roce_ip *first)
{
    unsigned bits = host_bits_of(device), searched = bits < SEARCH_BITS ? bits : SEARCH_BITS;
    struct roce_ip base = with_low_bits(subnet_address(device), bits, true);
    uint32_t run = 0, longest = 0, size = 1U << searched;

    base = with_low_bits(base, searched, false);
    for (uint32_t at = size - (size > 4 * TOP_KEPT ? TOP_KEPT : 1); at > 1 && longest < wanted;) {
        struct roce_ip address = roce_ip_add(&base, --at);

        run = is_known(devices, &address) ? 0 : run + 1;
        if (run > longest) {
            longest = run;
            *first = address;
        }
    }
    return longest;
}
