#include "analyzer/export/redact.h"

#include <errno.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analyzer/base/text.h"

#define TESTBED_ALIAS "redacted"
#define RENAME(aliases, field) rename_field(aliases, field, sizeof(field))

static int load_trial(const json_t *info, struct config *config, struct error *err)
{
    struct config_request request = { .scenario.text = member_text(info, "scenario"),
                                      .testbed.text = member_text(info, "testbed") };

    return config_load(&request, config, err);
}

static void learn_user(struct aliases *aliases, uid_t id)
{
    const struct passwd *user = id ? getpwuid(id) : NULL;

    if (user)
        aliases_add(aliases, "user", user->pw_name);
}

int redact_learn(struct aliases *aliases, const char *trace_path, const struct trace_meta *meta,
                 struct error *err)
{
    struct stat status;

    for (size_t i = 0; i < meta->trial_count; i++) {
        struct config config;
        int rc = load_trial(meta->trials[i].info, &config, err);

        if (rc)
            return rc;
        rc = aliases_learn(aliases, &config.testbed);
        config_free(&config);
        if (rc)
            return error_set(err, rc, "out of memory");
    }
    learn_user(aliases, getuid());
    if (!stat(trace_path, &status))
        learn_user(aliases, status.st_uid);
    return 0;
}

/* What does not fit is left out, never left as it was. */
static void rename_field(struct aliases *aliases, char *field, size_t size)
{
    json_t *text = aliases_text(aliases, field);

    snprintf(field, size, "%s",
             text && json_string_length(text) < size ? json_string_value(text) : "redacted");
    json_decref(text);
}

/* The words before a colon, and "model" and "null", are the product's own. */
static void rename_device(struct aliases *aliases, char *device, size_t size)
{
    const char *colon = strchr(device, ':');
    size_t kept = colon ? (size_t)(colon + 1 - device) : 0;

    if (strcmp(device, "model") != 0 && strcmp(device, "null") != 0)
        rename_field(aliases, device + kept, size - kept);
}

static void redact_host(struct aliases *aliases, struct host_conf *host)
{
    RENAME(aliases, host->name);
    host->login[0] = '\0';
    for (struct port_conf *port = host->ports; port < host->ports + host->port_count; port++) {
        RENAME(aliases, port->name);
        rename_device(aliases, port->device, sizeof(port->device));
        aliases_ip(aliases, &port->address);
        aliases_ip(aliases, &port->address6);
        aliases_mac(aliases, &port->mac);
        aliases_mac(aliases, &port->gateway_mac);
    }
    for (struct nic_conf *nic = host->nics; nic < host->nics + host->nic_count; nic++) {
        RENAME(aliases, nic->name);
        rename_device(aliases, nic->device, sizeof(nic->device));
        aliases_ip(aliases, &nic->address);
        aliases_ip(aliases, &nic->address6);
        aliases_ip(aliases, &nic->control_address);
        aliases_mac(aliases, &nic->mac);
    }
}

static void redact_launch(struct launch_conf *launch)
{
    launch->ssh_config[0] = launch->dir[0] = launch->program[0] = launch->bundle[0] = '\0';
    launch->ssh_option_count = launch->srun_option_count = 0;
}

static void redact_scenario(struct aliases *aliases, struct scenario *scenario)
{
    RENAME(aliases, scenario->name);
    RENAME(aliases, scenario->question);
    for (size_t i = 0; i < scenario->flow_count; i++)
        RENAME(aliases, scenario->flows[i].name);
    for (size_t i = 0; i < scenario->phase_count; i++)
        RENAME(aliases, scenario->phases[i].flows);
    for (size_t i = 0; i < scenario->step_count; i++)
        RENAME(aliases, scenario->steps[i].flows);
    for (size_t i = 0; i < scenario->rule_count; i++)
        RENAME(aliases, scenario->rules[i].flows);
    for (size_t i = 0; i < scenario->expect_count; i++) {
        char *key = scenario->expect[i].key;
        size_t section = strcspn(key, "."); /* the rest may name a group */

        rename_field(aliases, key + section, sizeof(scenario->expect[i].key) - section);
    }
}

void redact_config(struct aliases *aliases, struct config *config)
{
    struct testbed *testbed = &config->testbed;

    redact_scenario(aliases, &config->scenario);
    strcpy(testbed->name, TESTBED_ALIAS);
    testbed->description[0] = '\0';
    redact_launch(&testbed->launch);
    aliases_ip(aliases, &testbed->perftest.address);
    for (size_t i = 0; i < testbed->host_count; i++)
        redact_host(aliases, &testbed->hosts[i]);
    RENAME(aliases, config->model.fault.device);
}

/* A host or port may share its name with one of these words, on which the analysis depends. */
static bool holds_our_words(const char *member)
{
    static const char *const members[] = { "version", "command", "started", "mode",  "pacer",
                                           "stages",  "roles",   "role",    "probe", "symptom",
                                           "outcome", "unit",    "scenario" };

    for (size_t i = 0; i < ARRAY_SIZE(members); i++)
        if (strcmp(member, members[i]) == 0)
            return true;
    return false;
}

/* Puts aliases in a string, or leaves a list or object in `pending`. */
static int redact_value(struct aliases *aliases, json_t *value, json_t *pending)
{
    if (!json_is_string(value))
        return json_array_append(pending, value);
    json_t *text = aliases_text(aliases, json_string_value(value));
    int rc = json_string_set(value, json_string_value(text));

    json_decref(text);
    return rc;
}

static bool redact_tree(struct aliases *aliases, json_t *root)
{
    json_t *pending = json_array(), *parent, *value;
    bool failed = json_array_append(pending, root);
    const char *member;
    size_t p, i;

    json_array_foreach (pending, p, parent) {
        /* A baseline may name the devices of another testbed. */
        if (strcmp(member_text(parent, "device"), "switch") != 0)
            aliases_add(aliases, "device", member_text(parent, "device"));
        json_array_foreach (parent, i, value)
            failed |= redact_value(aliases, value, pending) != 0;
        json_object_foreach (parent, member, value)
            failed |= !holds_our_words(member) && redact_value(aliases, value, pending);
    }
    json_decref(pending);
    return !failed;
}

static bool set_config(json_t *info, const char *member, const struct config *config,
                       enum config_part part)
{
    char *text = config_text(config, part);
    bool set = !json_object_set_new(info, member, json_string(text));

    free(text);
    return set;
}

static int redact_trial(struct aliases *aliases, struct trace_trial *trial, struct error *err)
{
    struct config config;
    int rc = load_trial(trial->info, &config, err);

    if (rc)
        return rc;
    redact_config(aliases, &config);
    json_object_del(trial->info, "testbed");
    if (!redact_tree(aliases, trial->info) ||
        !set_config(trial->info, "scenario", &config, CONFIG_SCENARIO) ||
        !set_config(trial->info, "testbed", &config, CONFIG_TESTBED_PUBLIC))
        rc = error_set(err, -ENOMEM, "out of memory");
    config_free(&config);
    for (size_t i = 0; i < trial->flow_count; i++) {
        aliases_ip(aliases, &trial->flows[i].requester_ip);
        aliases_ip(aliases, &trial->flows[i].responder_ip);
    }
    return rc;
}

int redact_meta(struct aliases *aliases, struct trace_meta *meta, struct error *err)
{
    json_t *run = meta->run;
    int rc = 0;

    json_object_del(json_object_get(json_object_get(run, "files"), "baseline.json"), "about");
    if (!redact_tree(aliases, run) ||
        json_object_set_new(run, "testbed", json_string(TESTBED_ALIAS)) ||
        (json_object_get(run, "error") &&
         json_object_set_new(run, "error", json_string("its message was redacted"))))
        return error_set(err, -ENOMEM, "out of memory");
    for (size_t i = 0; !rc && i < meta->trial_count; i++)
        rc = redact_trial(aliases, &meta->trials[i], err);
    return rc;
}
