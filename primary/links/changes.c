#include "primary/links/changes.h"

#include <strings.h>

/* The writer may be at the place of the oldest entry, so that one is never read. */
static bool peek(const struct link_log *log, uint32_t *next, uint64_t *missed,
                 struct link_change *change)
{
    for (;;) {
        uint32_t waiting = log->count - *next;

        if (!waiting)
            return false;
        if (waiting >= LINK_LOG_ENTRIES) {
            *missed += waiting - LINK_LOG_ENTRIES + 1;
            *next += waiting - LINK_LOG_ENTRIES + 1;
        }
        *change = log->entries[*next % LINK_LOG_ENTRIES];
        atomic_thread_fence(memory_order_acquire);
        if (log->count - *next < LINK_LOG_ENTRIES)
            return true;
    }
}

bool changes_next(const struct links *links, struct change_cursor *cursor,
                  struct link_change *change)
{
    uint32_t *earliest = NULL;
    struct link_change head;

    for (uint32_t i = 0; i < LINK_LOGS; i++) {
        if (!peek(&links->logs[i], &cursor->next[i], &cursor->missed, &head) ||
            (earliest && head.time_ns >= change->time_ns))
            continue;
        earliest = &cursor->next[i];
        *change = head;
    }
    if (earliest)
        ++*earliest;
    return earliest;
}

struct error change_text(const struct host_conf *host, const struct link_change *change)
{
    const char *port = host->ports[change->port].name;
    char peer[ROCE_IP_TEXT_MAX];
    struct error text;

    roce_ip_format(&change->peer, peer);
    if (change->kind == CHANGE_LINK_DOWN || change->kind == CHANGE_LINK_UP)
        error_format(&text, "the link of port %s %s", port,
                     change->kind == CHANGE_LINK_UP ? "came up" : "went down");
    else if (change->kind == CHANGE_PEER_DOWN || change->kind == CHANGE_PEER_UP)
        error_format(&text, "peer %s %s by port %s", peer,
                     change->kind == CHANGE_PEER_UP ? "answers again" : "stopped answering", port);
    else if (change->kind == CHANGE_QP_FAILED)
        error_format(&text, "peer %s refused a QP of port %s for good", peer, port);
    else
        error_format(&text, "a spread flow to %s has no path left", peer);
    return text;
}

json_t *change_json(const struct host_conf *host, const struct link_change *change)
{
    static const char *const kinds[] = { "link_down", "link_up",   "peer_down",
                                         "peer_up",   "qp_failed", "none_left" };
    bool in_trial = change->trial != LINK_NO_TRIAL;
    char peer[ROCE_IP_TEXT_MAX];

    return json_pack("{ss ss* ss* so* sI ss}", "change", kinds[change->kind], "port",
                     change->kind == CHANGE_NONE_LEFT ? NULL : host->ports[change->port].name,
                     "peer",
                     roce_ip_is_set(&change->peer) ? roce_ip_format(&change->peer, peer) : NULL,
                     "trial", in_trial ? json_integer(change->trial) : NULL, "time_ns",
                     (json_int_t)(change->time_ns - (in_trial ? change->start_ns : 0)), "text",
                     change_text(host, change).text);
}

json_t *changes_list(const struct links *links, const struct host_conf *host, const char *filter)
{
    struct change_cursor cursor = { 0 };
    struct link_change change;
    json_t *list = json_array();
    bool all = !strncasecmp("changes", filter, strlen(filter));

    while (changes_next(links, &cursor, &change))
        if (all ||
            (change.kind != CHANGE_NONE_LEFT && strcasestr(host->ports[change.port].name, filter)))
            json_array_append_new(list, change_json(host, &change));
    return list;
}

bool changes_peer_is_down(const struct control *control, uint32_t row)
{
    const struct peer *peer = &control->peers.list[row];
    struct change_cursor cursor = { 0 };
    struct link_change change;
    int silent = 0; /* lanes */

    if (peer->device >= PEER_FIRST_NIC)
        return false;
    while (changes_next(&control->links, &cursor, &change))
        if (change.start_ns == control->trial.start_ns && change.port == peer->device &&
            roce_ip_equal(&change.peer, &peer->ip))
            silent += (change.kind == CHANGE_PEER_DOWN) - (change.kind == CHANGE_PEER_UP);
    return silent > 0 || control->links.down >> peer->device & 1;
}
