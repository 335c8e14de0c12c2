/* From a testbed to the fleet's parts and their faults. */
#include <errno.h>
#include <math.h>

#include "common/util/hostlist.h"
#include "primary/fleet/fabric.h"

static const struct part whole = { .rate = 1 };

static struct part *new_parts(size_t count)
{
    struct part *parts = g_new(struct part, count);

    for (size_t i = 0; i < count; i++)
        parts[i] = whole;
    return parts;
}

static guint hash_address(const void *address)
{
    struct roce_ip_words words = roce_ip_load_words(address);

    return (guint)random_mix(words.high ^ random_mix(words.low));
}

static gboolean same_address(const void *a, const void *b)
{
    return roce_ip_equal(a, b);
}

/* Takes the name. */
static uint32_t leaf_named(struct fabric *fabric, GHashTable *numbers, char *name)
{
    void *number;

    if (g_hash_table_lookup_extended(numbers, name, NULL, &number)) {
        g_free(name);
        return GPOINTER_TO_UINT(number);
    }
    g_hash_table_insert(numbers, name, GUINT_TO_POINTER(fabric->leaf_names->len));
    g_ptr_array_add(fabric->leaf_names, name);
    return fabric->leaf_names->len - 1;
}

/* Where each host stands in the racks. Free it. */
static size_t *place_hosts(struct fabric *fabric)
{
    size_t *places = g_new0(size_t, fabric->host_count);

    for (size_t i = 0; i < fabric->host_count; i++) {
        size_t other = fabric->model->fleet.shuffled ? random_next(&fabric->random) % (i + 1) : i;

        places[i] = places[other];
        places[other] = i;
    }
    return places;
}

static void cable(struct fabric *fabric, const struct testbed *testbed, GHashTable *leaves)
{
    const struct fleet_conf *conf = &fabric->model->fleet;
    size_t *places = place_hosts(fabric);
    bool six = testbed->link.ip_version == 6;
    struct roce_ip spare;
    size_t rails = 0;

    roce_ip_parse(six ? "2001:2::" : "100.64.0.0", &spare);
    for (size_t h = 0; h < testbed->host_count; h++)
        rails = MAX(rails, testbed->hosts[h].nic_count);
    for (size_t h = 0; h < testbed->host_count; h++) {
        const struct host_conf *described = &testbed->hosts[h];
        struct fabric_host *host = &fabric->hosts[h];

        *host =
            (struct fabric_host){ described->name, g_new(struct fabric_nic, described->nic_count),
                                  .nic_count = described->nic_count };
        g_hash_table_insert(fabric->host_names, (void *)host->name, host);
        for (uint32_t n = 0; n < host->nic_count; n++) {
            const struct nic_conf *own = &described->nics[n];
            const struct roce_ip *stated = nic_address(own, &testbed->link);
            size_t leaf = places[h] / conf->leaf_hosts * rails + n + 1;

            spare = roce_ip_add(&spare, 1);
            host->nics[n] = (struct fabric_nic){
                whole,
                own,
                host->name,
                roce_ip_is_set(stated) ? *stated : spare,
                n,
                leaf_named(fabric, leaves,
                           *own->leaf ? g_strdup(own->leaf) : g_strdup_printf("leaf%zu", leaf)),
                .ceiling = fmax(1 - 2 * conf->scatter * random_unit(&fabric->random), 0.1)
            };
            g_hash_table_insert(fabric->addresses, &host->nics[n].address, &host->nics[n]);
        }
    }
    g_free(places);
}

static void damage(struct part *part, const struct fleet_fault *fault)
{
    part->rate *= fault->rate;
    part->loss = 1 - (1 - part->loss) * (1 - fault->loss);
    part->delay_ns += fault->delay_ns;
}

/* From 0; -1 if there is none of that name. */
static int spine_named(const struct fabric *fabric, const char *name)
{
    guint64 number;

    return g_str_has_prefix(name, "spine") &&
                   g_ascii_string_to_unsigned(name + 5, 10, 1, fabric->model->fleet.spines, &number,
                                              NULL)
               ? (int)number - 1
               : -1;
}

/* Returns whether there is such a place. */
static bool place_fault(struct fabric *fabric, GHashTable *leaves, const struct fleet_fault *fault)
{
    char first[sizeof(fault->at)] = "", second[sizeof(fault->at)] = "", more;
    int words = sscanf(fault->at, "%127s %127s %c", first, second, &more);
    bool spine_first = spine_named(fabric, first) >= 0, found = false;
    int spine = spine_named(fabric, spine_first ? first : second);
    const struct fabric_host *host = g_hash_table_lookup(fabric->host_names, first);
    void *number;
    bool has_leaf =
        g_hash_table_lookup_extended(leaves, spine_first ? second : first, NULL, &number);
    size_t leaf = has_leaf ? GPOINTER_TO_UINT(number) : 0;

    for (size_t n = 0; host && words < 3 && n < host->nic_count; n++) {
        if (words == 1 || !strcmp(host->nics[n].conf->name, second)) {
            damage(&host->nics[n].part, fault);
            found = true;
        }
    }
    if (words == 2 && has_leaf && spine >= 0)
        damage(&fabric->links[leaf * fabric->model->fleet.spines + (size_t)spine], fault);
    else if (words == 1 && (has_leaf || spine >= 0))
        damage(has_leaf ? &fabric->leaves[leaf] : &fabric->spines[spine], fault);
    else
        return found;
    return true;
}

static int mark_hosts(struct fabric *fabric, const char *key, const char *list, bool down,
                      struct error *err)
{
    g_auto(GStrv) names = *list ? hostlist_expand(list, FLEET_HOSTS_MAX, err) : NULL;

    if (*list && !names)
        return error_set(err, -EINVAL, "%s is \"%.80s\"; %s", key, list, err->text);
    for (char **name = names; name && *name; name++) {
        struct fabric_host *host = g_hash_table_lookup(fabric->host_names, *name);

        if (!host)
            return error_set(err, -EINVAL, "%s has %s, which is no host of the testbed", key,
                             *name);
        *(down ? &host->down : &host->busy) = true;
    }
    return 0;
}

int fabric_build(struct fabric *fabric, const struct config *config, struct error *err)
{
    const struct fleet_conf *conf = &config->model.fleet;
    g_autoptr(GHashTable) leaves = g_hash_table_new(g_str_hash, g_str_equal);

    *fabric = (struct fabric){ &config->model,
                               config->testbed.link.rate_bps,
                               g_new(struct fabric_host, config->testbed.host_count),
                               config->testbed.host_count,
                               g_hash_table_new(g_str_hash, g_str_equal),
                               g_hash_table_new(hash_address, same_address),
                               g_ptr_array_new(),
                               .random = random_stream(conf->seed, 0) };
    cable(fabric, &config->testbed, leaves);
    fabric->leaves = new_parts(fabric->leaf_names->len);
    fabric->spines = new_parts(conf->spines);
    fabric->links = new_parts((size_t)fabric->leaf_names->len * conf->spines);
    for (const struct fleet_fault *fault = conf->faults; fault < conf->faults + conf->fault_count;
         fault++)
        if (!place_fault(fabric, leaves, fault))
            return error_set(
                err, -EINVAL,
                "model.faults has one at \"%s\", and the fleet has no such place; give "
                "\"HOST NIC\", \"HOST\", \"LEAF\", \"SPINE\" or \"LEAF SPINE\", of %u "
                "leaves and spine1 to spine%u",
                fault->at, fabric->leaf_names->len, conf->spines);
    return mark_hosts(fabric, "model.fleet.down", conf->down, true, err) ||
                   mark_hosts(fabric, "model.fleet.busy", conf->busy, false, err)
               ? -EINVAL
               : 0;
}
