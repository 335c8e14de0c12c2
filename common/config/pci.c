#include "common/config/pci.h"

#include <glib.h>
#include <stdio.h>

#define HEX "0123456789abcdefABCDEF"
#define ARGUMENT_PATTERN "^[\\w.:-]+=[\\w.:-]+$"

/* Steps over `least` to `most` hex digits and the character that must follow them. */
static bool take_hex(const char **text, size_t least, size_t most, char next, unsigned *value)
{
    size_t digits = strspn(*text, HEX);

    if (digits < least || digits > most || (*text)[digits] != next)
        return false;
    *value = (unsigned)strtoul(*text, NULL, 16);
    *text += digits + 1;
    return true;
}

bool pci_parse(const char *device, struct pci_device *pci)
{
    const char *at = strncmp(device, "pci:", 4) ? device : device + 4;
    unsigned domain = 0, bus, slot;

    take_hex(&at, 4, 8, ':', &domain);
    if (!take_hex(&at, 2, 2, ':', &bus) || !take_hex(&at, 2, 2, '.', &slot) || slot > 0x1f ||
        at[0] < '0' || at[0] > '7' || (at[1] && at[1] != ','))
        return false;
    snprintf(pci->address, sizeof(pci->address), "%04x:%02x:%02x.%c", domain, bus & 0xff, slot,
             at[0]);
    pci->arguments = at[1] ? at + 2 : "";
    return true;
}

const char *pci_argument(const struct pci_device *pci, const char *key)
{
    const char *value = NULL;

    for (const char *at = pci->arguments; *at; at += strcspn(at, ","), at += *at == ',')
        if (!strncmp(at, key, strlen(key)) && at[strlen(key)] == '=')
            value = at + strlen(key) + 1;
    return value;
}

const char *pci_refuse_arguments(const char *arguments)
{
    static const struct {
        const char *key, *harmless, *why;
    } risks[] = {
        { "mprq_en=", "0", "mprq_en does not work from a DPDK secondary process" },
        { "lacp_by_user=", "0",
          "lacp_by_user takes LACP from the kernel, and the bond would fail" },
        { "dv_flow_en=", "01", "dv_flow_en=2 needs another way of making rules than the tester's" },
        { "fdb_def_rule_en=", "0", "fdb_def_rule_en diverts the traffic of the host's e-switch" },
        { "representor=", "", "a representor is no port of the fabric" },
    };
    g_auto(GStrv) parts = g_strsplit(arguments, ",", 0);

    for (char **part = parts; *part && (**part || part[1]); part++) {
        const char *value = *part + strcspn(*part, "=") + 1;

        for (size_t i = 0; i < ARRAY_SIZE(risks); i++)
            if (g_str_has_prefix(*part, risks[i].key) &&
                (strlen(value) != 1 || !strchr(risks[i].harmless, *value)))
                return risks[i].why;
        if (!g_regex_match_simple(ARGUMENT_PATTERN, *part, G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0))
            return "the driver's arguments must be KEY=VALUE, with commas between them";
    }
    return NULL;
}
