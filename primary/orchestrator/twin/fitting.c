#include "primary/orchestrator/twin/fitting.h"

#include "common/config/nics.h"

static bool is_among(const struct testbed *testbed, const struct nic_conf *nic, enum role role,
                     uint32_t first, uint32_t count)
{
    uint32_t number;

    return nics_number(testbed, nic, role, &number) && number - first < count;
}

static bool is_loaded(const struct testbed *testbed, const struct nic_conf *nic,
                      const struct search_step *steps, size_t step_count)
{
    for (const struct search_step *step = steps; step < steps + step_count; step++) {
        const struct scenario *load = &step->request->scenario;

        for (size_t i = 0;
             step->request->tags.drawn && load->role == ROLE_E2E && i < load->flow_count; i++)
            if (is_among(testbed, nic, ROLE_RP, load->flows[i].first_sender,
                         load->flows[i].senders) ||
                is_among(testbed, nic, ROLE_NP, load->flows[i].first_receiver,
                         load->flows[i].receivers))
                return true;
    }
    return false;
}

struct subset *twin_fit_testbed(const struct config *whole, const struct search_step *steps,
                                size_t step_count)
{
    const struct testbed *testbed = &whole->testbed;
    struct subset_choice choice = { 0 };
    size_t nics = 0, ports = 0;

    for (size_t h = 0; h < testbed->host_count; h++)
        for (size_t p = 0; p < testbed->hosts[h].port_count && ports < HOST_PORTS_MAX; p++, ports++)
            choice.devices[h] |= UINT64_C(1) << p;
    for (int loaded = 1; loaded >= 0; loaded--)
        FOR_EACH_NIC (host, nic, testbed)
            if (is_loaded(testbed, nic, steps, step_count) == loaded &&
                (nics++ < HOST_NICS_MAX || loaded))
                choice.devices[host - testbed->hosts] |=
                    UINT64_C(1) << (host->port_count + (size_t)(nic - host->nics));
    return subset_of(whole, &choice);
}

static uint32_t renumbered(const struct testbed *whole, const struct testbed *part, enum role role,
                           uint32_t number)
{
    for (uint32_t own = 0; own < nics_count(part, role); own++)
        if (text_is(nics_name_of(part, role, own).text, nics_name_of(whole, role, number).text))
            return own;
    return number;
}

struct scenario twin_fit_load(const struct testbed *whole, const struct testbed *part,
                              const struct scenario *load)
{
    struct scenario own = scenario_copy(load);

    for (struct flow_conf *f = own.flows; f < own.flows + own.flow_count; f++) {
        f->first_sender = renumbered(whole, part, ROLE_RP, f->first_sender);
        f->first_receiver = renumbered(whole, part, ROLE_NP, f->first_receiver);
    }
    return own;
}
