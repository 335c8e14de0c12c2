#include "primary/orchestrator/run/port_facts.h"

#include <errno.h>

#include "common/config/units.h"
#include "common/machine/device.h"
#include "primary/orchestrator/system/progress.h"

void port_facts_take_speed(struct testbed *testbed)
{
    uint64_t slowest_bps = UINT64_MAX;

    for (size_t h = 0; !testbed->link.rate_stated && h < testbed->host_count; h++) {
        const struct host_conf *host = &testbed->hosts[h];

        for (size_t i = 0; host->launcher == LAUNCHER_LOCAL && i < host->port_count; i++) {
            struct device device;

            device_find(testbed, host, i, &device);
            if (device.kind == DEVICE_PCI_PORT && device_speed_bps(&device))
                slowest_bps = min_u64(slowest_bps, device_speed_bps(&device));
        }
    }
    if (slowest_bps != UINT64_MAX)
        testbed->link.rate_bps = slowest_bps;
}

int port_facts_review(const struct fleet *fleet, const struct testbed *testbed, struct error *err)
{
    uint64_t slowest_bps = UINT64_MAX;
    json_t *note;
    size_t n;

    EACH_HOST (host, fleet)
        for (size_t p = 0; p < host->answer.port_count; p++) {
            const struct port_status *port = &host->answer.ports[p];

            json_array_foreach (port->notes, n, note)
                progress_notice("host %s: port %s: %s", host->name, port->name,
                                json_string_value(note));
            if (port->speed_bps)
                slowest_bps = min_u64(slowest_bps, port->speed_bps);
        }
    if (testbed->link.rate_stated || slowest_bps == UINT64_MAX ||
        slowest_bps == testbed->link.rate_bps)
        return 0;
    const char *speed = UNITS_TEXT(UNITS_RATE, slowest_bps);

    return error_set(err, -EINVAL,
                     "the slowest port runs at %s, which could not be read before the trials were "
                     "planned; state it in the testbed, or add --set link.rate=%s",
                     speed, speed);
}
