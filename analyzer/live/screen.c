#include "analyzer/live/screen.h"

#include <curses.h>
#include <errno.h>
#include <langinfo.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "analyzer/base/text.h"
#include "common/util/base.h"

#define HISTORY 256
#define LEVELS 8
#define FIRST_QP_LINE 9
#define QP_COLUMNS_WIDTH 69
#define WIDE_COLUMNS 110

enum tone {
    TONE_PLAIN,
    TONE_TRAFFIC,
    TONE_GOOD,
    TONE_WARN,
    TONE_BAD
};

struct screen {
    SCREEN *terminal;
    json_t *view;
    bool unicode, frozen, by_rate;
    size_t first_qp, page;
    uint64_t dropped_records;
    double sent_bps[HISTORY], received_bps[HISTORY]; /* the latest first */
};

static attr_t tone(enum tone which)
{
    return (attr_t)COLOR_PAIR((int)which);
}

/* Clipped to its line; no text from a file can move the cursor. */
static __attribute__((format(printf, 4, 5))) void put(int line, int column, attr_t look,
                                                      const char *format, ...)
{
    char text[1024];
    va_list arguments;
    int length = 0;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    for (int room = COLS - column; text[length]; length++) {
        if (((unsigned char)text[length] & 0xc0) != 0x80 && room-- <= 0)
            break;
        if ((unsigned char)text[length] < ' ')
            text[length] = ' ';
    }
    attr_on(look, NULL);
    mvaddnstr(line, column, text, length);
    attr_off(look, NULL);
}

static void fill_line(int line, attr_t look)
{
    mvhline(line, 0, ' ' | look, COLS);
}

static void draw_bar(const struct screen *screen, int line, int column, int width, double share,
                     attr_t look)
{
    int filled = (int)lround(fmin(share, 1) * width);

    for (int i = 0; i < width; i++)
        if (i < filled)
            put(line, column + i, look, "%s", screen->unicode ? "\u25a0" : "#");
        else
            put(line, column + i, A_DIM, "%s", screen->unicode ? "\u00b7" : ".");
}

static void draw_rate(const struct screen *screen, int line, const char *title, const double *bps)
{
    static const char *const blocks[LEVELS + 1] = { " ",      "\u2581", "\u2582",
                                                    "\u2583", "\u2584", "\u2585",
                                                    "\u2586", "\u2587", "\u2588" };
    static const char *const plain[LEVELS + 1] = { " ", "_", ".", ",", "-", "=", "+", "*", "#" };
    int width = COLS - 26 < HISTORY ? COLS - 26 : HISTORY;
    double peak_bps = 1;

    put(line, 1, A_DIM, "%s", title);
    put(line, 11, A_BOLD, "%s", quantity(bps[0], "bit/s"));
    for (int i = 0; i < width; i++)
        peak_bps = fmax(peak_bps, fmax(screen->sent_bps[i], screen->received_bps[i]));
    for (int i = 0; i < width; i++)
        put(line, 24 + width - i, tone(TONE_TRAFFIC), "%s",
            (screen->unicode ? blocks : plain)[(int)ceil(bps[i] / peak_bps * (LEVELS - 1))]);
}

static void draw_head(const struct screen *screen, const json_t *view)
{
    double until_ns = member_number(view, "until_ns"), all_ns = member_number(view, "duration_ns");

    fill_line(0, A_REVERSE);
    put(0, 1, A_REVERSE | A_BOLD, "%s", member_text(view, "name"));
    put(0, getcurx(stdscr), A_REVERSE, "  %s%s",
        json_is_true(json_object_get(view, "virtual")) ? "simulated  " : "",
        member_text(view, "scenario"));
    if (!json_object_get(view, "trial")) {
        put(1, 1, A_DIM, "Waiting for a trial to start");
        return;
    }
    put(1, 1, A_DIM, "Trial %.0f", member_number(view, "trial"));
    put(1, 11, A_NORMAL, "%s of %s", quantity(fmin(until_ns, all_ns), "ns"),
        quantity(all_ns, "ns"));
    draw_bar(screen, 1, 34, COLS - 35, until_ns / all_ns, A_NORMAL);
}

static void draw_events(const json_t *view, int line)
{
    static const struct {
        const char *title, *key;
        enum tone tone;
    } events[] = { { "Marks", "marks", TONE_PLAIN },
                   { "CNPs", "cnps", TONE_PLAIN },
                   { "NAKs", "naks", TONE_WARN },
                   { "Resent", "resent", TONE_WARN } };
    double span_ns = fmax(member_number(view, "until_ns") - member_number(view, "from_ns"), 1);
    const json_t *delay = json_object_get(view, "delay");
    int column = 1;

    for (size_t i = 0; i < ARRAY_SIZE(events); i++, column += i == 1 ? 24 : 18) {
        double count = member_number(view, events[i].key);

        put(line, column, A_DIM, "%-*s ", i ? 0 : 9, events[i].title);
        put(line, getcurx(stdscr), count > 0 ? A_BOLD | tone(events[i].tone) : A_NORMAL, "%s",
            count > 0 ? quantity(count * 1e9 / span_ns, "1/s") : "none");
    }
    put(line + 1, 1, A_DIM, "Delay");
    put(line + 1, 11, delay ? A_BOLD : A_NORMAL, "%s",
        delay ? quantity(member_number(delay, "median_ns"), "ns") : "not seen");
    if (delay)
        put(line + 1, 25, A_DIM, "median, %s; 99%% within %s", member_text(delay, "kind"),
            quantity(member_number(delay, "p99_ns"), "ns"));
}

/* `value` with its unit, or "-" where the object lacks it. */
static struct phrase cell(const json_t *object, const char *key, const char *unit)
{
    return json_object_get(object, key) ? quantity_phrase(member_number(object, key), unit)
                                        : (struct phrase){ "-" };
}

static int by_flow(const void *left, const void *right)
{
    return (int)member_count(*(json_t *const *)left, "flow") -
           (int)member_count(*(json_t *const *)right, "flow");
}

static void draw_qp(const struct screen *screen, int line, const json_t *qp, double peak_bps)
{
    int column = QP_COLUMNS_WIDTH;

    put(line, 1, A_NORMAL, "%5.0f %-15.15s %11s %8.0f %7.0f %6.0f %9s", member_number(qp, "flow"),
        member_text(qp, "requester"), cell(qp, "rate_bps", "bit/s").text,
        member_number(qp, "marks"), member_number(qp, "cnps"), member_number(qp, "naks"),
        cell(qp, "delay_ns", "ns").text);
    if (COLS >= WIDE_COLUMNS) {
        put(line, column + 1, A_NORMAL, "%-12.12s 0x%06x", member_text(qp, "group"),
            (unsigned)member_count(qp, "requester_qpn"));
        column += 23;
    }
    draw_bar(screen, line, column, COLS - column - 1, member_number(qp, "rate_bps") / peak_bps,
             tone(TONE_TRAFFIC));
}

static void draw_qps(struct screen *screen, const json_t *view, int end_line)
{
    const json_t *qps = json_object_get(view, "qps");
    size_t count = json_array_size(qps);
    json_t **order = calloc(count + 1, sizeof(json_t *));
    double peak_bps = fmax(member_number(json_array_get(qps, 0), "rate_bps"), 1);

    if (!order)
        return;
    for (size_t i = 0; i < count; i++)
        order[i] = json_array_get(qps, i);
    if (!screen->by_rate)
        qsort(order, count, sizeof(json_t *), by_flow);
    screen->page = end_line > FIRST_QP_LINE ? (size_t)(end_line - FIRST_QP_LINE) : 0;
    screen->first_qp = min_u64(screen->first_qp, count - min_u64(count, screen->page));
    size_t shown = min_u64(count - screen->first_qp, screen->page);

    fill_line(FIRST_QP_LINE - 1, A_UNDERLINE);
    put(FIRST_QP_LINE - 1, 1, A_UNDERLINE, "%5s %-15s %11s %8s %7s %6s %9s%s", "Flow", "Requester",
        "Rate", "Marks", "CNPs", "NAKs", "Delay", COLS >= WIDE_COLUMNS ? "  Group        QPN" : "");
    for (size_t i = 0; i < shown; i++)
        draw_qp(screen, FIRST_QP_LINE + (int)i, order[screen->first_qp + i], peak_bps);
    if (shown < member_count(view, "active_qps"))
        put(end_line, 1, A_DIM, "%zu to %zu of %.0f active QPs%s", screen->first_qp + 1,
            screen->first_qp + shown, member_number(view, "active_qps"),
            count < member_count(view, "active_qps") ? "; only the busiest are listed" : "");
    free(order);
}

static void draw_stage(const struct screen *screen, int line, const json_t *stage)
{
    const char *state = member_text(stage, "state"), *reason;
    double fill = member_number(stage, "ring_fill"), dropped = 0;
    json_t *count;

    json_object_foreach (json_object_get(stage, "dropped"), reason, count)
        dropped += json_number_value(count);
    put(line, 1, A_NORMAL, "%-8s %-8s %4.0f%% %14s %11.0f", member_text(stage, "name"), "",
        100 * member_number(stage, "cpu_share"), cell(stage, "longest_stall_ns", "ns").text,
        dropped);
    put(line, 10, strcmp(state, "ready") ? tone(TONE_BAD) | A_BOLD : tone(TONE_GOOD), "%s", state);
    if (!json_object_get(stage, "ring_fill"))
        return;
    put(line, 55, A_NORMAL, "%3.0f%%", 100 * fill);
    draw_bar(screen, line, 60, COLS < 82 ? COLS - 61 : 20, fill,
             tone(fill > 0.75 ? TONE_WARN : TONE_GOOD));
}

static void draw_foot(const struct screen *screen, const json_t *view)
{
    double dropped = member_number(view, "dropped_records");
    attr_t look = dropped > 0 ? tone(TONE_WARN) | A_REVERSE : A_REVERSE;

    fill_line(LINES - 1, look);
    if (dropped > 0) {
        put(LINES - 1, 1, look,
            "This view dropped %.0f records, so it reads low. The run is unharmed.", dropped);
        return;
    }
    put(LINES - 1, 1, look, "q quit  space %s  s sort by %s  arrows scroll",
        screen->frozen ? "go on" : "freeze", screen->by_rate ? "flow" : "rate");
    if (screen->dropped_records)
        put(LINES - 1, getcurx(stdscr), look, "  (%.3g dropped earlier)",
            (double)screen->dropped_records);
}

static void draw(struct screen *screen)
{
    const json_t *view = screen->view, *stages = json_object_get(view, "stages");
    int line = LINES - 2 - (int)json_array_size(stages);
    json_t *stage;
    size_t i;

    erase();
    draw_head(screen, view);
    draw_rate(screen, 3, "Sent", screen->sent_bps);
    draw_rate(screen, 4, "Received", screen->received_bps);
    draw_events(view, 5);
    if (line < FIRST_QP_LINE - 1)
        line = FIRST_QP_LINE - 1;
    if (line > FIRST_QP_LINE)
        draw_qps(screen, view, line - 1);
    fill_line(line, A_UNDERLINE);
    put(line, 1, A_UNDERLINE, "%-8s %-8s %5s %14s %11s    %s", "Stage", "State", "CPU",
        "Longest stall", "Dropped", "Ring");
    json_array_foreach (stages, i, stage)
        draw_stage(screen, ++line, stage);
    draw_foot(screen, view);
    refresh();
}

static void remember(double *history, double value)
{
    memmove(history + 1, history, (HISTORY - 1) * sizeof(*history));
    history[0] = value;
}

void screen_show(struct screen *screen, json_t *view)
{
    screen->dropped_records += member_count(view, "dropped_records");
    if (screen->frozen)
        return;
    json_decref(screen->view);
    screen->view = json_incref(view);
    remember(screen->sent_bps, member_number(view, "sent_bps"));
    remember(screen->received_bps, member_number(view, "received_bps"));
    draw(screen);
}

bool screen_take_keys(struct screen *screen)
{
    for (int key; (key = getch()) != ERR; draw(screen)) {
        size_t step = key == KEY_NPAGE || key == KEY_PPAGE ? screen->page : 1;

        if (key == 'q' || key == 'Q')
            return false;
        screen->frozen ^= key == ' ';
        screen->by_rate ^= key == 's';
        if (key == KEY_DOWN || key == KEY_NPAGE)
            screen->first_qp += step;
        if (key == KEY_UP || key == KEY_PPAGE)
            screen->first_qp -= min_u64(screen->first_qp, step);
    }
    return true;
}

int screen_open(struct screen **opened, struct error *err)
{
    static const short colours[] = { [TONE_TRAFFIC] = COLOR_CYAN,
                                     [TONE_GOOD] = COLOR_GREEN,
                                     [TONE_WARN] = COLOR_YELLOW,
                                     [TONE_BAD] = COLOR_RED };
    struct screen *screen = calloc(1, sizeof(*screen));

    if (!screen)
        return error_set(err, -ENOMEM, "out of memory");
    setlocale(LC_CTYPE, "");
    screen->unicode = strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
    screen->terminal = newterm(NULL, stdout, stdin);
    if (!screen->terminal) {
        free(screen);
        return error_set(err, -ENOTTY, "cannot draw on this terminal; set TERM, or use --json");
    }
    cbreak();
    noecho();
    nodelay(stdscr, true);
    keypad(stdscr, true);
    curs_set(0);
    if (has_colors() && start_color() == OK && use_default_colors() == OK)
        for (int i = TONE_TRAFFIC; i <= TONE_BAD; i++)
            init_pair((short)i, colours[i], -1);
    *opened = screen;
    return 0;
}

void screen_close(struct screen *screen)
{
    if (!screen)
        return;
    endwin();
    delscreen(screen->terminal);
    json_decref(screen->view);
    free(screen);
}
