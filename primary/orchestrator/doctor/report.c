#include "primary/orchestrator/doctor/report.h"

#include "common/machine/device.h"
#include "common/util/text.h"
#include "primary/orchestrator/doctor/counter_checks.h"
#include "primary/orchestrator/remote/start_host.h"

#define WIDTH 100
#define INDENT 20

static void note_absence(struct check_list *checks, const struct host_conf *host,
                         const struct error *problem)
{
    if (!*problem->text) {
        check_add(checks, CHECK_NOTE, "reach", "not checked: %s",
                  host->launcher == LAUNCHER_PERFTEST ? "it runs nothing of ours"
                                                      : "it exists only during a run");
        return;
    }
    check_add(checks, CHECK_BLOCKS, "reach", "%s", problem->text);
    check_remedy(checks, "%s",
                 host_is_away(host) ? "Check the host's `login`, and the keys under `launch`."
                                    : "Mend what it names, and try again.");
}

/* Compares one of the host's devices with the first of the testbed that has the same board. */
static void compare_firmware(struct doctor_report *report, struct device_firmware *const *firmware,
                             size_t host, const struct device_firmware *ours)
{
    const struct device_firmware *theirs = NULL;
    struct check_list *checks = &report->hosts[host];
    size_t other = 0;

    while (other <= host && !(theirs = FIND(f, firmware[other], text_is(f->board, ours->board))))
        other++;
    if (!theirs || !*ours->board || text_is(theirs->version, ours->version))
        return;
    checks->subject = ours->device;
    check_add(checks, CHECK_WARN, "versions", "its firmware is %s, and the same board in %s has %s",
              ours->version, other < host ? report->testbed->hosts[other].name : "this host",
              theirs->version);
    check_remedy(checks, "Unless that is the test, level them: congestion control differs "
                         "between versions.");
}

void doctor_report_add_hosts(struct doctor_report *report, const struct host_answer *answers)
{
    struct device_firmware *firmware[TESTBED_HOSTS_MAX];

    for (size_t h = 0; h < report->testbed->host_count; h++) {
        report->hosts[h] = answer_checks(answers[h].answer);
        firmware[h] = answer_firmware(answers[h].answer);
        EACH (ours, firmware[h])
            compare_firmware(report, firmware, h, ours);
        if (!answers[h].answer)
            note_absence(&report->hosts[h], &report->testbed->hosts[h], &answers[h].problem);
    }
    counter_checks_add(report->testbed, answers, report->hosts);
}

struct subset_choice doctor_report_usable(const struct doctor_report *report)
{
    struct subset_choice choice = { 0 };

    for (size_t h = 0; h < report->testbed->host_count; h++) {
        const struct host_conf *host = &report->testbed->hosts[h];

        for (size_t i = 0; i < device_count(host); i++) {
            const char *name =
                i < host->port_count ? host->ports[i].name : host->nics[i - host->port_count].name;

            if (host->launcher != LAUNCHER_PERFTEST &&
                !FIND(row, report->hosts[h].rows,
                      row->outcome == CHECK_BLOCKS &&
                          (!*row->subject || text_is(row->subject, name))))
                choice.devices[h] |= UINT64_C(1) << i;
        }
    }
    return choice;
}

/* A command in backquotes is one word, so that it can be pasted. */
static size_t word_length(const char *text)
{
    size_t length = 0;

    for (bool quoted = false; text[length] && text[length] != '\n'; length++) {
        quoted ^= text[length] == '`';
        if (text[length] == ' ' && !quoted)
            break;
    }
    return length;
}

static void print_wrapped(size_t column, const char *text)
{
    for (bool first = true; *text; first = false) {
        bool breaks = *text == '\n';

        text += strspn(text, " \n");
        size_t length = word_length(text);

        if (!first && (breaks || column + 1 + length > WIDTH)) {
            printf("\n%*s", INDENT - 1, "");
            column = INDENT - 1;
        }
        printf(" %.*s", (int)length, text);
        column += 1 + length;
        text += length;
    }
    putchar('\n');
}

/* `told` holds the remedies that have been printed; a cluster's hosts mostly fail alike. */
static void print_checks(const struct check_list *checks, struct text_list **told)
{
    EACH (row, checks->rows) {
        const char *outcome =
            row->outcome >= CHECK_FAIL ? "FAIL" : check_outcome_name(row->outcome);
        int column = printf("  %-5s %-11s", outcome, row->name);

        if (*row->subject)
            column += printf(" %s:", row->subject);
        print_wrapped((size_t)column, row->detail);
        if (!row->remedy)
            continue;
        bool repeats =
            strchr(row->remedy, '\n') && FIND(old, *told, text_is(old->text, row->remedy));

        printf("%*s", INDENT - 1, "Remedy:");
        print_wrapped(INDENT - 1, repeats ? "As above." : row->remedy);
        text_list_add(told, row->remedy);
    }
    putchar('\n');
}

static void print_text(const struct doctor_report *report, size_t failures, size_t warnings)
{
    const struct testbed *testbed = report->testbed;
    struct text_list *told = NULL;

    for (size_t h = 0; h < testbed->host_count; h++) {
        const struct host_conf *host = &testbed->hosts[h];

        printf("Host %s (%s)\n", host->name,
               host->launcher == LAUNCHER_LOCAL ? "this machine" : launcher_of(host)->name);
        print_checks(&report->hosts[h], &told);
    }
    puts("Paths");
    print_checks(&report->paths, &told);
    printf("Testbed %s%s: ", testbed->name,
           testbed->kind == TESTBED_MODEL ? ", which is a simulation" : "");
    if (failures)
        printf("%zu check%s failed", failures, plural(failures));
    else
        fputs(report->finished ? "no check failed" : "the checks did not finish", stdout);
    if (warnings)
        printf("; %zu warning%s", warnings, plural(warnings));
    puts(".");
}

static void print_json(const struct doctor_report *report, size_t failures, size_t warnings)
{
    const struct testbed *testbed = report->testbed;
    json_t *hosts = json_array();

    for (size_t h = 0; h < testbed->host_count; h++)
        json_array_append_new(hosts, json_pack("{ss ss so}", "name", testbed->hosts[h].name,
                                               "launcher", launcher_of(&testbed->hosts[h])->name,
                                               "checks", check_list_json(&report->hosts[h])));
    json_t *json = json_pack("{si ss sb so so sb si si}", "format", 1, "testbed", testbed->name,
                             "simulated", testbed->kind == TESTBED_MODEL, "hosts", hosts, "paths",
                             check_list_json(&report->paths), "ok", report->finished && !failures,
                             "failures", (int)failures, "warnings", (int)warnings);

    json_dumpf(arena_json(json), stdout, JSON_INDENT(2));
    putchar('\n');
}

size_t doctor_report_print(const struct doctor_report *report, bool as_json)
{
    size_t hosts = report->testbed->host_count, failures = 0, warnings = 0;

    for (size_t h = 0; h <= hosts; h++) {
        EACH (row, h < hosts ? report->hosts[h].rows : report->paths.rows) {
            failures += row->outcome >= CHECK_FAIL;
            warnings += row->outcome == CHECK_WARN;
        }
    }
    (as_json ? print_json : print_text)(report, failures, warnings);
    return failures;
}
