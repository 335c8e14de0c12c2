/* Prints all that a capture source yields, as one JSON object. */
#include <stdio.h>

#include "analyzer/source/source.h"

static json_t *flows_of(const struct source_trial *trial)
{
    json_t *flows = json_array();

    for (size_t i = 0; i < trial->flow_count; i++) {
        const struct trace_flow *flow = &trial->flows[i];
        char requester[ROCE_IP_TEXT_MAX], responder[ROCE_IP_TEXT_MAX];

        json_array_append_new(flows,
                              json_pack("[sisiii]", roce_ip_format(&flow->requester_ip, requester),
                                        (int)flow->requester_qpn,
                                        roce_ip_format(&flow->responder_ip, responder),
                                        (int)flow->responder_qpn, flow->sender, flow->receiver));
    }
    return flows;
}

static void print_records(struct source *source, struct error *err)
{
    const char *separator = "";
    const struct record *r;
    ssize_t count;

    while ((count = source->ops->read(source, &r, err)) > 0) {
        for (; count--; r++, separator = ",")
            printf("%s[%llu,%llu,%d,%u,%u,%u,%u,%u,%u,%u]", separator,
                   (unsigned long long)r->time_ns, (unsigned long long)r->aux, (int)r->flow, r->psn,
                   r->wire_bytes, r->kind, r->opcode, r->syndrome, r->tos, r->flags);
    }
}

int main(int argc, char **argv)
{
    const struct source_trial *trial;
    struct source *source;
    struct error err = { "usage: analyzer_records CAPTURE..." };
    json_t *rest;

    if (argc < 2 ||
        capture_source_open((const char *const *)argv + 1, (size_t)argc - 1, 0, &source, &err) ||
        source->ops->next_trial(source, &trial, &err) != 1) {
        fprintf(stderr, "%s\n", err.text);
        return EXIT_USAGE;
    }
    printf("{\"records\":[");
    print_records(source, &err);
    printf("],\"source\":");
    rest = json_pack("{sosOsO}", "flows", flows_of(trial), "about", source->about, "warnings",
                     source->warnings);
    json_dumpf(rest, stdout, JSON_COMPACT);
    puts("}");
    json_decref(rest);
    source->ops->close(source);
    return EXIT_CLEAN;
}
