#include "primary/links/watch.h"

#include <errno.h>
#include <stdlib.h>

#include "primary/links/carrier.h"
#include "primary/links/changes.h"
#include "primary/links/numa.h"
#include "primary/monitor/stats.h"
#include "primary/trial.h"

#define CHANGES_KEPT 1000 /* of one trial, in its trace */

struct link_watch {
    struct carrier carrier;
    struct change_cursor cursor;
    json_t *notices;

    /* The trial. */
    struct outage_conf outage;
    uint32_t used, pinned; /* a bit for each port that its flows use, and that any is pinned to */
    json_t *changes;
    uint64_t left_out;
    struct error fault;                              /* why it is void, or "" */
    uint64_t counted[HOST_PORTS_MAX][COUNTER_COUNT]; /* at its load */
};

/* A change before the start counts as at the start. */
static void log_link(struct primary *primary, uint32_t port, bool up)
{
    struct control *control = primary->control;
    struct link_change change = { .time_ns = primary_now_ns(primary),
                                  .trial = LINK_NO_TRIAL,
                                  .kind = up ? CHANGE_LINK_UP : CHANGE_LINK_DOWN,
                                  .port = (uint8_t)port };

    if (primary->link_watch->changes && change.time_ns <= primary->end_ns) {
        change.trial = control->plan.trial;
        change.start_ns = control->trial.start_ns;
        change.time_ns = max_u64(change.time_ns, change.start_ns);
    }
    link_log_add(&control->links.logs[0], change);
}

static void hear_of_link(struct primary *primary, uint32_t port, bool up)
{
    struct links *links = &primary->control->links;

    if (up == !(links->down >> port & 1))
        return;
    links->down ^= 1U << port;
    log_link(primary, port, up);
    links->downs[port] += !up;
}

static void judge(struct primary *primary, const struct link_change *change)
{
    struct link_watch *watch = primary->link_watch;
    struct error text = change_text(primary, change);

    if (watch->fault.text[0])
        return;
    if (change->kind == CHANGE_NONE_LEFT)
        error_format(&watch->fault,
                     "%s: each of its ports has lost its link, or gets no answer from any of the "
                     "peer's addresses; check the cables, the switch ports and the peer",
                     text.text);
    else if (change->kind == CHANGE_LINK_DOWN && watch->pinned >> change->port & 1)
        error_format(&watch->fault,
                     "%s, and flows are pinned to it; mend the link, or let them move with "
                     "flows.spread = true",
                     text.text);
    else
        return;
    trial_stop(primary, NULL, NULL, NULL);
}

static void take_change(struct primary *primary, const struct link_change *change)
{
    struct link_watch *watch = primary->link_watch;
    struct error text = change_text(primary, change);
    bool in_trial = change->trial != LINK_NO_TRIAL;

    if (in_trial)
        error_prefix(&text, "at %.6f s of trial %u",
                     (double)(change->time_ns - change->start_ns) / 1e9, change->trial);
    fprintf(stderr, "%s\n", text.text);
    if (json_array_size(watch->notices) < CHANGES_KEPT)
        json_array_append_new(watch->notices, json_string(text.text));
    if (!in_trial || !watch->changes || !(watch->used >> change->port & 1))
        return;
    if (json_array_size(watch->changes) < CHANGES_KEPT)
        json_array_append_new(watch->changes, change_json(primary, change));
    else
        watch->left_out++;
    judge(primary, change);
}

void link_watch_tend(struct primary *primary)
{
    struct link_watch *watch = primary->link_watch;
    struct link_change change;

    carrier_listen(&watch->carrier, primary, hear_of_link);
    while (changes_next(&primary->control->links, &watch->cursor, &change))
        take_change(primary, &change);
}

static void survey(struct primary *primary)
{
    carrier_survey(&primary->link_watch->carrier, primary, hear_of_link);
    link_watch_tend(primary);
}

int link_watch_open(struct primary *primary, struct error *err)
{
    struct link_watch *watch = primary->link_watch = calloc(1, sizeof(*watch));

    if (!watch)
        return error_set(err, -ENOMEM, "out of memory");
    watch->notices = json_array();

    int rc = carrier_open(&watch->carrier, primary, err);

    if (!rc)
        survey(primary);
    return rc;
}

void link_watch_close(struct primary *primary)
{
    struct link_watch *watch = primary->link_watch;

    if (!watch)
        return;
    carrier_close(&watch->carrier);
    json_decref(watch->notices);
    json_decref(watch->changes);
    free(watch);
    primary->link_watch = NULL;
}

int link_watch_fd(const struct primary *primary)
{
    return primary->link_watch->carrier.fd;
}

static void leave_trial(struct link_watch *watch)
{
    json_decref(watch->changes);
    watch->changes = NULL;
}

static void find_used_ports(struct link_watch *watch, const struct control *control)
{
    const struct plan *plan = &control->plan;

    watch->used = watch->pinned = 0;
    for (uint32_t i = 0; i < 2 * plan->flow_count; i++) {
        const struct plan_end *end = &plan->flows[i / 2].end[i % 2];

        if (!end->emulated || end->host != control->host)
            continue;
        watch->used |= 1U << end->device;
        if (!plan->groups[plan->flows[i / 2].group].conf.spread)
            watch->pinned |= 1U << end->device;
    }
}

void link_watch_load(struct primary *primary, const struct config *config)
{
    struct link_watch *watch = primary->link_watch;
    struct control *control = primary->control;

    leave_trial(watch);
    watch->fault.text[0] = '\0';
    watch->outage = config->model.outage;
    watch->outage.ports = NULL; /* the names end with the config; the mask serves */
    find_used_ports(watch, control);
    if (plan_spreads(&control->plan))
        numa_measure(control, &config->testbed.hosts[control->host]);
    for (uint32_t port = 0; port < control->port_count; port++) {
        if (primary->model)
            hear_of_link(primary, port, true);
        memset(watch->counted[port], 0, sizeof(watch->counted[port]));
        stats_add_device(control, port, watch->counted[port]);
    }
}

void link_watch_run(struct primary *primary)
{
    struct link_watch *watch = primary->link_watch;

    survey(primary);
    watch->changes = json_array();
    watch->left_out = watch->cursor.missed = 0;
    for (uint32_t port = 0; port < primary->control->port_count; port++)
        if ((primary->control->links.down & watch->used) >> port & 1)
            log_link(primary, port, false);
    link_watch_tend(primary);
}

uint64_t link_watch_step(struct primary *primary)
{
    const struct outage_conf *outage = &primary->link_watch->outage;
    struct control *control = primary->control;
    uint64_t start_ns = control->trial.start_ns, time_ns = primary->reached_ns;
    bool out =
        time_ns >= start_ns + outage->from_ns && time_ns < time_add(start_ns, outage->until_ns);
    uint32_t cut = out ? outage->port_mask : 0, down = outage->silent ? 0 : cut;

    model_cut_ports(primary->model, cut);
    for (uint32_t i = 0; down != control->links.down && i < control->slot_count; i++)
        if (control->slots[i].kind == STAGE_TX)
            primary->due_ns[i] = 0;
    for (uint32_t port = 0; down != control->links.down; port++)
        hear_of_link(primary, port, !(down >> port & 1));
    link_watch_tend(primary);
    if (!outage->port_mask || time_ns >= time_add(start_ns, outage->until_ns))
        return TIME_NEVER;
    return time_add(start_ns,
                    time_ns < start_ns + outage->from_ns ? outage->from_ns : outage->until_ns);
}

void link_watch_tell(struct primary *primary, json_t *answer)
{
    struct link_watch *watch = primary->link_watch;

    if (json_array_size(watch->notices)) {
        json_object_set_new(answer, "notices", watch->notices);
        watch->notices = json_array();
    }
    if (watch->fault.text[0])
        json_object_set_new(answer, "link_fault", json_string(watch->fault.text));
}

static json_t *describe_port(const struct primary *primary, uint32_t port)
{
    const struct control *control = primary->control;
    const uint64_t *before = primary->link_watch->counted[port];
    uint64_t counts[COUNTER_COUNT] = { 0 };
    json_t *counters = json_object();

    stats_add_device(control, port, counts);
    for (int c = 0; c < COUNTER_COUNT; c++)
        if (counts[c] != before[c])
            json_object_set_new(counters, counter_names[c],
                                json_integer((json_int_t)(counts[c] - before[c])));
    return json_pack("{ss so* so}", "name", primary->host->ports[port].name, "numa_distance",
                     plan_spreads(&control->plan) ? json_integer(control->links.distance[0][port])
                                                  : NULL,
                     "counters", counters);
}

void link_watch_report(struct primary *primary, json_t *answer)
{
    struct link_watch *watch = primary->link_watch;
    json_t *ports = json_array();

    survey(primary);
    watch->left_out += watch->cursor.missed;
    for (uint32_t port = 0; port < primary->control->port_count; port++)
        if (watch->used >> port & 1)
            json_array_append_new(ports, describe_port(primary, port));
    if (watch->changes &&
        (json_array_size(watch->changes) || plan_spreads(&primary->control->plan)))
        json_object_set_new(answer, "links",
                            json_pack("{sO sI sO}", "changes", watch->changes, "changes_left_out",
                                      (json_int_t)watch->left_out, "ports", ports));
    json_decref(ports);
    leave_trial(watch);
}
