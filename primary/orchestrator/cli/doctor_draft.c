#include "primary/orchestrator/cli/doctor_draft.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "primary/orchestrator/doctor/draft.h"
#include "primary/orchestrator/system/message.h"
#include "primary/orchestrator/system/progress.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
#define LOGIN_CHARACTERS NAME_CHARACTERS "@:%/"
#define HERE "localhost"

/* "root@node7.example.com" gives "node7.example.com". */
static void name_host(const char *login, char name[CONFIG_NAME_MAX])
{
    const char *at = strrchr(login, '@'), *slash = strrchr(login, '/');

    snprintf(name, CONFIG_NAME_MAX, "%.*s", CONFIG_NAME_MAX - 1,
             at      ? at + 1
             : slash ? slash + 1
                     : login);
    for (char *c = name; *c; c++)
        if (!strchr(NAME_CHARACTERS, *c))
            *c = '-';
}

/* Each has a NIC that stands in for those that are yet to be found. */
static int put_host(FILE *out, const char *word, int length, const char *launcher, size_t index,
                    struct error *err)
{
    char login[CONFIG_TEXT_MAX], name[CONFIG_NAME_MAX];

    snprintf(login, sizeof(login), "%.*s", length, word);
    if (!length || length >= CONFIG_TEXT_MAX || *login == '-' ||
        login[strspn(login, LOGIN_CHARACTERS)])
        return error_set(err, -EINVAL,
                         "--hosts has \"%.80s\"; give [USER@]HOST or Slurm nodes, with commas "
                         "between them",
                         login);
    if (index == TESTBED_HOSTS_MAX)
        return error_set(err, -EINVAL, "--hosts has more than %d hosts", TESTBED_HOSTS_MAX);
    if (!launcher)
        launcher = strcmp(login, HERE) ? "ssh" : "local";
    name_host(login, name);
    fprintf(out,
            "%s{ name = \"%s\"; launcher = \"%s\"; login = \"%s\"; nics = ({ name = \"nic\"; "
            "device = \"unknown\"; roles = [\"sender\"]; address = \"198.18.0.%zu\"; }); }",
            index ? ", " : "", name, launcher,
            strcmp(launcher, "local") != 0 && strcmp(login, name) != 0 ? login : "", index + 1);
    return 0;
}

static int put_hosts(FILE *out, const struct options *options, struct error *err)
{
    const char *at = options->hosts ? options->hosts : HERE, *launcher = options->launcher;
    int rc = 0;

    if (launcher && strcmp(launcher, "ssh") != 0 && strcmp(launcher, "slurm") != 0 &&
        strcmp(launcher, "local") != 0)
        return error_set(err, -EINVAL, "--launcher is \"%s\"; choose ssh, slurm or local",
                         launcher);
    fputs("kind = \"hardware\"; limits = { rate = \"1Gbps\"; duration = \"1s\"; pause = \"1ms\"; };"
          "hosts = (",
          out);
    for (size_t index = 0; !rc && at; index++) {
        rc = put_host(out, at, (int)min_u64(strcspn(at, ","), CONFIG_TEXT_MAX), launcher, index,
                      err);
        at = strchr(at, ',') ? strchr(at, ',') + 1 : NULL;
    }
    fputs(");\n", out);
    return rc;
}

/* A testbed that says no more than how to reach the hosts. */
static int load_outline(const struct options *options, struct config *config, struct error *err)
{
    char *text = NULL;
    size_t size;

    for (size_t i = 0; i < options->set_count; i++)
        if (strncmp(options->sets[i], "launch.", strlen("launch.")) != 0)
            return error_set(err, -EINVAL,
                             "with --write-testbed, --set takes only keys of launch.; edit the "
                             "draft for %s",
                             options->sets[i]);
    FILE *out = open_memstream(&text, &size);

    if (!out)
        return error_set(err, -ENOMEM, "out of memory");
    int rc = put_hosts(out, options, err);

    if (fclose(out) && !rc)
        rc = error_set(err, -ENOMEM, "out of memory");
    if (!rc)
        rc = config_load(&(struct config_request){ .testbed.text = text,
                                                   .sets = options->sets,
                                                   .set_count = options->set_count },
                         config, err);
    free(text);
    return rc;
}

static int save(const char *path, const char *text, struct error *err)
{
    FILE *out = path ? fopen(path, "wxe") : stdout;
    bool written = out && fputs(text, out) >= 0;

    if (out && path && (fclose(out) || !written)) {
        unlink(path);
        out = NULL;
    }
    if (!out)
        return error_set(err, -EIO, "cannot write %s: %s", path, strerror(errno));
    return 0;
}

/* Returns how many. */
static size_t tell_of_missing(const struct testbed *testbed, const struct draft_host *hosts,
                              const struct visit *visits)
{
    size_t missing = 0;

    for (size_t i = 0; i < testbed->host_count; i++) {
        if (hosts[i].device)
            continue;
        progress_notice("%s is left out: %s", testbed->hosts[i].name,
                        visits[i].answer ? hosts[i].lack : visits[i].problem.text);
        missing++;
    }
    return missing;
}

static int write_draft(const struct options *options, const struct config *config,
                       const struct visit *visits, struct error *err)
{
    struct draft_host hosts[TESTBED_HOSTS_MAX];

    draft_choose(&config->testbed, visits, hosts);
    size_t missing = tell_of_missing(&config->testbed, hosts, visits);

    if (missing == config->testbed.host_count)
        return error_set(err, EXIT_NO_VERDICT,
                         "no host has a RoCE device to draft a testbed from; the shipped testbeds "
                         "connectx and bluefield are examples to start from");
    char *text = draft_text(config, hosts, options->set_count > 0);
    int rc = text ? save(options->folder, text, err) : error_set(err, -ENOMEM, "out of memory");

    free(text);
    if (rc)
        return EXIT_NO_VERDICT;
    progress_notice("settle the lines marked CHECK, then run: anytest doctor --testbed %s",
                    options->folder ? options->folder : "FILE");
    return missing ? EXIT_FINDING : EXIT_CLEAN;
}

int doctor_draft_run(const struct options *options, struct error *err)
{
    struct config config;
    struct visit *visits;
    int status = EXIT_NO_VERDICT;

    if (options->folder && !access(options->folder, F_OK))
        return error_set(err, EXIT_USAGE, "%s exists; give -o a new file for the draft",
                         options->folder);
    if (load_outline(options, &config, err))
        return EXIT_USAGE;
    if (!visit_hosts(&config, message_new("survey"), &visits, err)) {
        status = write_draft(options, &config, visits, err);
        visits_free(visits, config.testbed.host_count);
    }
    config_free(&config);
    return status;
}
