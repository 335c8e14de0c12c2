#include "primary/orchestrator/cli/fleet_hosts.h"

#include <errno.h>
#include <unistd.h>

#include "common/config/key.h"
#include "common/fleet/survey.h"
#include "common/util/hostlist.h"
#include "common/util/publish.h"
#include "common/util/text.h"
#include "primary/orchestrator/run/analysis.h"

static const char *without_user(const char *login)
{
    return strrchr(login, '@') ? strrchr(login, '@') + 1 : login;
}

const char *hosts_entry(const char *login, const char *launcher, const char *otherwise,
                        struct error *err)
{
    const char *host = without_user(login), *slash = strrchr(host, '/');
    char name[CONFIG_NAME_MAX];

    if (!*host || strlen(login) >= CONFIG_TEXT_MAX || *login == '-' ||
        login[strspn(login, LOGIN_CHARACTERS)])
        return error_set(err, NULL,
                         "--hosts has \"%.80s\"; give Slurm's nodes or ssh's [USER@]HOST, as in "
                         "gpu[001-512],login2",
                         login);
    if (!launcher)
        launcher = text_is(login, HERE)                    ? "local"
                   : login[strspn(login, NAME_CHARACTERS)] ? "ssh"
                                                           : otherwise;
    g_strlcpy(name, slash ? slash + 1 : host, sizeof(name));
    g_strcanon(name, NAME_CHARACTERS, '-');
    return textf("name = \"%s\"; launcher = \"%s\"; login = \"%s\";", name, launcher,
                 text_is(launcher, "local") || text_is(login, name) ? "" : login);
}

static int outline(char **logins, const char *launcher, GString *text, struct error *err)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);

    g_string_append(text,
                    "name = \"--hosts\"; kind = \"hardware\"; limits = { rate = \"unlimited\"; "
                    "duration = \"1s\"; pause = \"1ms\"; }; hosts = (");
    for (char **login = logins; *login; login++) {
        const char *entry =
            hosts_entry(*login, launcher, getenv("SLURM_JOB_ID") ? "slurm" : "ssh", err);

        if (!entry)
            return -EINVAL;
        if (g_hash_table_add(seen, (void *)without_user(*login)))
            g_string_append_printf(text, "%s{ %s }", login == logins ? "" : ",", entry);
    }
    g_string_append(text, ");");
    return 0;
}

static int narrow(struct testbed *testbed, char **names, struct error *err)
{
    g_autoptr(GHashTable) wanted = g_hash_table_new(g_str_hash, g_str_equal);
    size_t kept = 0;

    for (char **name = names; *name; name++)
        g_hash_table_add(wanted, *name);
    for (struct host_conf *host = testbed->hosts; host < testbed->hosts + testbed->host_count;
         host++) {
        if (g_hash_table_remove(wanted, host->name)) {
            testbed->hosts[kept++] = *host;
        } else {
            g_free(host->cores);
            g_free(host->ports);
            g_free(host->nics);
        }
    }
    testbed->host_count = kept;
    for (char **name = names; *name; name++)
        if (g_hash_table_contains(wanted, *name))
            return error_set(err, -EINVAL, "--hosts has \"%.80s\", which testbed %s lacks", *name,
                             testbed->name);
    return 0;
}

GStrv hosts_expand(const char *list, const char *launcher, struct error *err)
{
    if (launcher && !g_strv_contains((const char *[]){ "ssh", "slurm", "local", NULL }, launcher))
        return error_set(err, NULL, "--launcher is \"%s\"; choose ssh, slurm or local", launcher);

    GStrv names = hostlist_expand(list, FLEET_HOSTS_MAX, err);

    return names ? names : error_set(err, NULL, "--hosts is \"%.80s\"; %s", list, err->text);
}

int fleet_hosts_load(const struct options *options, const char *otherwise, struct config *config,
                     struct error *err)
{
    g_auto(GStrv) names =
        options->hosts ? hosts_expand(options->hosts, options->launcher, err) : NULL;
    g_autoptr(GString) text = g_string_new(NULL);
    struct config_request request = { .sets = options->sets.values,
                                      .set_count = options->sets.count,
                                      .fleet = true };

    if (options->hosts && !names)
        return -EINVAL;
    if (options->launcher && (options->testbed || !names))
        return error_set(
            err, -EINVAL,
            "--launcher goes with --hosts alone; for a testbed, give --set hosts.launcher=%.20s",
            options->launcher);
    if (options->testbed || !names)
        request.testbed.file = options->testbed ?: otherwise;
    else if (outline(names, options->launcher, text, err))
        return -EINVAL;
    else
        request.testbed.text = text->str;
    int rc = config_load(&request, config, err);

    return rc || !names || !options->testbed ? rc : narrow(&config->testbed, names, err);
}

/*
 * A diagnosis sends for far longer than a scan, so it must not inherit the unlimited rate that
 * --hosts implies. It gets a tenth of the link.
 */
int fleet_save_settings(const struct options *options, const struct config *config,
                        const char *folder, struct error *err)
{
    const char *path = arena_path(folder, FLEET_SETTINGS_FILE);
    struct config settings = *config;

    settings.testbed.host_count = 0;
    if (!options->testbed && options->hosts && !settings.testbed.limits.rate_bps)
        settings.testbed.limits.rate_bps = settings.testbed.link.rate_bps / 10;

    g_autofree char *text = config_text(&settings, CONFIG_TESTBED);

    rmdir(arena_path(folder, "streams"));
    return publish_text(path, text, err);
}

int fleet_report(const char *folder, struct error *err)
{
    err->text[0] = '\0';

    int status = analysis_report(folder, err);

    return status < 0 ? EXIT_NO_VERDICT : status;
}
