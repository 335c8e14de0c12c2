/* Lists the shipped scenarios, testbeds and suites. */
#include "common/config/encoding.h"
#include "common/config/files.h"
#include "common/config/suite.h"
#include "common/util/paths.h"

/* The file's question or description, or why it does not load. */
static void summarize(enum config_part part, const char *path, char text[CONFIG_TEXT_MAX])
{
    struct config_request request = { .fleet = true };
    struct config config;
    struct suite suite;
    struct error err;

    if (part == CONFIG_SUITE) {
        g_strlcpy(text, suite_load(path, &suite, &err) ? err.text : suite.description,
                  CONFIG_TEXT_MAX);
        suite_free(&suite);
        return;
    }
    const char *about =
        part == CONFIG_SCENARIO ? config.scenario.question : config.testbed.description;

    (part == CONFIG_SCENARIO ? &request.scenario : &request.testbed)->file = path;
    g_strlcpy(text, config_load(&request, &config, &err) ? err.text : about, CONFIG_TEXT_MAX);
    config_free(&config);
}

int config_shipped(enum config_part part, struct config_summary **list, size_t *count,
                   struct error *err)
{
    char conf[PATH_MAX];
    int rc = paths_shipped("conf", conf, err);

    if (rc)
        return rc;
    g_auto(GStrv) names = config_file_list(part, conf);
    /* Names are looked up from inside conf, where no file of the user's can stand in. */
    g_autofree char *inside = g_build_filename(conf, "testbeds", NULL);

    *count = g_strv_length(names);
    *list = g_new0(struct config_summary, *count);
    for (size_t i = 0; i < *count; i++) {
        struct config_summary *summary = &(*list)[i];
        struct config_file file;

        g_strlcpy(summary->name, names[i], sizeof(summary->name));
        config_file_find(part, names[i], inside, &file, err);
        summarize(part, file.path, summary->text);
        encoding_clean(summary->text);
    }
    return 0;
}
