/* What hosts say of their PCI ports after a trial: clocks, send schedulers and bonds' members. */
#pragma once

#include "analyzer/core/result.h"

/* Of the trial's PCI ports, the one with the largest such count. */
struct pci_extreme {
    const char *host, *port; /* NULL if every count is 0 */
    uint64_t count;
};

struct pci_extreme pci_ports_largest(const json_t *trial_info, const char *key);

/* Adds the trial's rows to "bond_members". */
void pci_ports_report(struct result *result, const struct source_trial *trial);
