/* Loading: each file over its base, then --set, then parsing and the rules that span keys. */
#include "common/config/config.h"

#include "common/config/assign.h"
#include "common/config/check.h"
#include "common/config/files.h"
#include "common/config/host_ranges.h"

#define BASES_MAX 16

/* A scenario or a testbed while it loads. */
struct file_stack {
    struct loader *loader;
    enum config_part part;
    struct settings *settings;               /* NULL: the part is left out */
    bool first_is_text;                      /* it has no folder for its base to be relative to */
    struct config_file files[1 + BASES_MAX]; /* the file, then its bases; origins point here */
    size_t count;
};

static assign_base read_base;

/* Reads the next of `files` from `path`, which is NULL for standard input. */
static void read_file(struct file_stack *stack, const char *path)
{
    g_autofree char *text = NULL;

    stack->loader->status = config_file_read(path, &text, &stack->loader->error);
    if (!stack->loader->status)
        assign_text(stack->settings, stack->files[stack->count++].path, text, read_base, stack);
}

static void read_base(void *context, const char *base, struct origin origin)
{
    struct file_stack *stack = context;
    struct config_file *next = &stack->files[stack->count];
    const char *from = stack->first_is_text && stack->count == 1 ? NULL : origin.label;
    struct error why;

    if (stack->count > BASES_MAX)
        refuse_at(origin, "over %d files are based on each other; merge some", BASES_MAX);
    else if (config_file_find(stack->part, base, from, next, &why))
        refuse_at(origin, "base %s", why.text);
    for (size_t i = 0; !stack->loader->status && i < stack->count; i++)
        if (config_file_is_same(stack->files[i].path, next->path))
            refuse_at(origin, "base leads back to %s in a cycle; remove one base",
                      stack->files[i].path);
    if (!stack->loader->status)
        read_file(stack, next->path);
    setting_clear(settings_find(stack->settings, "name"));
}

static struct file_stack *read_part(struct loader *loader, enum config_part part,
                                    struct config_source source)
{
    struct file_stack *stack = loader_keep(loader, g_new0(struct file_stack, 1));
    const struct key_table *table = config_part_table(part);
    struct config_file *first = stack->files;

    if (loader->status || (!source.file && !source.text))
        return stack;
    stack->loader = loader;
    stack->part = part;
    stack->settings = settings_new(table, (struct origin){ loader, first->path, 1 });
    stack->first_is_text = !source.file || !strcmp(source.file, "-");
    if (stack->first_is_text) {
        g_strlcpy(first->name, table->noun, sizeof(first->name));
        snprintf(first->path, sizeof(first->path), "<%s>", source.file ? "stdin" : table->noun);
    }
    if (!source.file) {
        g_autofree char *text = config_file_unify_lines(g_strdup(source.text));

        assign_text(stack->settings, stack->files[stack->count++].path, text, read_base, stack);
    } else if (stack->first_is_text) {
        read_file(stack, NULL);
    } else if (!(loader->status =
                     config_file_find(part, source.file, NULL, first, &loader->error))) {
        read_file(stack, first->path);
    }
    return stack;
}

/* One of a scenario's keys, ahead of the rest. What does not parse is 0, and binding reports it. */
static struct scenario peek(const struct settings *settings, const char *path)
{
    const struct setting *value = settings_find(settings, path);
    struct scenario scratch = { 0 };
    struct error ignored;

    if (value->count)
        key_parse(value->key, value->items->text, (char *)&scratch + value->key->offset, &ignored);
    return scratch;
}

static void bind_scenario(const struct file_stack *stack, uint64_t file_duration_ns,
                          struct config *config)
{
    const struct settings *settings = stack->settings;
    struct scenario *scenario = &config->scenario;
    uint64_t min_duration_ns = config->testbed.tester.min_duration_ns;
    struct time_stretch stretch = { 0 };

    if (file_duration_ns && peek(settings, "elastic").elastic) {
        bool is_set = !origin_of(settings, "duration").line;

        stretch.from_ns = file_duration_ns;
        stretch.to_ns = is_set ? peek(settings, "duration").duration_ns : min_duration_ns;
    }
    settings_bind(settings, stretch, config);
    if (!scenario->name[0])
        memcpy(scenario->name, stack->files->name, sizeof(scenario->name));
    /* A shorter duration from --set must also hold when the resolved text is loaded. */
    if (scenario->duration_ns < min_duration_ns)
        scenario->elastic = false;
}

static void load(struct loader *loader, const struct config_request *request, struct config *config)
{
    struct file_stack *scenario = read_part(loader, CONFIG_SCENARIO, request->scenario);
    struct file_stack *testbed = read_part(loader, CONFIG_TESTBED, request->testbed);
    uint64_t file_duration_ns = 0;

    if (!loader->status && scenario->settings)
        file_duration_ns = peek(scenario->settings, "duration").duration_ns;
    for (size_t i = 0; !loader->status && i < request->set_count; i++)
        assign_set(loader, scenario->settings, testbed->settings, request->sets[i]);
    if (!loader->status && testbed->settings)
        host_ranges_expand(testbed->settings, request->fleet ? FLEET_HOSTS_MAX : TESTBED_HOSTS_MAX);
    if (!loader->status && testbed->settings) {
        settings_bind(testbed->settings, (struct time_stretch){ 0 }, config);
        if (!config->testbed.name[0])
            memcpy(config->testbed.name, testbed->files->name, sizeof(config->testbed.name));
        if (!loader->status)
            check_testbed(testbed->settings, request->fleet, config);
    }
    if (loader->status || !scenario->settings)
        return;
    bind_scenario(scenario, file_duration_ns, config);
    if (!loader->status)
        check_scenario(scenario->settings, config, request->known_measures);
    if (!loader->status && request->must_reach)
        check_reach(scenario->settings, config);
}

int config_load(const struct config_request *request, struct config *config, struct error *err)
{
    struct loader loader = { 0 };

    memset(config, 0, sizeof(*config));
    load(&loader, request, config);
    if (loader.status)
        config_free(config);
    return loader_finish(&loader, err);
}

void config_free(struct config *config)
{
    settings_unbind(&scenario_table, config);
    settings_unbind(&testbed_table, config);
    memset(config, 0, sizeof(*config));
}
