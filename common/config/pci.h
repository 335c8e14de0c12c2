/* A port's `device` when it names a PCI function: "pci:0000:3b:00.0,tx_pp=500", or "3b:00.0". */
#pragma once

#include "common/config/testbed.h"

#define PCI_ADDRESS_MAX 20

struct pci_device {
    char address[PCI_ADDRESS_MAX]; /* as sysfs and DPDK spell it: "0000:3b:00.0" */
    const char *arguments;         /* the driver's, within the parsed text; "" for none */
};

/* False if the text is no PCI device. */
bool pci_parse(const char *device, struct pci_device *pci);

/* Where the value of that driver's argument begins, or NULL. The last one counts. */
const char *pci_argument(const struct pci_device *pci, const char *key);

/* Why a pipeline cannot work with these driver arguments, or NULL if it can. */
const char *pci_refuse_arguments(const char *arguments);

static inline bool port_is_pci(const struct port_conf *port)
{
    struct pci_device pci;

    return pci_parse(port->device, &pci);
}
