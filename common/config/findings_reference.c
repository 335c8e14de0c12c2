#include "common/config/findings_reference.h"

#include "common/config/parameters.h"
#include "common/util/text.h"

static const char page_start[] =
    "# Parameters and findings\n\n"
    "<!-- Written by `make reference` from common/config/parameters.c. -->\n\n"
    "A finding names one of these keys, and prints its own evidence and next step. `anytest help\n"
    "findings` prints the same lists. [Triage](triage.md#what-it-looks-for), "
    "[scans](scan.md#what-it-names),\n"
    "[traces](tracing.md#findings) and [the host's tests](host.md#findings) have further keys.\n\n"
    "## Parameters\n\n"
    "One name serves three uses: `declared.KEY` states what you expect, `measured` reports what "
    "the\n"
    "wire showed, and `model.KEY` sets the emulated device. `diagnose --symptom` tests the "
    "parameters\n"
    "that can cause that symptom. A NIC's setting goes by its ConnectX name. The methods are "
    "under\n"
    "[Receivers](receivers.md), [Senders](senders.md) and [Switches](switches.md).\n\n"
    "| Key | Meaning | Value | On the model | Can cause | Setting |\n|---|---|---|---|---|---|\n";

static const char checks_start[] =
    "\n## Checks\n\n"
    "A device or a path passes or fails a check, which cannot be set or declared.\n"
    "[Go-back-N](transport.md) and [Captures](captures.md#findings) say what evidence it takes.\n\n"
    "| Key | It passes if |\n|---|---|\n";

static const char *symptoms_of(const struct parameter *row)
{
    const char *names = NULL;

    for (size_t i = 0; i < SYMPTOM_COUNT; i++)
        if (parameter_causes(row, &symptoms[i]))
            names = text_join(names, ", ", symptoms[i].name);
    return names ? names : "none";
}

static void print_parameter(FILE *out, bool markdown, const struct parameter *row)
{
    const char *setting = row->setting ? row->setting : row->nic_file;

    fprintf(out,
            markdown ? "| `%s` | %s | %s | %s | %s | %s |\n"
                     : "  %s: %s\n      %s (on the model %s); can cause: %s; setting: %s\n",
            row->key.name, row->key.help, key_describe(&row->key).text, row->key.fallback,
            symptoms_of(row), setting ? setting : "none");
}

void findings_print_reference(FILE *out, bool markdown)
{
    fputs(markdown ? page_start : "Parameters, which a testbed can state under `declared.`:\n\n",
          out);
    EACH_PARAMETER (row)
        print_parameter(out, markdown, row);
    fputs(markdown ? checks_start : "\nChecks, each with the rule that it tests:\n\n", out);
    for (size_t id = PARAMETER_COUNT; id < PARAMETER_ROWS; id++)
        fprintf(out, markdown ? "| `%s` | %s |\n" : "  %s: %s\n", parameters[id].key.name,
                parameters[id].key.help);
}
