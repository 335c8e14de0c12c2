/*
 * A topology.conf or a testbed may put several leaves under one name. The first round's flows then
 * collide on the uplinks between them, which must not pass for a fault.
 */
#include "common/util/array.h"
#include "primary/orchestrator/scan/nics.h"

#define PROBES_MIN 16 /* with fewer, three bad NICs could spoil a third of them */
#define COLLIDED 0.7  /* of the leaf's best flow; two flows on one link get half each */

static bool has_collided(const struct probe *probe, float best)
{
    size_t slow = 0;

    for (const struct probe_flow *flow = probe->flows; flow < probe->flows + probe->answered;
         flow++)
        slow +=
            flow->packets && !(flow->defects & 1 << DEFECT_LOSS) && flow->share < COLLIDED * best;
    return slow > 1;
}

/* Under one switch, even a slow one, most NICs do as well as the best. */
static bool is_false(const struct leaf *leaf, const GPtrArray *probes)
{
    size_t collided = 0;
    float best = 0;

    EACH_IN (struct scan_nic, nic, leaf->nics)
        if (text_is(nic->neighbour, leaf->name))
            return false;
    EACH_IN (struct probe, probe, probes)
        for (size_t i = 0; i < probe->answered; i++)
            best = MAX(best, probe->flows[i].share);
    EACH_IN (struct probe, probe, probes)
        collided += has_collided(probe, best);
    return probes->len >= PROBES_MIN && 3 * collided > probes->len;
}

static void drop(struct scan *scan, struct leaf *leaf)
{
    EACH_IN (struct scan_nic, nic, leaf->nics)
        nic->rail->unplaced++;
    EACH_IN (struct scan_nic, nic, scan->nics)
        nic->leaf = nic->leaf == leaf ? NULL : nic->leaf;
    g_ptr_array_remove(leaf->rail->leaves, leaf);
    g_ptr_array_remove(scan->leaves, leaf);
    g_ptr_array_unref(leaf->nics);
}

void leaves_drop_false(struct scan *scan)
{
    g_autoptr(GHashTable) within =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
    const char *first = NULL;
    size_t count = 0;

    EACH_IN (struct leaf, leaf, scan->leaves)
        g_hash_table_insert(within, leaf, g_ptr_array_new());
    EACH_IN (struct probe, probe, scan->probes)
        if (probe->kind == KIND_NEAR)
            g_ptr_array_add(g_hash_table_lookup(within, probe->ends[PROBE_OUT]->leaf), probe);
    for (guint i = scan->leaves->len; i--;) {
        struct leaf *leaf = scan->leaves->pdata[i];
        const GPtrArray *probes = g_hash_table_lookup(within, leaf);

        if (!is_false(leaf, probes))
            continue;
        EACH_IN (struct probe, probe, probes)
            probe->set_aside = true;
        first = leaf->name;
        count++;
        drop(scan, leaf);
    }
    if (first)
        text_list_add(
            &scan->survey.warnings,
            textf("The topology's leaf \"%s\"%s was not used: its flows slowed each other, "
                  "as they do where one name covers several switches.",
                  first, count > 1 ? textf(", like %zu more,", count - 1) : ""));
}
