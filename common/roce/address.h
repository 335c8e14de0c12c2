/* IP and Ethernet addresses. */
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define ROCE_IP_TEXT_MAX 46
#define ROCE_MAC_TEXT_MAX 18

/* As in a GID: IPv4 is ::ffff:a.b.c.d. All zero means none. */
struct roce_ip {
    uint8_t bytes[16];
};

struct roce_mac {
    uint8_t bytes[6];
};

/* An address in registers: each half is its eight bytes, read as little-endian. */
struct roce_ip_words {
    uint64_t high, low;
};

static inline struct roce_ip_words roce_ip_load_words(const uint8_t bytes[16])
{
    uint64_t high, low;

    memcpy(&high, bytes, sizeof(high));
    memcpy(&low, bytes + sizeof(high), sizeof(low));
    return (struct roce_ip_words){ le64toh(high), le64toh(low) };
}

static inline struct roce_ip_words roce_ip_load_v4_words(const uint8_t bytes[4])
{
    uint32_t word;

    memcpy(&word, bytes, sizeof(word));
    return (struct roce_ip_words){ 0, (uint64_t)le32toh(word) << 32 | 0xffff0000 };
}

static inline bool roce_ip_equal(const struct roce_ip *a, const struct roce_ip *b)
{
    return memcmp(a, b, sizeof(*a)) == 0;
}

static inline bool roce_ip_is_set(const struct roce_ip *ip)
{
    return !roce_ip_equal(ip, &(struct roce_ip){ { 0 } });
}

static inline bool roce_ip_is_v4(const struct roce_ip *ip)
{
    return memcmp(ip, "\0\0\0\0\0\0\0\0\0\0\xff\xff", 12) == 0;
}

static inline bool roce_mac_is_set(const struct roce_mac *mac)
{
    return memcmp(mac, &(struct roce_mac){ { 0 } }, sizeof(*mac)) != 0;
}

/* The address `steps` after `ip`. */
struct roce_ip roce_ip_add(const struct roce_ip *ip, uint32_t steps);

/* The parsers return 0 or -EINVAL; the formatters return `text`. */
int roce_ip_parse(const char *text, struct roce_ip *ip);
int roce_mac_parse(const char *text, struct roce_mac *mac);
const char *roce_ip_format(const struct roce_ip *ip, char text[ROCE_IP_TEXT_MAX]);
const char *roce_mac_format(const struct roce_mac *mac, char text[ROCE_MAC_TEXT_MAX]);
