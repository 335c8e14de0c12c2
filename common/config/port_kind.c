#include "common/config/port_kind.h"

#include <net/if.h>
#include <string.h>

#include "common/config/pci.h"

const struct port_kind port_kinds[] = {
#define X(kind, ...) { .name = #kind, __VA_ARGS__ },
    PORT_KIND_TABLE(X)
#undef X
};

static bool names_kind(const char *device, const struct port_kind *kind)
{
    size_t length = strlen(kind->name);
    struct pci_device pci;

    if (kind->target == TARGET_PCI) /* "pci:" may be left out */
        return pci_parse(device, &pci);
    if (strncmp(device, kind->name, length) != 0)
        return false;
    if (kind->target == TARGET_NONE)
        return !device[length];
    /* A comma or '=' would add arguments to the DPDK device. */
    return device[length] == ':' && device[length + 1] && strlen(device + length + 1) < IFNAMSIZ &&
           !strpbrk(device, ",= \t\n/");
}

const struct port_kind *port_kind_of(const char *device)
{
    for (size_t i = 0; i < ARRAY_SIZE(port_kinds); i++)
        if (names_kind(device, &port_kinds[i]))
            return &port_kinds[i];
    return NULL;
}

const char *port_target_of(const char *device)
{
    const struct port_kind *kind = port_kind_of(device);

    if (!kind)
        return device;
    return kind->target == TARGET_INTERFACE ? strchr(device, ':') + 1 : device + strlen(device);
}

const char *port_device_refusal(const char *device)
{
    struct pci_device pci;

    if (pci_parse(device, &pci))
        return pci_refuse_arguments(pci.arguments);
    if (port_kind_of(device))
        return NULL;
    if (strstr(device, "af_packet") || strstr(device, "af_xdp"))
        return "af_packet and af_xdp do not work from a DPDK secondary process; use pcap:INTERFACE";
    return "it must be model, null or pcap:INTERFACE, or a PCI address such as pci:0000:3b:00.0";
}
