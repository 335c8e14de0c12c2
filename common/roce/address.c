#include "common/roce/address.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/roce/layers.h"

struct roce_ip roce_ip_add(const struct roce_ip *ip, uint32_t steps)
{
    struct roce_ip sum = *ip;
    int first = roce_ip_is_v4(ip) ? 12 : 0; /* a carry never changes the family */
    uint64_t carry = steps;

    for (int i = 15; i >= first && carry; i--) {
        carry += sum.bytes[i];
        sum.bytes[i] = (uint8_t)carry;
        carry >>= 8;
    }
    return sum;
}

int roce_ip_parse(const char *text, struct roce_ip *ip)
{
    uint8_t bytes[sizeof(ip->bytes)];

    if (inet_pton(AF_INET, text, bytes) == 1)
        ipv4_load_address(bytes, ip);
    else if (inet_pton(AF_INET6, text, bytes) == 1)
        memcpy(ip->bytes, bytes, sizeof(bytes));
    else
        return -EINVAL;
    return 0;
}

int roce_mac_parse(const char *text, struct roce_mac *mac)
{
    struct roce_mac parsed;

    if (strlen(text) != ROCE_MAC_TEXT_MAX - 1 || (text[2] != ':' && text[2] != '-'))
        return -EINVAL;
    for (size_t i = 0; i < sizeof(parsed.bytes); i++) {
        const char *pair = text + 3 * i;

        if (!isxdigit((unsigned char)pair[0]) || !isxdigit((unsigned char)pair[1]) ||
            (pair[2] && pair[2] != text[2]))
            return -EINVAL;
        parsed.bytes[i] = (uint8_t)strtoul(pair, NULL, 16);
    }
    *mac = parsed;
    return 0;
}

const char *roce_ip_format(const struct roce_ip *ip, char text[ROCE_IP_TEXT_MAX])
{
    if (roce_ip_is_v4(ip))
        inet_ntop(AF_INET, ip->bytes + 12, text, ROCE_IP_TEXT_MAX);
    else
        inet_ntop(AF_INET6, ip->bytes, text, ROCE_IP_TEXT_MAX);
    return text;
}

const char *roce_mac_format(const struct roce_mac *mac, char text[ROCE_MAC_TEXT_MAX])
{
    const uint8_t *b = mac->bytes;

    snprintf(text, ROCE_MAC_TEXT_MAX, "%02x:%02x:%02x:%02x:%02x:%02x", b[0], b[1], b[2], b[3], b[4],
             b[5]);
    return text;
}
