#include "primary/links/watch.h"

#include <glib.h>
#include <libmnl/libmnl.h>

#include "common/util/member.h"
#include "primary/links/carrier.h"
#include "primary/links/changes.h"

#define CHANGES_KEPT 1000 /* of one trial, in its trace */

struct link_watch {
    struct control *control;
    const struct host_conf *host;
    struct trial_timeline *timeline;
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
static void log_link(struct link_watch *watch, uint32_t port, bool up)
{
    struct control *control = watch->control;
    struct link_change change = { .time_ns = timeline_now_ns(watch->timeline),
                                  .trial = LINK_NO_TRIAL,
                                  .kind = up ? CHANGE_LINK_UP : CHANGE_LINK_DOWN,
                                  .port = (uint8_t)port };

    if (watch->changes && change.time_ns <= watch->timeline->end_ns) {
        change.trial = control->plan.trial;
        change.start_ns = control->trial.start_ns;
        change.time_ns = max_u64(change.time_ns, change.start_ns);
    }
    link_log_add(&control->links.logs[0], change);
}

static void note_link(void *context, uint32_t port, bool up)
{
    struct link_watch *watch = context;
    struct links *links = &watch->control->links;

    if (up == !(links->down >> port & 1))
        return;
    links->down ^= 1U << port;
    log_link(watch, port, up);
    links->downs[port] += !up;
}

static void end_trial_if_cut_off(struct link_watch *watch, const struct link_change *change)
{
    struct error text = change_text(watch->host, change);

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
    timeline_stop(watch->timeline);
}

static void take_change(struct link_watch *watch, const struct link_change *change)
{
    struct error text = change_text(watch->host, change);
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
        json_array_append_new(watch->changes, change_json(watch->host, change));
    else
        watch->left_out++;
    end_trial_if_cut_off(watch, change);
}

void link_watch_tend(struct link_watch *watch)
{
    struct link_change change;

    carrier_listen(&watch->carrier);
    while (changes_next(&watch->control->links, &watch->cursor, &change))
        take_change(watch, &change);
}

static void ask_all(struct link_watch *watch)
{
    carrier_ask_all(&watch->carrier);
    link_watch_tend(watch);
}

int link_watch_open(struct trial_timeline *timeline, const struct host_conf *host,
                    struct link_watch **made, struct error *err)
{
    struct link_watch *watch = *made = g_new0(struct link_watch, 1);

    watch->control = timeline->control;
    watch->host = host;
    watch->timeline = timeline;
    watch->carrier =
        (struct carrier){ .control = watch->control, .listener = note_link, .context = watch };
    watch->notices = json_array();

    int rc = carrier_open(&watch->carrier, host, err);

    if (!rc)
        ask_all(watch);
    return rc;
}

void link_watch_close(struct link_watch *watch)
{
    if (!watch)
        return;
    g_clear_pointer(&watch->carrier.netlink, mnl_socket_close);
    json_decref(watch->notices);
    json_decref(watch->changes);
    g_free(watch);
}

int link_watch_fd(const struct link_watch *watch)
{
    return watch->carrier.netlink ? mnl_socket_get_fd(watch->carrier.netlink) : -1;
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

void link_watch_load(struct link_watch *watch, const struct config *config)
{
    struct control *control = watch->control;

    g_clear_pointer(&watch->changes, json_decref);
    watch->fault.text[0] = '\0';
    watch->outage = config->model.outage;
    watch->outage.ports = NULL; /* freed with the config; the mask says the same */
    find_used_ports(watch, control);
    if (plan_spreads(&control->plan))
        links_measure_distances(control, &config->testbed.hosts[control->host]);
    for (uint32_t port = 0; port < control->port_count; port++) {
        if (control->virtual_time)
            note_link(watch, port, true);
        memset(watch->counted[port], 0, sizeof(watch->counted[port]));
        control_count_device(control, port, watch->counted[port]);
    }
}

void link_watch_run(struct link_watch *watch)
{
    ask_all(watch);
    watch->changes = json_array();
    watch->left_out = watch->cursor.missed = 0;
    for (uint32_t port = 0; port < watch->control->port_count; port++)
        if ((watch->control->links.down & watch->used) >> port & 1)
            log_link(watch, port, false);
    link_watch_tend(watch);
}

uint64_t link_watch_step(struct link_watch *watch, uint32_t *cut)
{
    const struct outage_conf *outage = &watch->outage;
    struct control *control = watch->control;
    uint64_t start_ns = control->trial.start_ns, time_ns = watch->timeline->reached_ns;
    bool out =
        time_ns >= start_ns + outage->from_ns && time_ns < time_add(start_ns, outage->until_ns);
    uint32_t down = out && !outage->silent ? outage->port_mask : 0;

    *cut = out ? outage->port_mask : 0;
    for (uint32_t port = 0; down != control->links.down; port++)
        note_link(watch, port, !(down >> port & 1));
    link_watch_tend(watch);
    if (!outage->port_mask || time_ns >= time_add(start_ns, outage->until_ns))
        return TIME_NEVER;
    return time_add(start_ns,
                    time_ns < start_ns + outage->from_ns ? outage->from_ns : outage->until_ns);
}

void link_watch_tell(struct link_watch *watch, json_t *answer)
{
    if (json_array_size(watch->notices)) {
        json_object_set_new(answer, "notices", watch->notices);
        watch->notices = json_array();
    }
    if (watch->fault.text[0])
        json_object_set_new(answer, "link_fault", json_string(watch->fault.text));
}

static json_t *describe_port(const struct link_watch *watch, uint32_t port)
{
    const struct control *control = watch->control;
    const uint64_t *before = watch->counted[port];
    uint64_t counts[COUNTER_COUNT] = { 0 };
    json_t *counters = json_object();

    control_count_device(control, port, counts);
    for (int c = 0; c < COUNTER_COUNT; c++)
        if (counts[c] != before[c])
            member_set_count(counters, counter_names[c], counts[c] - before[c]);
    return json_pack("{ss so* so}", "name", watch->host->ports[port].name, "numa_distance",
                     plan_spreads(&control->plan) ? json_integer(control->links.distance[0][port])
                                                  : NULL,
                     "counters", counters);
}

void link_watch_report(struct link_watch *watch, json_t *answer)
{
    json_t *ports = json_array();

    ask_all(watch);
    watch->left_out += watch->cursor.missed;
    for (uint32_t port = 0; port < watch->control->port_count; port++)
        if (watch->used >> port & 1)
            json_array_append_new(ports, describe_port(watch, port));
    if (watch->changes && (json_array_size(watch->changes) || plan_spreads(&watch->control->plan)))
        json_object_set_new(answer, "links",
                            json_pack("{sO sI sO}", "changes", watch->changes, "changes_left_out",
                                      (json_int_t)watch->left_out, "ports", ports));
    json_decref(ports);
    g_clear_pointer(&watch->changes, json_decref);
}
