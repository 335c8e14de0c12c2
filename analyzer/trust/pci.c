#include "analyzer/trust/pci.h"

struct pci_extreme pci_ports_largest(const json_t *trial_info, const char *key)
{
    struct pci_extreme largest = { 0 };
    json_t *host, *port;
    size_t h, p;

    json_array_foreach (json_object_get(trial_info, "hosts"), h, host)
        json_array_foreach (json_object_get(host, "pci_ports"), p, port)
            if (member_count(port, key) > largest.count)
                largest =
                    (struct pci_extreme){ member_text(host, "name"), member_text(port, "name"),
                                          member_count(port, key) };
    return largest;
}

static void report_members(struct result *result, const struct source_trial *trial,
                           const json_t *host, const json_t *port)
{
    json_t *member;
    size_t i;

    json_array_foreach (json_object_get(port, "members"), i, member) {
        json_t *row = json_pack("{si ss ss}", "trial", (int)trial->index, "host",
                                member_text(host, "name"), "port", member_text(port, "name"));

        if (!json_object_get(result->sections, "bond_members"))
            result_section(result, "bond_members", json_array());
        json_object_update_missing(row, member);
        json_array_append_new(json_object_get(result->sections, "bond_members"), row);
    }
}

void pci_ports_report(struct result *result, const struct source_trial *trial)
{
    json_t *host, *port;
    size_t h, p;

    json_array_foreach (json_object_get(trial->info, "hosts"), h, host)
        json_array_foreach (json_object_get(host, "pci_ports"), p, port)
            report_members(result, trial, host, port);
}
