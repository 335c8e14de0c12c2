#include "primary/orchestrator/scan/uplink_evidence.h"

#include <math.h>

#define PORTS_MIN 4
#define CLEARS 10.0 /* the hash spares a link so many ports in a row once in e^10 times */
#define HOPS_MAX 4U /* a spine that is named has this part of the traced ports */

static bool is_confirmed(const struct bad_port *port)
{
    return port->counted == SCAN_TRIES && !port->explained;
}

size_t sweep_count_bad(const struct sweep *sweep, unsigned tries)
{
    size_t count = 0;

    EACH_BAD (port, sweep)
        count += !port->explained && port->counted >= tries;
    return count;
}

/* A port that another fault explains did not pass, and tells nothing more. */
static size_t unexplained_ports(const struct sweep *sweep)
{
    size_t count = sweep->probe->count;

    EACH_BAD (port, sweep)
        count -= port->explained;
    return count;
}

static bool is_raised(const struct blame *blame, const struct sweep *sweep)
{
    size_t bad = sweep_count_bad(sweep, 1);

    return bad >= SWEEPS_MIN &&
           peers_is_outlier(&blame->first_tries, (double)bad / (double)sweep->probe->count);
}

const struct leaf *sweep_partner(const struct sweep *sweep, const struct leaf *leaf)
{
    return sweep_leaf(sweep, sweep_leaf(sweep, PROBE_OUT) == leaf ? PROBE_IN : PROBE_OUT);
}

struct evidence evidence_weigh(const struct blame *blame, GPtrArray *sweeps,
                               const struct leaf *leaf)
{
    struct evidence evidence = { .sweeps = sweeps };
    const struct leaf *partner = NULL;
    const struct sweep *worst = NULL;

    EACH_IN (struct sweep, sweep, sweeps)
        worst = !worst || sweep_count_bad(sweep, SCAN_TRIES - 1) >
                              sweep_count_bad(worst, SCAN_TRIES - 1)
                    ? sweep
                    : worst;
    EACH_IN (struct sweep, sweep, sweeps) {
        size_t confirmed = sweep_count_bad(sweep, SCAN_TRIES);
        bool raised = is_raised(blame, sweep);

        if (sweep != worst) {
            evidence.ports += confirmed || raised ? unexplained_ports(sweep) : 0;
            evidence.bad_twice += sweep_count_bad(sweep, SCAN_TRIES - 1);
            evidence.confirmed += confirmed;
        }
        if (!confirmed && !raised)
            continue;
        evidence.failing += confirmed >= blame->beyond_chance;
        evidence.raised += raised;
        evidence.two_partners |= partner && sweep_partner(sweep, leaf) != partner;
        partner = sweep_partner(sweep, leaf);
    }
    return evidence;
}

bool evidence_is_tied_to_ports(const struct evidence *evidence)
{
    double again = (double)evidence->confirmed / (double)MAX(evidence->bad_twice, 1);

    return evidence->confirmed >= PORTS_MIN && again >= 0.7 &&
           (double)evidence->bad_twice / (double)evidence->ports <= again * again - 0.25;
}

bool port_takes(const struct bad_port *port, const char *hop)
{
    return is_confirmed(port) && (!hop || port->flow.hop == hop);
}

/* Whether the flow may have failed on its way back, which a trace does not follow. */
static bool may_be_the_return(const struct probe_flow *flow)
{
    return flow->defects & (1 << DEFECT_DEAD | 1 << DEFECT_LATE) &&
           !(flow->defects & 1 << DEFECT_LOSS);
}

/* How the confirmed ports of some sweeps take one spine. */
struct hop_use {
    const char *hop;
    size_t ports;
    const struct leaf *partner;
    bool two_partners;
};

static int by_ports(const void *a, const void *b)
{
    const struct hop_use *first = *(struct hop_use *const *)a,
                         *second = *(struct hop_use *const *)b;

    return first->ports != second->ports ? (first->ports < second->ports ? 1 : -1)
                                         : strcmp(first->hop, second->hop);
}

struct text_list *evidence_common_hops(const struct evidence *evidence, const struct leaf *leaf)
{
    g_autoptr(GHashTable) known = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) uses = g_ptr_array_new_with_free_func(g_free);
    struct text_list *hops = NULL;
    size_t traced = 0, returns = 0;

    EACH_IN (struct sweep, sweep, evidence->sweeps) {
        EACH_BAD (port, sweep) {
            struct hop_use *use = g_hash_table_lookup(known, port->flow.hop);

            if (!is_confirmed(port) || !port->flow.hop)
                continue;
            if (!use) {
                g_ptr_array_add(uses, use = g_new(struct hop_use, 1));
                *use = (struct hop_use){ port->flow.hop, .partner = sweep_partner(sweep, leaf) };
                g_hash_table_insert(known, (void *)use->hop, use);
            }
            use->ports++;
            use->two_partners |= use->partner != sweep_partner(sweep, leaf);
            traced++;
            returns += may_be_the_return(&port->flow);
        }
    }
    g_ptr_array_sort(uses, by_ports);

    size_t least = 2 * returns <= traced  ? MAX(traced / HOPS_MAX, SWEEPS_MIN)
                   : uses->len < HOPS_MAX ? SIZE_MAX
                                          : 3 * ((struct hop_use *)uses->pdata[1])->ports;

    EACH_IN (struct hop_use, use, uses)
        if (use->ports >= least && (!leaf || use->two_partners))
            text_list_add(&hops, use->hop);
    return hops;
}

size_t sweep_count_taking(const struct sweep *sweep, const char *hop)
{
    size_t count = 0;

    EACH_BAD (port, sweep)
        count += port->counted == SCAN_TRIES && port->flow.hop == hop;
    return count;
}

bool sweeps_clear_link(GPtrArray *sweeps, const struct leaf *leaf, const char *hop, bool surely)
{
    double ports[PROBE_SIDES] = { 0 }, showing[PROBE_SIDES] = { 0 }, spared[PROBE_SIDES] = { 0 };

    EACH_IN (struct sweep, sweep, sweeps) {
        bool side = sweep_leaf(sweep, PROBE_IN) == leaf;
        size_t taking = sweep_count_taking(sweep, hop);

        ports[side] += (double)taking;
        showing[side] += taking > 0;
        /* A dead link answers no trace. */
        spared[side] += !taking && sweep_count_taking(sweep, NULL) < SWEEPS_MIN;
    }

    double each = (ports[0] + ports[1]) / fmax(showing[0] + showing[1], 1);

    if (!surely)
        return (spared[0] + spared[1]) * each > CLEARS / 2;
    /* A link may be bad one way only. */
    double sparing = spared[0] * (showing[0] > 0) + spared[1] * (showing[1] > 0);

    return spared[0] > 0 && spared[1] > 0 && sparing * (each - 1) > CLEARS;
}

void sweeps_explain(GPtrArray *sweeps, struct text_list *hops)
{
    EACH_IN (struct sweep, sweep, sweeps)
        EACH_BAD (port, sweep)
            port->explained |=
                (port->counted && (!hops || !port->flow.hop || may_be_the_return(&port->flow))) ||
                FIND(hop, hops, hop->text == port->flow.hop);
}

bool evidence_is_everywhere(const struct evidence *evidence, const char *hop)
{
    double ports = 0, showing = 0;

    EACH_IN (struct sweep, sweep, evidence->sweeps) {
        double before = ports;

        EACH_BAD (port, sweep)
            ports += port_takes(port, hop);
        showing += ports > before;
    }
    return 2 * showing > evidence->sweeps->len &&
           1 - showing / evidence->sweeps->len <=
               0.1 + 1.5 * exp(-ports / showing) * (ports > 1.5 * showing);
}

size_t sweeps_beyond_chance(GPtrArray *sweeps)
{
    g_autofree double *shares = g_new(double, sweeps->len);
    size_t count = 0, ports = 0;

    EACH_IN (struct sweep, sweep, sweeps) {
        ports = sweep->probe->count;
        shares[count++] =
            (double)(sweep_count_bad(sweep, 1) - sweep_count_bad(sweep, 2)) / (double)ports;
    }

    double noise = peers_median(shares, count, false);
    double expected = (double)ports * pow(1.25 * noise, SCAN_TRIES);

    return (size_t)(expected + 3 * sqrt(expected) + 1.5);
}

struct peers sweeps_first_tries(GPtrArray *sweeps)
{
    g_autofree double *shares = g_new(double, sweeps->len);
    size_t count = 0;

    EACH_IN (struct sweep, sweep, sweeps)
        shares[count++] = (double)sweep_count_bad(sweep, 1) / (double)sweep->probe->count;
    return peers_of(shares, count, (struct peer_rule){ false, 0.7, 3, 0.045 });
}
