#include "analyzer/export/aliases.h"

#include <ctype.h>
#include <glib.h>

#include "common/config/port_kind.h"
#include "common/roce/bytes.h"

#define RANGE_STEP 256U
#define DISTINCT_NAME_BYTES 6 /* so long a name is replaced even inside a word */

struct name_alias {
    struct name_alias *next;
    const char *kind, *name, *alias;
};

struct known_mac {
    struct known_mac *next;
    struct roce_mac mac;
    uint32_t number;
};

/* A port's consecutive addresses stay consecutive. */
struct address_range {
    struct address_range *next;
    struct roce_ip first;
    uint32_t count;
};

void aliases_add(struct aliases *aliases, const char *kind, const char *name)
{
    if (!*name || FIND(known, aliases->names, text_is(known->name, name)))
        return;
    size_t number = COUNT(known, aliases->names, text_is(known->kind, kind)) + 1;

    APPEND(aliases->names,
           (struct name_alias){ NULL, kind, textf("%s", name), textf("%s_%zu", kind, number) });
}

static bool range_holds(const struct address_range *range, const struct roce_ip *ip,
                        uint32_t *offset)
{
    *offset = load_be32(ip->bytes + 12) - load_be32(range->first.bytes + 12);
    struct roce_ip there = roce_ip_add(&range->first, *offset);

    return *offset < range->count && roce_ip_equal(&there, ip);
}

static void add_range(struct aliases *aliases, const struct roce_ip *first, uint32_t count)
{
    struct address_range *range = FIND(known, aliases->ranges, roce_ip_equal(&known->first, first));

    if (!roce_ip_is_set(first))
        return;
    if (!range)
        range = APPEND(aliases->ranges, (struct address_range){ .first = *first });
    range->count = MAX(range->count, count);
    aliases->prefix_taken[first->bytes[roce_ip_is_v4(first) ? 12 : 5]] = true;
}

static void learn_host(struct aliases *aliases, const struct host_conf *host)
{
    aliases_add(aliases, "host", host->name);
    for (const struct port_conf *port = host->ports; port < host->ports + host->port_count;
         port++) {
        aliases_add(aliases, "port", port->name);
        aliases_add(aliases, "device", port_target_of(port->device));
        add_range(aliases, &port->address, port->addresses);
        add_range(aliases, &port->address6, port->addresses);
    }
    for (const struct nic_conf *nic = host->nics; nic < host->nics + host->nic_count; nic++) {
        aliases_add(aliases, "nic", nic->name);
        aliases_add(aliases, "leaf", nic->leaf);
        aliases_add(aliases, "device", port_target_of(nic->device));
        add_range(aliases, &nic->address, 1);
        add_range(aliases, &nic->address6, 1);
        add_range(aliases, &nic->control_address, 1);
    }
}

void aliases_learn(struct aliases *aliases, const struct testbed *testbed)
{
    for (size_t i = 0; i < testbed->host_count; i++)
        learn_host(aliases, &testbed->hosts[i]);
    aliases_add(aliases, "testbed", testbed->name);
    add_range(aliases, &testbed->perftest.address, 1);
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

    EACH (range, aliases->ranges) {
        if (range_holds(range, ip, &offset)) {
            *ip = roce_ip_add(&pool, start + offset);
            return true;
        }
        if (roce_ip_is_v4(&range->first) == roce_ip_is_v4(ip))
            start += (range->count / RANGE_STEP + 1) * RANGE_STEP;
    }
    *ip = (struct roce_ip){ { 0 } };
    return false;
}

void aliases_mac(struct aliases *aliases, struct roce_mac *mac)
{
    const struct known_mac *found =
        FIND(known, aliases->macs, !memcmp(&known->mac, mac, sizeof(*mac)));

    if (!roce_mac_is_set(mac) || memcmp(mac, "\x01\x80\xc2\0\0", 5) == 0)
        return;
    if (!found)
        found = APPEND(aliases->macs,
                       (struct known_mac){ NULL, *mac, (uint32_t)LENGTH(aliases->macs) + 1 });
    *mac = (struct roce_mac){ { 0x06, 0xaa } }; /* locally administered */
    store_be32(mac->bytes + 2, found->number);
}

/* Each of these three appends the alias of what begins at `at`. It returns the bytes read, or 0. */

static size_t put_name(const struct aliases *aliases, const char *at, bool word_begins,
                       GString *out)
{
    const char *best = "";
    size_t longest = 0;

    EACH (known, aliases->names) {
        size_t length = strlen(known->name);

        if (length <= longest || strncmp(at, known->name, length) != 0)
            continue;
        if (length >= DISTINCT_NAME_BYTES || (word_begins && !isalnum((unsigned char)at[length]))) {
            best = known->alias;
            longest = length;
        }
    }
    g_string_append(out, best);
    return longest;
}

static size_t put_address(struct aliases *aliases, const char *at, GString *out)
{
    char text[ROCE_IP_TEXT_MAX];
    struct roce_mac mac;
    struct roce_ip ip;

    /* What follows may be a port number or a full stop. */
    for (size_t length = min_u64(strspn(at, "0123456789abcdefABCDEF.:"), sizeof(text) - 1);
         length > 2; length--) {
        if (isalnum((unsigned char)at[length]))
            continue;
        g_strlcpy(text, at, length + 1);
        if (!roce_mac_parse(text, &mac)) {
            aliases_mac(aliases, &mac);
            g_string_append(out, roce_mac_format(&mac, text));
            return length;
        }
        if (!roce_ip_parse(text, &ip)) {
            g_string_append(out, aliases_ip(aliases, &ip) ? roce_ip_format(&ip, text) : "ADDRESS");
            return length;
        }
    }
    return 0;
}

static size_t put_path(const char *at, GString *out)
{
    size_t lead = strspn(at, ".~"), length = strcspn(at, " \t\n\"',;)");

    if (at[lead] != '/' || length <= lead + 1)
        return 0;
    g_string_append(out, "PATH");
    return length;
}

const char *aliases_text(struct aliases *aliases, const char *text)
{
    if (!aliases)
        return text;
    g_autoptr(GString) out = g_string_new("");

    for (const char *at = text; *at;) {
        bool word_begins = at == text || !isalnum((unsigned char)at[-1]);
        size_t taken = word_begins ? put_path(at, out) : 0;

        if (!taken && word_begins)
            taken = put_address(aliases, at, out);
        if (!taken)
            taken = put_name(aliases, at, word_begins, out);
        if (!taken)
            g_string_append_len(out, at++, 1);
        at += taken;
    }
    return textf("%s", out->str);
}
