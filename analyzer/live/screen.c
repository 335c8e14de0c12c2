#include "analyzer/live/screen.h"

#include <curses.h>
#include <errno.h>
#include <glib.h>
#include <inttypes.h>
#include <locale.h>
#include <wchar.h>

#define HISTORY 256
#define LEVELS 8
#define EVENTS_LINE 5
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
    struct view view;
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
    va_list arguments;

    va_start(arguments, format);
    const char *whole = vtextf(format, arguments);
    g_autofree char *text =
        g_utf8_substring(whole, 0, MIN(MAX(COLS - column, 0), g_utf8_strlen(whole, -1)));

    va_end(arguments);
    for (char *at = text; *at; at++)
        if (g_ascii_iscntrl(*at))
            *at = ' ';
    attr_on(look, NULL);
    mvaddstr(line, column, text);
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
    const wchar_t *levels =
        screen->unicode ? L" \u2581\u2582\u2583\u2584\u2585\u2586\u2587" : L" _.,-=+*";
    int width = MIN(COLS - 26, HISTORY);
    double peak_bps = 1;

    put(line, 1, A_DIM, "%s", title);
    put(line, 11, A_BOLD, "%s", quantity(bps[0], "bit/s"));
    for (int i = 0; i < width; i++)
        peak_bps = fmax(peak_bps, fmax(screen->sent_bps[i], screen->received_bps[i]));
    for (int i = 0; i < width; i++)
        put(line, 24 + width - i, tone(TONE_TRAFFIC), "%lc",
            (wint_t)levels[(int)ceil(bps[i] / peak_bps * (LEVELS - 1))]);
}

static void draw_head(const struct screen *screen, const struct view *view)
{
    double until_ns = (double)view->slice.until_ns, all_ns = (double)view->duration_ns;

    fill_line(0, A_REVERSE);
    put(0, 1, A_REVERSE | A_BOLD, "%s", view->name);
    put(0, getcurx(stdscr), A_REVERSE, "  %s%s", view->simulated ? "simulated  " : "",
        view->scenario ? view->scenario : "");
    if (!view->scenario) {
        put(1, 1, A_DIM, "Waiting for a trial to start");
        return;
    }
    put(1, 1, A_DIM, "Trial %u", (unsigned)view->trial);
    put(1, 11, A_NORMAL, "%s of %s", quantity(fmin(until_ns, all_ns), "ns"),
        quantity(all_ns, "ns"));
    draw_bar(screen, 1, 34, COLS - 35, until_ns / all_ns, A_NORMAL);
}

static void draw_event(const struct view *view, int column, const char *title, uint64_t count,
                       enum tone which)
{
    double span_ns = (double)max_u64(view->slice.until_ns - view->slice.from_ns, 1);

    put(EVENTS_LINE, column, A_DIM, "%s ", title);
    put(EVENTS_LINE, getcurx(stdscr), count ? A_BOLD | tone(which) : A_NORMAL, "%s",
        count ? quantity((double)count * 1e9 / span_ns, "1/s") : "none");
}

static void draw_delay(const struct qp_overview *overview, int line)
{
    const char *kind = overview->delay_kind;

    put(line, 1, A_DIM, "Delay");
    put(line, 11, kind ? A_BOLD : A_NORMAL, "%s",
        kind ? quantity(overview->median_ns, "ns") : "not seen");
    if (kind)
        put(line, 25, A_DIM, "median, %s; 99%% within %s", kind, quantity(overview->p99_ns, "ns"));
}

static const char *time_cell(double ns)
{
    return isnan(ns) ? "-" : quantity(ns, "ns");
}

static int by_flow(const void *left, const void *right)
{
    return (int)((const struct qp_row *)left)->flow - (int)((const struct qp_row *)right)->flow;
}

static void draw_qp(const struct screen *screen, int line, const struct qp_row *qp)
{
    double peak_bps = fmax(screen->view.qps[0].rate_bps, 1);
    int column = QP_COLUMNS_WIDTH;

    put(line, 1, A_NORMAL, "%5u %-15.15s %11s %8" PRIu64 " %7" PRIu64 " %6" PRIu64 " %9s", qp->flow,
        qp->requester, quantity(qp->rate_bps, "bit/s"), qp->marks, qp->cnps, qp->naks,
        time_cell(qp->delay_ns));
    if (COLS >= WIDE_COLUMNS) {
        put(line, column + 1, A_NORMAL, "%-12.12s 0x%06x", qp->group, qp->requester_qpn);
        column += 23;
    }
    draw_bar(screen, line, column, COLS - column - 1, qp->rate_bps / peak_bps, tone(TONE_TRAFFIC));
}

static void draw_qps(struct screen *screen, const struct view *view, int end_line)
{
    size_t count = view->qp_count, active = view->overview.active_qps;
    struct qp_row qps[VIEW_QPS_MAX];

    memcpy(qps, view->qps, sizeof(qps));
    if (!screen->by_rate)
        qsort(qps, count, sizeof(*qps), by_flow);
    screen->page = (size_t)(end_line - FIRST_QP_LINE);
    screen->first_qp = min_u64(screen->first_qp, excess_u64(count, screen->page));
    size_t shown = min_u64(count - screen->first_qp, screen->page);

    fill_line(FIRST_QP_LINE - 1, A_UNDERLINE);
    put(FIRST_QP_LINE - 1, 1, A_UNDERLINE, "%5s %-15s %11s %8s %7s %6s %9s%s", "Flow", "Requester",
        "Rate", "Marks", "CNPs", "NAKs", "Delay", COLS >= WIDE_COLUMNS ? "  Group        QPN" : "");
    for (size_t i = 0; i < shown; i++)
        draw_qp(screen, FIRST_QP_LINE + (int)i, &qps[screen->first_qp + i]);
    if (shown < active)
        put(end_line, 1, A_DIM, "%zu to %zu of %zu active QPs%s", screen->first_qp + 1,
            screen->first_qp + shown, active,
            count < active ? "; only the busiest are listed" : "");
}

static void draw_stage(const struct screen *screen, int line, const struct stage_view *stage)
{
    put(line, 1, A_NORMAL, "%-8s %-8s %4.0f%% %14s %11.0f", stage->name, "",
        100 * fmax(stage->cpu_share, 0), time_cell(stage->longest_stall_ns), stage->dropped);
    put(line, 10, strcmp(stage->state, "ready") ? tone(TONE_BAD) | A_BOLD : tone(TONE_GOOD), "%s",
        stage->state);
    if (isnan(stage->ring_fill))
        return;
    put(line, 55, A_NORMAL, "%3.0f%%", 100 * stage->ring_fill);
    draw_bar(screen, line, 60, COLS < 82 ? COLS - 61 : 20, stage->ring_fill,
             tone(stage->ring_fill > 0.75 ? TONE_WARN : TONE_GOOD));
}

static void draw_foot(const struct screen *screen, const struct view *view)
{
    double dropped = (double)view->slice.dropped_records;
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
    const struct view *view = &screen->view;
    int line = MAX(LINES - 2 - (int)view->stage_count, FIRST_QP_LINE - 1);

    erase();
    draw_head(screen, view);
    draw_rate(screen, 3, "Sent", screen->sent_bps);
    draw_rate(screen, 4, "Received", screen->received_bps);
    draw_event(view, 1, "Marks    ", view->frames.ce, TONE_PLAIN);
    draw_event(view, 25, "CNPs", view->frames.cnp, TONE_PLAIN);
    draw_event(view, 43, "NAKs", view->frames.nak, TONE_WARN);
    draw_event(view, 61, "Resent", view->frames.retransmitted, TONE_WARN);
    draw_delay(&view->overview, EVENTS_LINE + 1);
    if (line > FIRST_QP_LINE)
        draw_qps(screen, view, line - 1);
    fill_line(line, A_UNDERLINE);
    put(line, 1, A_UNDERLINE, "%-8s %-8s %5s %14s %11s    %s", "Stage", "State", "CPU",
        "Longest stall", "Dropped", "Ring");
    for (size_t i = 0; i < view->stage_count; i++)
        draw_stage(screen, ++line, &view->stages[i]);
    draw_foot(screen, view);
    refresh();
}

static void remember(double *history, double value)
{
    memmove(history + 1, history, (HISTORY - 1) * sizeof(*history));
    history[0] = value;
}

void screen_show(struct screen *screen, const struct view *view)
{
    screen->dropped_records += view->slice.dropped_records;
    if (screen->frozen)
        return;
    screen->view = *view;
    remember(screen->sent_bps, view->sent_bps);
    remember(screen->received_bps, view->received_bps);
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

int screen_open(struct screen **screen, struct error *err)
{
    static const short colours[] = { [TONE_TRAFFIC] = COLOR_CYAN,
                                     [TONE_GOOD] = COLOR_GREEN,
                                     [TONE_WARN] = COLOR_YELLOW,
                                     [TONE_BAD] = COLOR_RED };

    setlocale(LC_CTYPE, "");
    SCREEN *terminal = newterm(NULL, stdout, stdin);

    if (!terminal)
        return error_set(err, -ENOTTY, "cannot draw on this terminal; set TERM, or use --json");
    *screen = g_new0(struct screen, 1);
    (*screen)->terminal = terminal;
    (*screen)->unicode = g_get_charset(NULL);
    cbreak();
    noecho();
    nodelay(stdscr, true);
    keypad(stdscr, true);
    curs_set(0);
    if (has_colors() && start_color() == OK && use_default_colors() == OK)
        for (int i = TONE_TRAFFIC; i <= TONE_BAD; i++)
            init_pair((short)i, colours[i], -1);
    return 0;
}

void screen_close(struct screen *screen)
{
    if (!screen)
        return;
    endwin();
    delscreen(screen->terminal);
    g_free(screen);
}
