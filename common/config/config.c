/* Loading: each file over its base, then --set, then parsing and the rules that span keys. */
#include "common/config/config.h"

#include <stdlib.h>
#include <string.h>

#include "common/config/assign.h"
#include "common/config/check.h"
#include "common/config/encoding.h"
#include "common/config/source.h"
#include "common/config/suite.h"
#include "common/util/paths.h"

#define BASES_MAX 16

/* One part while it loads. */
struct layers {
    enum config_part part;
    struct draft *draft;                /* NULL: the part is left out */
    struct source files[1 + BASES_MAX]; /* the file, then its bases; origins point into these */
    size_t count;
};

struct loader {
    struct layers scenario, testbed;
    char **set_labels;
};

static int assign_file(struct layers *layers, struct error *err);

static int assign_base(struct layers *layers, const char *base, struct origin origin, bool in_file,
                       struct error *err)
{
    struct source *next = &layers->files[layers->count];
    int rc;

    if (layers->count > BASES_MAX)
        return origin_error(origin, err, "over %d files are based on each other; merge some",
                            BASES_MAX);
    if (source_find(layers->part, base, in_file ? origin.label : NULL, next, err))
        return origin_error(origin, err, "base %s", err->text);
    for (size_t i = 0; i < layers->count; i++)
        if (source_is_same(layers->files[i].path, next->path))
            return origin_error(origin, err, "base leads back to %s in a cycle; remove one base",
                                layers->files[i].path);
    rc = assign_file(layers, err);
    draft_clear(draft_find(layers->draft, "name"));
    return rc;
}

/* Takes the next of `files` as its label, and frees `text`. */
static int assign_text(struct layers *layers, char *text, bool in_file, struct error *err)
{
    struct document *document;
    struct origin origin;
    const char *base = NULL;
    int rc = document_parse(layers->files[layers->count++].path, text, &document, err);

    free(text);
    if (!rc)
        rc = document_base(document, &base, &origin, err);
    if (!rc && base)
        rc = assign_base(layers, base, origin, in_file, err);
    if (!rc)
        rc = assign_document(layers->draft, document, err);
    document_free(document);
    return rc;
}

static int assign_file(struct layers *layers, struct error *err)
{
    const char *path = layers->files[layers->count].path;
    char *text;
    int rc = source_read(path, path, &text, err);

    return rc ? rc : assign_text(layers, text, true, err);
}

static int read_part(struct layers *layers, const struct key_table *table,
                     struct config_source source, struct error *err)
{
    struct source *first = &layers->files[0];
    char *text;
    int rc;

    if (!source.file && !source.text)
        return 0;
    layers->draft = draft_new(table, (struct origin){ first->path, 1 });
    if (!layers->draft)
        return error_set(err, -ENOMEM, "out of memory");
    if (source.file && strcmp(source.file, "-") != 0) {
        rc = source_find(layers->part, source.file, NULL, first, err);
        return rc ? rc : assign_file(layers, err);
    }
    snprintf(first->name, sizeof(first->name), "%s", table->noun);
    snprintf(first->path, sizeof(first->path), "<%s>", source.file ? "stdin" : table->noun);
    rc = source.file ? source_read(NULL, first->path, &text, err)
                     : encoding_decode(first->path, source.text, strlen(source.text), &text, err);
    return rc ? rc : assign_text(layers, text, false, err);
}

static int apply_sets(struct loader *loader, const struct config_request *request,
                      struct error *err)
{
    int rc = 0;

    for (size_t i = 0; !rc && i < request->set_count; i++) {
        char *label;

        if (asprintf(&label, "--set %s", request->sets[i]) < 0)
            return error_set(err, -ENOMEM, "out of memory");
        loader->set_labels[i] = label;
        rc =
            assign_set(loader->scenario.draft, loader->testbed.draft, label, request->sets[i], err);
    }
    return rc;
}

/* One key, ahead of the rest. What does not parse reads as 0, and binding reports it. */
static struct scenario peek(const struct draft *draft, const char *path)
{
    struct config scratch = { 0 };
    struct error ignored;

    if (draft)
        draft_bind_value(draft_find(draft, path), (struct stretch){ 0 }, &scratch, &ignored);
    return scratch.scenario;
}

/* A scenario that names no class runs in the fabric's own. */
static void inherit_classes(const struct draft *draft, const struct link_conf *link,
                            struct scenario *scenario)
{
    if (!draft_states(draft, "cnp_dscp"))
        scenario->cnp_dscp = link->cnp_dscp;
    for (size_t i = 0; i < scenario->flow_count; i++)
        if (!draft_states(draft_entry(draft, "flows", i), "dscp"))
            scenario->flows[i].dscp = link->dscp;
}

static int bind_scenario(const struct layers *layers, uint64_t file_duration_ns,
                         struct config *config, struct error *err)
{
    const struct draft *draft = layers->draft;
    struct scenario *scenario = &config->scenario;
    uint64_t min_duration_ns = config->testbed.tester.min_duration_ns;
    struct stretch stretch = { 0 };
    int rc;

    if (file_duration_ns && peek(draft, "elastic").elastic) {
        bool is_set = !draft_origin(draft, "duration").line;

        stretch.from_ns = file_duration_ns;
        stretch.to_ns = is_set ? peek(draft, "duration").duration_ns : min_duration_ns;
    }
    rc = draft_bind(draft, stretch, config, err);
    if (!rc && config->testbed.host_count)
        inherit_classes(draft, &config->testbed.link, scenario);
    if (!scenario->name[0])
        memcpy(scenario->name, layers->files[0].name, sizeof(scenario->name));
    /* A shorter duration from --set must also hold when the resolved text is loaded. */
    if (scenario->duration_ns < min_duration_ns)
        scenario->elastic = false;
    return rc;
}

static int bind_testbed(const struct layers *layers, struct config *config, struct error *err)
{
    int rc = draft_bind(layers->draft, (struct stretch){ 0 }, config, err);

    if (!config->testbed.name[0])
        memcpy(config->testbed.name, layers->files[0].name, sizeof(config->testbed.name));
    return rc ? rc : check_testbed(layers->draft, config, err);
}

static int load(struct loader *loader, const struct config_request *request, struct config *config,
                struct error *err)
{
    uint64_t file_duration_ns;
    int rc;

    loader->scenario.part = CONFIG_SCENARIO;
    loader->testbed.part = CONFIG_TESTBED;
    if ((rc = read_part(&loader->scenario, &scenario_table, request->scenario, err)) ||
        (rc = read_part(&loader->testbed, &testbed_table, request->testbed, err)))
        return rc;
    file_duration_ns = peek(loader->scenario.draft, "duration").duration_ns;
    rc = apply_sets(loader, request, err);
    if (!rc && loader->testbed.draft)
        rc = bind_testbed(&loader->testbed, config, err);
    if (rc || !loader->scenario.draft)
        return rc;
    rc = bind_scenario(&loader->scenario, file_duration_ns, config, err);
    if (rc)
        return rc;
    rc = check_scenario(loader->scenario.draft, &config->scenario, request->known_measures, err);
    return rc || !request->must_reach ? rc : check_reach(loader->scenario.draft, config, err);
}

int config_load(const struct config_request *request, struct config *config, struct error *err)
{
    struct loader *loader = calloc(1, sizeof(*loader));
    char **labels = calloc(request->set_count + 1, sizeof(*labels));
    int rc;

    memset(config, 0, sizeof(*config));
    if (loader && labels) {
        loader->set_labels = labels;
        rc = load(loader, request, config, err);
        draft_free(loader->scenario.draft);
        draft_free(loader->testbed.draft);
    } else {
        rc = error_set(err, -ENOMEM, "out of memory");
    }
    for (size_t i = 0; labels && labels[i]; i++)
        free(labels[i]);
    free(labels);
    free(loader);
    if (rc) {
        config_free(config);
        encoding_clean(err->text);
    }
    return rc;
}

void config_free(struct config *config)
{
    draft_unbind(&scenario_table, config);
    draft_unbind(&testbed_table, config);
    memset(config, 0, sizeof(*config));
}

static void summarize_suite(const char *path, struct config_summary *summary)
{
    struct suite suite;
    struct error err;

    snprintf(summary->text, sizeof(summary->text), "%.500s",
             suite_load(path, &suite, &err) ? err.text : suite.description);
    encoding_clean(summary->text);
    suite_free(&suite);
}

static void summarize(enum config_part part, const char *conf, struct config_summary *summary)
{
    struct config_request request = { 0 };
    struct source source;
    struct config config;
    struct error err;
    int rc = source_find(part, summary->name, conf, &source, &err);

    if (!rc && part == CONFIG_SUITE) {
        summarize_suite(source.path, summary);
        return;
    }
    *(part == CONFIG_SCENARIO ? &request.scenario.file : &request.testbed.file) = source.path;
    if (rc || config_load(&request, &config, &err)) {
        snprintf(summary->text, sizeof(summary->text), "%.500s", err.text);
        encoding_clean(summary->text);
        return;
    }
    memcpy(summary->text,
           part == CONFIG_SCENARIO ? config.scenario.question : config.testbed.description,
           sizeof(summary->text));
    config_free(&config);
}

int config_shipped(enum config_part part, struct config_summary **list, size_t *count,
                   struct error *err)
{
    char conf[PATH_MAX];
    int rc = paths_shipped("conf/testbeds", conf, err);

    if (!rc)
        rc = source_list(part, list, count, err);
    /* Names are looked up from inside conf, where no file of the user's can stand in. */
    for (size_t i = 0; !rc && i < *count; i++)
        summarize(part, conf, &(*list)[i]);
    return rc;
}
