#include "analyzer/export/aliases.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "analyzer/base/text.h"
#include "common/roce/bytes.h"

#define RANGE_STEP 256U
#define DISTINCT_NAME_BYTES 6 /* so long a name is replaced even inside a word */

/* A port's consecutive addresses stay consecutive. */
struct range {
    struct roce_ip first;
    uint32_t count;
};

struct aliases {
    json_t *names, *counts; /* original: alias, and kind: how many */
    json_t *macs;           /* original: number */
    struct range *ranges;
    size_t range_count;
    bool prefix_taken[256]; /* no alias may be an original */
};

struct aliases *aliases_open(void)
{
    struct aliases *aliases = calloc(1, sizeof(*aliases));

    if (!aliases)
        return NULL;
    aliases->names = json_object();
    aliases->counts = json_object();
    aliases->macs = json_object();
    if (aliases->names && aliases->counts && aliases->macs)
        return aliases;
    aliases_close(aliases);
    return NULL;
}

void aliases_close(struct aliases *aliases)
{
    if (!aliases)
        return;
    json_decref(aliases->names);
    json_decref(aliases->counts);
    json_decref(aliases->macs);
    free(aliases->ranges);
    free(aliases);
}

void aliases_add(struct aliases *aliases, const char *kind, const char *name)
{
    unsigned number = (unsigned)member_count(aliases->counts, kind) + 1;

    if (!*name || json_object_get(aliases->names, name))
        return;
    json_object_set_new(aliases->counts, kind, json_integer(number));
    json_object_set_new(aliases->names, name, text_json("%s_%u", kind, number));
}

static bool range_holds(const struct range *range, const struct roce_ip *ip, uint32_t *offset)
{
    *offset = load_be32(ip->bytes + 12) - load_be32(range->first.bytes + 12);
    struct roce_ip there = roce_ip_add(&range->first, *offset);

    return *offset < range->count && roce_ip_equal(&there, ip);
}

static int add_range(struct aliases *aliases, const struct roce_ip *first, uint32_t count)
{
    if (!roce_ip_is_set(first))
        return 0;
    for (size_t i = 0; i < aliases->range_count; i++) {
        struct range *range = &aliases->ranges[i];

        if (roce_ip_equal(&range->first, first)) {
            range->count = (uint32_t)max_u64(range->count, count);
            return 0;
        }
    }
    struct range *ranges = reallocarray(aliases->ranges, aliases->range_count + 1, sizeof(*ranges));

    if (!ranges)
        return -ENOMEM;
    aliases->ranges = ranges;
    ranges[aliases->range_count++] = (struct range){ *first, count };
    aliases->prefix_taken[first->bytes[roce_ip_is_v4(first) ? 12 : 5]] = true;
    return 0;
}

static void add_device(struct aliases *aliases, const char *device)
{
    const char *colon = strchr(device, ':');

    if (strcmp(device, "model") != 0 && strcmp(device, "null") != 0)
        aliases_add(aliases, "device", colon ? colon + 1 : device);
}

static int learn_host(struct aliases *aliases, const struct host_conf *host)
{
    aliases_add(aliases, "host", host->name);
    for (const struct port_conf *port = host->ports; port < host->ports + host->port_count;
         port++) {
        aliases_add(aliases, "port", port->name);
        add_device(aliases, port->device);
        if (add_range(aliases, &port->address, port->addresses) ||
            add_range(aliases, &port->address6, port->addresses))
            return -ENOMEM;
    }
    for (const struct nic_conf *nic = host->nics; nic < host->nics + host->nic_count; nic++) {
        aliases_add(aliases, "nic", nic->name);
        add_device(aliases, nic->device);
        if (add_range(aliases, &nic->address, 1) || add_range(aliases, &nic->address6, 1) ||
            add_range(aliases, &nic->control_address, 1))
            return -ENOMEM;
    }
    return 0;
}

int aliases_learn(struct aliases *aliases, const struct testbed *testbed)
{
    for (size_t i = 0; i < testbed->host_count; i++)
        if (learn_host(aliases, &testbed->hosts[i]))
            return -ENOMEM;
    aliases_add(aliases, "testbed", testbed->name);
    return add_range(aliases, &testbed->perftest.address, 1);
}

/* 10.0.0.0 or 2001:db8:a::, with 100 or a later number in place of 10 if that is an original's. */
static struct roce_ip pool_of(const struct aliases *aliases, bool v4)
{
    uint8_t prefix = aliases->prefix_taken[10] ? 100 : 10;

    while (aliases->prefix_taken[prefix] && prefix < 126)
        prefix++;
    return v4 ? (struct roce_ip){ { [10] = 0xff, 0xff, prefix } }
              : (struct roce_ip){ { 0x20, 0x01, 0x0d, 0xb8, 0, prefix } };
}

bool aliases_ip(const struct aliases *aliases, struct roce_ip *ip)
{
    struct roce_ip pool = pool_of(aliases, roce_ip_is_v4(ip));
    uint32_t start = 1, offset;

    for (size_t i = 0; i < aliases->range_count; i++) {
        if (range_holds(&aliases->ranges[i], ip, &offset)) {
            *ip = roce_ip_add(&pool, start + offset);
            return true;
        }
        if (roce_ip_is_v4(&aliases->ranges[i].first) == roce_ip_is_v4(ip))
            start += (aliases->ranges[i].count / RANGE_STEP + 1) * RANGE_STEP;
    }
    *ip = (struct roce_ip){ { 0 } };
    return false;
}

void aliases_mac(struct aliases *aliases, struct roce_mac *mac)
{
    char text[ROCE_MAC_TEXT_MAX];
    uint64_t number = member_count(aliases->macs, roce_mac_format(mac, text));

    if (!roce_mac_is_set(mac) || memcmp(mac, "\x01\x80\xc2\0\0", 5) == 0)
        return;
    if (!number) {
        number = json_object_size(aliases->macs) + 1;
        json_object_set_new(aliases->macs, text, json_integer((json_int_t)number));
    }
    *mac = (struct roce_mac){ { 0x06, 0xaa } }; /* locally administered */
    store_be32(mac->bytes + 2, (uint32_t)number);
}

/* Each of these three writes the alias of what begins at `at`, and returns its length, or 0. */

static size_t put_name(const struct aliases *aliases, const char *at, bool word_begins, FILE *out)
{
    const json_t *best = NULL;
    size_t longest = 0;
    const char *name;
    json_t *alias;

    json_object_foreach (aliases->names, name, alias) {
        size_t length = strlen(name);

        if (length <= longest || strncmp(at, name, length) != 0)
            continue;
        if (length >= DISTINCT_NAME_BYTES || (word_begins && !isalnum((unsigned char)at[length]))) {
            best = alias;
            longest = length;
        }
    }
    if (best)
        fputs(json_string_value(best), out);
    return longest;
}

static size_t put_address(struct aliases *aliases, const char *at, FILE *out)
{
    char text[ROCE_IP_TEXT_MAX];
    struct roce_mac mac;
    struct roce_ip ip;

    /* What follows may be a port number or a full stop. */
    for (size_t length = min_u64(strspn(at, "0123456789abcdefABCDEF.:"), sizeof(text) - 1);
         length > 2; length--) {
        if (isalnum((unsigned char)at[length]))
            continue;
        snprintf(text, sizeof(text), "%.*s", (int)length, at);
        if (!roce_mac_parse(text, &mac)) {
            aliases_mac(aliases, &mac);
            fputs(roce_mac_format(&mac, text), out);
            return length;
        }
        if (!roce_ip_parse(text, &ip)) {
            fputs(aliases_ip(aliases, &ip) ? roce_ip_format(&ip, text) : "ADDRESS", out);
            return length;
        }
    }
    return 0;
}

static size_t put_path(const char *at, FILE *out)
{
    size_t lead = strspn(at, ".~"), length = strcspn(at, " \t\n\"',;)");

    if (at[lead] != '/' || length <= lead + 1)
        return 0;
    fputs("PATH", out);
    return length;
}

json_t *aliases_text(struct aliases *aliases, const char *text)
{
    char *made = NULL;
    size_t size;
    FILE *out = open_memstream(&made, &size);

    if (!out)
        return NULL;
    for (const char *at = text; *at;) {
        bool word_begins = at == text || !isalnum((unsigned char)at[-1]);
        size_t taken = word_begins ? put_path(at, out) : 0;

        if (!taken && word_begins)
            taken = put_address(aliases, at, out);
        if (!taken)
            taken = put_name(aliases, at, word_begins, out);
        if (!taken)
            fputc(*at++, out);
        at += taken;
    }
    json_t *string = fclose(out) ? NULL : json_string(made);

    free(made);
    return string;
}
