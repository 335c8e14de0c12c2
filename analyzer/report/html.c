/* Fills page.html. The page draws itself from the result, which it holds as JSON. */
#include <errno.h>
#include <glib.h>
#include <stdlib.h>

#include "analyzer/report/report.h"

/* The Makefile makes this object depend on each of these files. */
#define EMBED(name, files)                                                                         \
    __asm__(".pushsection .rodata\n.global " #name "\n" #name ":\n" files ".byte 0\n.popsection"); \
    extern const char(name)[]
#define OURS(file) ".incbin \"analyzer/report/" file "\"\n"
#define DYGRAPHS(file) ".incbin \"" DYGRAPHS_DIR "/" file "\"\n"

EMBED(report_page, OURS("page.html"));
EMBED(report_style, OURS("page.css"));
/* page.js comes last, since it calls the others. */
/* clang-format off */
EMBED(report_script, OURS("format.js") OURS("charts.js") OURS("batch.js") OURS("fleet.js")
                     OURS("nics.js") OURS("capture.js") OURS("findings.js") OURS("page.js"));
/* clang-format on */
EMBED(report_dygraphs_licence, OURS("dygraphs-licence.txt"));
EMBED(report_dygraphs_style, DYGRAPHS("dygraph.min.css"));
EMBED(report_dygraphs_script, DYGRAPHS("dygraph.min.js"));

static void put_text(const char *text, FILE *out)
{
    g_autofree char *escaped = g_markup_escape_text(text, -1);

    fputs(escaped, out);
}

/* In JSON, '<' occurs only in strings; without it, nothing can end the script element. */
static void put_json(const char *json, FILE *out)
{
    for (; *json; json++) {
        if (*json == '<')
            fputs("\\u003c", out);
        else
            fputc(*json, out);
    }
}

/* Leaves out a closing comment that names a source map, which is not in the page. */
static void put_asset(const char *asset, FILE *out)
{
    const char *map = strstr(asset, "# sourceMappingURL=");

    fwrite(asset, 1, map && map - asset >= 2 ? (size_t)(map - asset) - 2 : strlen(asset), out);
}

static void fill_page(const char *verdict, const char *data, FILE *out)
{
    const struct {
        const char *mark;
        void (*put)(const char *content, FILE *out);
        const char *content;
    } parts[] = {
        { "{{verdict}}", put_text, verdict },
        { "{{data}}", put_json, data },
        { "{{page.css}}", put_asset, report_style },
        { "{{scripts}}", put_asset, report_script },
        { "{{dygraphs licence}}", put_text, report_dygraphs_licence },
        { "{{dygraphs.css}}", put_asset, report_dygraphs_style },
        { "{{dygraphs.js}}", put_asset, report_dygraphs_script },
    };

    for (const char *at = report_page; *at;) {
        size_t i = 0;

        while (i < ARRAY_SIZE(parts) && strncmp(at, parts[i].mark, strlen(parts[i].mark)) != 0)
            i++;
        if (i == ARRAY_SIZE(parts)) {
            fputc(*at++, out);
            continue;
        }
        parts[i].put(parts[i].content, out);
        at += strlen(parts[i].mark);
    }
}

/* What the page needs of the tables of parameters and symptoms. */
static json_t *words_json(void)
{
    json_t *settings = json_object(), *list = json_array();

    EACH_PARAMETER (row)
        if (row->key.word)
            json_object_set_new(settings, row->key.name,
                                json_pack("{sI ss}", "value", (json_int_t)row->key.word_value,
                                          "word", row->key.word));
    for (const struct symptom *row = symptoms; row < symptoms + SYMPTOM_COUNT; row++)
        json_array_append_new(list, json_pack("{ss ss ss ss ss}", "name", row->name, "key",
                                              row->key, "noun", row->noun, "figure", row->figure,
                                              "words", row->figure_words));
    return json_pack("{so so}", "settings", settings, "symptoms", list);
}

int report_html(const struct result *result, FILE *out)
{
    json_t *both = json_pack("{sO sO so ss}", "result", report_as_json(result), "charts",
                             result->charts, "words", words_json(), "version", ANYTEST_VERSION);
    char *data = json_dumps(both, JSON_COMPACT | JSON_REAL_PRECISION(9));

    json_decref(both);
    if (!data)
        return -ENOMEM;
    fill_page(result->verdict, data, out);
    free(data);
    return 0;
}
