#include "primary/orchestrator/agent/perftest/exchange.h"

#include <endian.h>
#include <errno.h>
#include <glib.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/roce/psn.h"
#include "common/util/text.h"

/* From 6.28 on perftest adds a negotiation, but leaves it out for a peer as old as this. */
#define OUR_VERSION "6.06"
#define OLDEST_VERSION 570 /* as perftest itself has it */
#define NEWEST_VERSION 699
#define CYCLE_BYTES 4096U
#define CACHE_LINE_BYTES 64U

enum key_field {
    KEY_LID,
    KEY_READS,
    KEY_QPN,
    KEY_PSN,
    KEY_RKEY,
    KEY_VADDR,
    KEY_GID,
    KEY_SRQ = KEY_GID + sizeof(struct roce_ip),
    KEY_FIELDS
};

struct key_record {
    uint64_t field[KEY_FIELDS];
};

static int key_digits(int field)
{
    static const int before_gid[] = { 4, 4, 6, 6, 8, 16 };

    if (field < KEY_GID)
        return before_gid[field];
    return field == KEY_SRQ ? 8 : 2;
}

static void key_format(const struct key_record *key, char text[EXCHANGE_KEY_BYTES])
{
    size_t used = 0;

    for (int i = 0; i < KEY_FIELDS && used < EXCHANGE_KEY_BYTES; i++)
        used += (size_t)snprintf(text + used, EXCHANGE_KEY_BYTES - used, "%0*" PRIx64 ":",
                                 key_digits(i), key->field[i]);
}

static bool key_parse(const char text[EXCHANGE_KEY_BYTES], struct key_record *key)
{
    if (text[EXCHANGE_KEY_BYTES - 1])
        return false;
    for (int i = 0; i < KEY_FIELDS; i++) {
        size_t digits = (size_t)key_digits(i);

        if (strspn(text, "0123456789abcdef") != digits || text[digits] != ':')
            return false;
        key->field[i] = strtoull(text, NULL, 16);
        text += digits + 1;
    }
    return true;
}

static bool we_serve(const struct exchange *exchange)
{
    return exchange->perftest->side == SIDE_REQUESTER;
}

static struct plan_end *their_end(const struct exchange *exchange, uint32_t flow)
{
    return &exchange->plan->flows[flow].end[exchange->perftest->side];
}

/* The next flow that it plays; after the last, the plan's count. */
static uint32_t next_flow(const struct exchange *exchange, uint32_t flow)
{
    while (++flow < exchange->plan->flow_count &&
           !perftest_plays(exchange->plan, exchange->perftest, flow))
        continue;
    return flow;
}

int exchange_release(struct exchange *exchange, struct error *err)
{
    size_t count = exchange->owed_bytes;

    exchange->owed_bytes = 0;
    return count ? tcp_write(&exchange->tcp, exchange->owed, count, err) : 0;
}

static int trade(struct exchange *exchange, const char *what, const void *ours, void *theirs,
                 size_t count, struct error *err)
{
    int rc = exchange_release(exchange, err);

    if (!rc && !we_serve(exchange))
        rc = tcp_write(&exchange->tcp, ours, count, err);
    if (!rc)
        rc = tcp_read(&exchange->tcp, theirs, count, monotonic_ns() + exchange->timeout_ns, err);
    if (rc == -ETIMEDOUT || rc == -ECONNRESET)
        error_format(err, "%s, when %s was due; see what it printed", err->text, what);
    if (!rc && we_serve(exchange)) {
        memcpy(exchange->owed, ours, count);
        exchange->owed_bytes = count;
    }
    return rc;
}

/* "6.06" is 606, and "6.1" is 610. 0 unless it begins with a digit, a point and a digit. */
static unsigned version_number(const char *text)
{
    if (!g_ascii_isdigit(text[0]) || text[1] != '.' || !g_ascii_isdigit(text[2]))
        return 0;
    return 100 * (unsigned)(text[0] - '0') + 10 * (unsigned)(text[2] - '0') +
           (g_ascii_isdigit(text[3]) ? (unsigned)(text[3] - '0') : 0);
}

static int trade_versions(struct exchange *exchange, struct error *err)
{
    static const char ours[EXCHANGE_VERSION_BYTES] = OUR_VERSION;
    int rc = trade(exchange, "its version", ours, exchange->version, sizeof(ours), err);
    unsigned number = version_number(exchange->version);

    if (rc)
        return rc;
    for (char *at = exchange->version; *at; at++)
        if (!g_ascii_isprint(*at))
            *at = '?';
    if (!number)
        return error_set(err, -EPROTO,
                         "it sent \"%s\" in place of a version; it is not perftest, or was given "
                         "--dont_xchg_versions",
                         exchange->version);
    if (number < OLDEST_VERSION || number > NEWEST_VERSION)
        return error_set(err, -EPROTO,
                         "it has version %s, and Anytest speaks to 5.70 up to 6.99; install "
                         "another perftest",
                         exchange->version);
    return 0;
}

/* Each side takes the larger of the two sizes. */
static int trade_memory_sizes(struct exchange *exchange, struct error *err)
{
    uint32_t cycle = htobe32(CYCLE_BYTES), line = htobe32(CACHE_LINE_BYTES), theirs = 0;
    int rc = trade(exchange, "its page size", &cycle, &theirs, sizeof(theirs), err);

    exchange->cycle_bytes = (uint32_t)max_u64(be32toh(theirs), CYCLE_BYTES);
    return rc ? rc : trade(exchange, "its cache line's size", &line, &theirs, sizeof(theirs), err);
}

/* As the digit of enum ibv_mtu. The smaller wins, so a larger one does no harm. */
static int trade_mtus(struct exchange *exchange, struct error *err)
{
    uint32_t mtu_bytes = exchange->plan->mtu_bytes;
    char ours[2] = { (char)('0' + __builtin_ctz(mtu_bytes / 128)) }, theirs[2];
    int rc = trade(exchange, "its MTU", ours, theirs, sizeof(theirs), err);

    if (rc)
        return rc;
    if (theirs[0] < '1' || theirs[0] > '5' || theirs[1])
        return error_set(err, -EPROTO, "it sent no MTU where its version has one");
    if (theirs[0] < ours[0])
        return error_set(err, -EPROTO,
                         "its MTU is %u, and the scenario's %u; give it -m %u, raise its "
                         "interface's MTU, or lower mtu",
                         128U << (theirs[0] - '0'), mtu_bytes, mtu_bytes);
    return 0;
}

static int trade_keys(struct exchange *exchange, const char *what, uint32_t index,
                      struct key_record *theirs, struct error *err)
{
    const struct plan_flow *flow = &exchange->plan->flows[index];
    const struct plan_end *end = &flow->end[side_other(exchange->perftest->side)];
    struct key_record ours = { {
        [KEY_READS] = exchange->conf->verb == ROCE_VERB_READ ? exchange->conf->depth : 1,
        [KEY_QPN] = end->binding.qpn,
        [KEY_PSN] = we_serve(exchange) ? 0 : flow->first_psn,
        [KEY_RKEY] = end->binding.rkey,
        [KEY_VADDR] = end->binding.vaddr,
    } };
    char sent[EXCHANGE_KEY_BYTES], received[EXCHANGE_KEY_BYTES];

    for (size_t i = 0; i < sizeof(end->ip.bytes); i++)
        ours.field[KEY_GID + i] = end->ip.bytes[i];
    key_format(&ours, sent);
    int rc = trade(exchange, what, sent, received, sizeof(received), err);

    if (!rc && !key_parse(received, theirs))
        return error_set(err, -EPROTO, "it sent something else when %s was due; it must be %s",
                         what, perftest_program(exchange->conf));
    return rc;
}

static int check_gid(const struct plan_end *end, const struct key_record *key, struct error *err)
{
    char theirs[ROCE_IP_TEXT_MAX], wanted[ROCE_IP_TEXT_MAX];
    struct roce_ip gid;

    for (size_t i = 0; i < sizeof(gid.bytes); i++)
        gid.bytes[i] = (uint8_t)key->field[KEY_GID + i];
    if (roce_ip_equal(&gid, &end->ip))
        return 0;
    return error_set(err, -EPROTO,
                     "it uses the GID %s, and the testbed's NIC has %s; set the NIC's gid_index to "
                     "that address's RoCE v2 entry in `ibv_devinfo -v`",
                     roce_ip_format(&gid, theirs), roce_ip_format(&end->ip, wanted));
}

/* Nothing says how many QPs it has: it just comes round to its first again. */
static int check_next_qp(const struct exchange *exchange, uint32_t nth,
                         const struct key_record *key, struct error *err)
{
    const struct plan_binding *first =
        &their_end(exchange, exchange->perftest->first_flow)->binding;
    uint32_t qps = exchange->perftest->qps, bytes = exchange->conf->message_bytes;
    uint64_t buffer_bytes = key->field[KEY_VADDR] - first->vaddr;

    if (key->field[KEY_QPN] == first->qpn)
        return error_set(err, -EPROTO, "it has %u QP%s, and the scenario %u; give it -q %u", nth,
                         plural(nth), qps, qps);
    if (nth == 1 && key->field[KEY_RKEY] == first->rkey &&
        buffer_bytes != max_u64(bytes, exchange->cycle_bytes))
        return error_set(err, -EPROTO,
                         "its buffers are of %" PRIu64 " bytes, and the scenario's messages of %u; "
                         "give it -s %u",
                         buffer_bytes, bytes, bytes);
    return 0;
}

static int learn_qp(struct exchange *exchange, uint32_t nth, uint32_t flow, struct error *err)
{
    const struct flow_conf *conf = exchange->conf;
    struct plan_end *end = their_end(exchange, flow);
    struct key_record key;
    int rc = trade_keys(exchange, "a QP's address", flow, &key, err);

    if (rc || (rc = check_gid(end, &key, err)) ||
        (nth && (rc = check_next_qp(exchange, nth, &key, err))))
        return rc;
    if (conf->verb == ROCE_VERB_READ && key.field[KEY_READS] < conf->depth)
        return error_set(err, -EPROTO,
                         "it allows %" PRIu64 " outstanding READs, and the scenario has %u; it "
                         "must be ib_read_bw with -o %u, or else lower depth",
                         key.field[KEY_READS], conf->depth, conf->depth);
    end->binding.qpn = (uint32_t)key.field[KEY_QPN];
    end->binding.rkey = (uint32_t)key.field[KEY_RKEY];
    end->binding.vaddr = key.field[KEY_VADDR];
    if (we_serve(exchange))
        exchange->plan->flows[flow].first_psn = (uint32_t)key.field[KEY_PSN] & PSN_MASK;
    return 0;
}

/* -ESRCH: it named another QP. */
static int repeat_qp(struct exchange *exchange, const char *what, uint32_t flow, struct error *err)
{
    struct key_record key;
    int rc = trade_keys(exchange, what, flow, &key, err);

    if (!rc && key.field[KEY_QPN] != their_end(exchange, flow)->binding.qpn)
        return error_set(err, -ESRCH, "it names its QPs in another order than %s, which it must be",
                         perftest_program(exchange->conf));
    return rc;
}

static int trade_qps(struct exchange *exchange, struct error *err)
{
    uint32_t first = exchange->perftest->first_flow, end = exchange->plan->flow_count, nth = 0;
    uint32_t qps = exchange->perftest->qps;
    bool sends = exchange->conf->verb == ROCE_VERB_SEND;
    int rc = 0;

    for (uint32_t flow = first; !rc && flow < end; flow = next_flow(exchange, flow))
        rc = learn_qp(exchange, nth++, flow, err);
    if (!rc && (rc = repeat_qp(exchange, "word that its QPs are connected", first, err)) == -ESRCH)
        return error_set(err, -EPROTO, "it has more QPs than the scenario's %u; give it -q %u", qps,
                         qps);
    /* To ib_send_bw that was a step of its own, and to the others the second round's first. */
    for (uint32_t flow = sends ? first : next_flow(exchange, first); !rc && flow < end;
         flow = next_flow(exchange, flow))
        rc = repeat_qp(exchange, "a QP's address", flow, err);
    return rc ? rc : repeat_qp(exchange, "word that it is ready", first, err);
}

int exchange_open(struct exchange *exchange, struct error *err)
{
    int rc = trade_versions(exchange, err);

    if (rc || (rc = trade_memory_sizes(exchange, err)) || (rc = trade_mtus(exchange, err)))
        return rc;
    return trade_qps(exchange, err);
}

/* Each is eight bytes, big-endian, the doubles too. A server answers with uninitialized ones. */
static int trade_reports(struct exchange *exchange, struct bandwidth_report *report,
                         struct error *err)
{
    uint64_t words[sizeof(*report) / sizeof(uint64_t)];

    memcpy(words, report, sizeof(words));
    for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
        uint64_t ours = htobe64(words[i]), theirs;
        int rc = trade(exchange, "its report", &ours, &theirs, sizeof(theirs), err);

        if (rc)
            return rc;
        words[i] = be64toh(theirs);
    }
    if (!we_serve(exchange))
        return 0;
    memcpy(report, words, sizeof(words));
    if (report->message_bytes != exchange->conf->message_bytes)
        return error_set(
            err, -EPROTO, "it reports messages of %" PRIu64 " bytes; it must be %s with -s %u",
            report->message_bytes, perftest_program(exchange->conf), exchange->conf->message_bytes);
    return 0;
}

/* Version 6.06 then writes "done", which no version reads. */
int exchange_close(struct exchange *exchange, uint64_t busy_ns, struct bandwidth_report *report,
                   struct error *err)
{
    uint32_t first = exchange->perftest->first_flow;

    exchange->timeout_ns += busy_ns;
    int rc = repeat_qp(exchange, "word that it has finished", first, err);

    exchange->timeout_ns -= busy_ns;
    if (!rc && exchange->conf->verb != ROCE_VERB_SEND &&
        !(rc = trade_reports(exchange, report, err)))
        rc = repeat_qp(exchange, "its farewell", first, err);
    return rc ? rc : exchange_release(exchange, err);
}
