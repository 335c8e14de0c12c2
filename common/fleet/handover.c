#include "common/fleet/handover.h"

#include <glib.h>
#include <string.h>

#include "common/config/key.h"
#include "common/config/parameters.h"
#include "common/util/list.h"
#include "common/util/publish.h"
#include "common/util/text.h"

#define PEERS_MAX 4
#define USUAL_RATE_BPS UINT64_C(100000000000)
#define LEFT_OUT_NAMED 20
#define SIMULATED_BASE "lossless-400g"
#define SIMULATED_RATE_BPS 400e9 /* that testbed's */

struct draft {
    const struct handover *handover;
    GString *text;
    const struct handover_nic *tester, *nics[HANDOVER_NICS_MAX + PEERS_MAX];
    size_t count;
    unsigned guesses; /* of addresses */
    bool six;
};

#define put(draft, ...) g_string_append_printf((draft)->text, __VA_ARGS__)

static const char *with_only(const char *text, size_t most, const char *allowed, char other)
{
    return text_take(g_strcanon(g_strndup(text, most), allowed, other));
}

static const char *name_of(const char *text)
{
    return with_only(textf("%s%s", g_ascii_isalnum(*text) ? "" : "x", text), CONFIG_NAME_MAX - 1,
                     NAME_CHARACTERS, '-');
}

/* The packet model has all its NICs on one host. */
static const char *simulated_name(const struct handover_nic *nic)
{
    return name_of(textf("%s-%s", nic->host, name_of(nic->device)));
}

static const char *comment_of(const char *text)
{
    return with_only(text, 200, NAME_CHARACTERS " ,:;%/()[]'", '?');
}

static void choose(struct draft *draft)
{
    const struct handover *handover = draft->handover;
    size_t suspects = 0, peers = 0;

    for (const struct handover_nic *nic = handover->nics;
         nic < handover->nics + handover->nic_count; nic++) {
        draft->six |= roce_ip_is_set(&nic->address) && !roce_ip_is_v4(&nic->address);
        if (!nic->suspect && !draft->tester && !handover->simulated)
            draft->tester = nic;
        else if (nic->suspect ? suspects++ < HANDOVER_NICS_MAX : peers++ < PEERS_MAX)
            draft->nics[draft->count++] = nic;
        else if (nic->suspect && suspects <= HANDOVER_NICS_MAX + LEFT_OUT_NAMED)
            put(draft, "# Also suspect, but left out: %s %s\n", name_of(nic->host),
                name_of(nic->device));
    }
}

/* A guess is one of the addresses that are reserved for benchmarks. */
static void put_address(struct draft *draft, const struct roce_ip *known, const char *check)
{
    bool usable = known && roce_ip_is_set(known) && roce_ip_is_v4(known) != draft->six;
    char text[ROCE_IP_TEXT_MAX];

    put(draft, "%s = \"%s\"; }%s", draft->six ? "address6" : "address",
        usable ? roce_ip_format(known, text)
               : textf(draft->six ? "2001:2::%u" : "198.19.255.%u", ++draft->guesses),
        usable ? "" : textf(" /* CHECK: %s */", check));
}

/* A suspect is tested in both roles, and its peers send to it. */
static void put_nic(struct draft *draft, const struct handover_nic *nic, bool first)
{
    bool simulated = draft->handover->simulated;
    const char *device = name_of(nic->device);

    put(draft, "%s\n        # %s\n        { name = \"%s\"; device = \"%s\";", first ? "" : ",",
        comment_of(nic->remark    ? nic->remark
                   : nic->suspect ? "A suspect."
                                  : "A healthy peer."),
        simulated       ? simulated_name(nic)
        : nic->port > 1 ? textf("%.50s-%u", device, nic->port)
                        : device,
        simulated ? "model" : device);
    if (nic->port > 1)
        put(draft, " port = %u;", nic->port);
    put(draft, " roles = [\"sender\"%s]; ", nic->suspect ? ", \"receiver\"" : "");
    put_address(draft, &nic->address, "its own address; and device must be its RDMA name");
}

static void put_port(struct draft *draft, const struct handover_nic *tester)
{
    put(draft,
        "\n      # The tester, on %s. It needs DPDK and hugepages, and behind a router a "
        "gateway_mac.\n      ports = (\n        { name = \"p0\"; device = \"pci:%s\";%s roles = "
        "[\"np\", \"rp\"];\n          ",
        name_of(tester->device),
        tester->pci ? with_only(tester->pci, 20, "0123456789abcdef:.", '0') : "0000:00:00.0",
        tester->pci ? "" : " /* CHECK: its PCI address */");
    put_address(draft, NULL, "a spare address in its subnet");
    put(draft, ");");
}

/* With every NIC of the draft that it has. */
static void put_host(struct draft *draft, const struct handover_nic *of)
{
    const char *name = name_of(of->host);
    size_t nics = 0;

    put(draft, "    { name = \"%s\"; launcher = \"%s\";", name,
        of->launcher ? of->launcher : "ssh");
    if (of->login && *of->login)
        put(draft, " login = \"%s\";",
            with_only(of->login, CONFIG_TEXT_MAX - 1, LOGIN_CHARACTERS, '-'));
    if (of == draft->tester)
        put_port(draft, of);
    for (size_t i = 0; i < draft->count; i++) {
        if (!text_is(name_of(draft->nics[i]->host), name))
            continue;
        put(draft, "%s", nics ? "" : "\n      nics = (");
        put_nic(draft, draft->nics[i], !nics++);
    }
    put(draft, "%s }", nics ? ");" : "");
}

static void put_hosts(struct draft *draft)
{
    static const struct handover_nic unknown = { .host = "CHECK-a-healthy-host",
                                                 .device = "mlx5_0" };

    draft->tester = draft->tester ? draft->tester : &unknown;
    put(draft, "hosts = (\n");
    put_host(draft, draft->tester);
    for (size_t i = 0; i < draft->count; i++) {
        const char *name = name_of(draft->nics[i]->host);
        bool written = text_is(name, name_of(draft->tester->host));

        for (size_t earlier = 0; earlier < i; earlier++)
            written |= text_is(name, name_of(draft->nics[earlier]->host));
        if (written)
            continue;
        put(draft, ",\n");
        put_host(draft, draft->nics[i]);
    }
    put(draft, "\n);\n");
}

/* The share of its speed that the faults of a simulated NIC and of its host leave it. */
static double speed_left(const struct fleet_conf *fleet, const struct handover_nic *nic)
{
    double share = 1;

    for (size_t i = 0; i < fleet->fault_count; i++) {
        char host[sizeof(fleet->faults->at)] = "", device[sizeof(host)] = "";

        sscanf(fleet->faults[i].at, "%127s %127s", host, device);
        if (text_is(host, nic->host) && (!*device || text_is(device, nic->device)))
            share *= fleet->faults[i].rate;
    }
    return share;
}

/* The fleet's model knows only flows. A diagnosis needs the one that takes packets. */
static void put_simulation(struct draft *draft)
{
    size_t slow = 0;

    put(draft,
        "# The fleet was simulated, so these NICs are the packet model's. One that was slow "
        "there\n# is a slow receiver here. The fleet's other faults are not carried over.\n"
        "base = \"" SIMULATED_BASE "\";\n%s\nhosts.nics = (",
        draft->six ? "link.ip = 6;\n" : "");
    for (size_t i = 0; i < draft->count; i++)
        put_nic(draft, draft->nics[i], !i);
    put(draft, ");\n");
    for (size_t i = 0; i < draft->count; i++) {
        const struct handover_nic *nic = draft->nics[i];
        double share = speed_left(draft->handover->simulated, nic);

        if (share > 0 && share < 1)
            put(draft, "%s\n    { device = \"%s\"; key = \"%s\"; value = \"%s\"; }",
                slow++ ? "," : "\nmodel.exceptions = (", simulated_name(nic),
                parameter_key(NP_DRAIN_RATE),
                UNITS_TEXT(UNITS_RATE,
                           max_u64((uint64_t)(share * SIMULATED_RATE_BPS), KEY_RATE_MIN_BPS)));
    }
    put(draft, "%s", slow ? ");\n" : "");
}

static void put_settings(struct draft *draft)
{
    const struct handover *handover = draft->handover;
    uint64_t rate_bps = handover->link_bps ? handover->link_bps : USUAL_RATE_BPS;

    if (handover->base)
        put(draft, "base = \"%s\"; # its link, limits and launch\n", handover->base);
    else
        put(draft,
            "kind = \"hardware\";\n# CHECK: what your fabric can bear. Many tests need the whole "
            "link.\nlimits = { rate = \"%s\"; duration = \"1s\"; pause = \"1ms\"; };\n",
            UNITS_TEXT(UNITS_RATE, rate_bps / 10));
    if (handover->link_bps || !handover->base)
        put(draft, "link.rate = \"%s\";%s\n", UNITS_TEXT(UNITS_RATE, rate_bps),
            handover->link_bps ? "" : " # CHECK: a guess");
    put(draft, "%s\n", draft->six ? "link.ip = 6;\n" : "");
}

const char *handover_write(const struct handover *handover, const char *folder, struct error *err)
{
    g_autofree char *path = g_build_filename(folder, HANDOVER_FILE, NULL);
    g_autofree char *quoted = g_shell_quote(path);
    g_autoptr(GString) text = g_string_new(NULL);
    struct draft draft = { .handover = handover, .text = text };

    put(&draft,
        "# A draft by `anytest %s`: its suspects, and healthy peers to test them against.\n"
        "# Settle what is marked CHECK, then run `anytest doctor --testbed` on this file.\n",
        handover->command);
    choose(&draft);
    if (handover->simulated) {
        put_simulation(&draft);
    } else {
        put_settings(&draft);
        put_hosts(&draft);
    }
    if (publish_text(path, text->str, err))
        return NULL;
    return textf("anytest diagnose --testbed %s%s",
                 path[strspn(path, NAME_CHARACTERS "/")] ? quoted : path,
                 handover->symptom ? textf(" --symptom %s", handover->symptom) : "");
}
