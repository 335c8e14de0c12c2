/* Whether the twin reproduces the end-to-end trials, and which change ends each symptom. */
#include "common/util/sort.h"
#include "primary/orchestrator/twin/twin.h"

#define PAIRS_MAX 28
#define UNSTEADY_RUNS 9U
#define SHOWINGS_MIN 2U
#define CHANCE_CURE 0.02 /* that a change which does nothing passes for a cure */
#define RUNS_MAX 16U     /* enough for that, at SHOWINGS_MIN of UNSTEADY_RUNS */

/* One run that has been made. Two symptoms may share a load. */
struct made_run {
    struct made_run *next;
    const struct scenario *load;
    const char *testbed;
    unsigned run;
    const struct search_result *result;
};

struct examination {
    const struct twin *twin;
    struct twin_runner runner;
    struct made_run *made;
    struct twin_report report;
    bool failed;
    /* Of the symptom at hand: */
    const struct scenario *load;
    struct twin_check *check;
};

struct outcome {
    double figure; /* NAN if the run gave none */
    bool shows;
};

static const char *purpose_of(const struct examination *e, struct twin_change *changes)
{
    const char *text = e->load->name;

    EACH (change, changes)
        text = textf("%s, %s=%s", text, change->key, change->setting);
    return text;
}

static struct outcome run_twin(struct examination *e, struct twin_change *changes, unsigned run)
{
    struct error err;
    const char *testbed = e->failed ? NULL : twin_text(e->twin, changes, run, &err);
    const struct made_run *made =
        FIND(it, e->made, it->load == e->load && it->run == run && text_is(it->testbed, testbed));
    struct scenario load = *e->load;

    /* A change that the model cannot have cures nothing. Without any, there is no twin. */
    if (!testbed && !changes && !e->failed) {
        e->report.absent = textf("%s", err.text);
        e->failed = true;
    }
    load.seed += run + 1; /* the fabric's own seed would flatter a twin of the model */
    if (testbed && !made)
        made = APPEND(e->made, (struct made_run){ NULL, e->load, testbed, run,
                                                  e->runner.run(e->runner.context, testbed, &load,
                                                                purpose_of(e, changes)) });
    e->failed |= made && !made->result;
    if (!made || !made->result)
        return (struct outcome){ NAN, true };

    const struct symptom *symptom = e->check->symptom;
    const struct measurement *flag = measurement_known(made->result->measurements, symptom->key);
    const struct measurement *figure =
        measurement_known(made->result->measurements, symptom->figure);

    return (struct outcome){ figure ? figure->value.number : NAN,
                             !flag || flag->value.number != 0 };
}

/* The figures of some runs, in rising order. */
struct figures {
    double of[RUNS_MAX];
    unsigned count;
};

static void add_figure(struct figures *figures, double figure)
{
    if (isnan(figure))
        return;
    figures->of[figures->count++] = figure;
    sort_doubles(figures->of, figures->count);
}

static double median(const struct figures *figures)
{
    return figures->count ? figures->of[figures->count / 2] : NAN;
}

static bool agrees(const struct twin_check *check, const struct figures *figures)
{
    return figures->count && check->measured >= figures->of[0] - check->allowed &&
           check->measured <= figures->of[figures->count - 1] + check->allowed;
}

/*
 * A collapse differs from run to run, so it takes several. Where nothing is wrong, one may do.
 * A symptom that comes with only some seeds takes more, and so does the proof that it has gone.
 */
static void compare(struct examination *e)
{
    struct twin_check *check = e->check;
    struct figures all = { 0 }, alike = { 0 }; /* the runs that went as the fabric's did */
    unsigned runs = TWIN_RUNS;

    for (unsigned run = 0; run < runs && (check->appeared || !agrees(check, &alike)); run++) {
        struct outcome outcome = run_twin(e, NULL, run);

        add_figure(&all, outcome.figure);
        if (outcome.shows == check->appeared)
            add_figure(&alike, outcome.figure);
        if (run == TWIN_RUNS - 1 && check->appeared && alike.count < TWIN_RUNS &&
            (alike.count || agrees(check, &all)))
            runs = UNSTEADY_RUNS;
    }

    bool goes_alike = alike.count >= (check->appeared ? SHOWINGS_MIN : 1);

    check->twin_shows = goes_alike == check->appeared;
    check->reproduced = goes_alike && agrees(check, &alike);
    check->predicted = median(goes_alike ? &alike : &all);
    check->runs = TWIN_RUNS;
    while (check->reproduced && check->appeared && check->runs < RUNS_MAX &&
           pow(1 - (double)alike.count / runs, check->runs) > CHANCE_CURE)
        check->runs++;
}

/*
 * A healthy fabric too shows a symptom with a rare seed, as when an incast's start costs two QPs.
 * So a steady symptom may show once more, if its figure has moved by more than the twin's error.
 */
static bool is_mild(const struct twin_check *check, struct outcome outcome)
{
    return check->runs == TWIN_RUNS && fabs(outcome.figure - check->predicted) > check->allowed;
}

static bool attempt(struct examination *e, struct twin_change *changes)
{
    struct figures figures = { 0 };
    struct outcome outcome = { 0 };
    unsigned runs = e->check->runs;
    bool relapsed = false;

    for (unsigned run = 0; run < runs && !outcome.shows; run++) {
        outcome = run_twin(e, changes, run);
        if (outcome.shows && !relapsed && is_mild(e->check, outcome)) {
            relapsed = true;
            runs = 2 * runs + 1;
            outcome.shows = false;
        }
        add_figure(&figures, outcome.figure);
    }
    if (!e->failed)
        APPEND(e->check->attempts,
               (struct twin_attempt){ NULL, changes, !outcome.shows,
                                      outcome.shows ? outcome.figure : median(&figures),
                                      relapsed && !outcome.shows });
    return !outcome.shows;
}

static struct twin_change *list_of(const struct twin_change *first,
                                   const struct twin_change *second)
{
    struct twin_change *list = NULL;

    APPEND(list, *first);
    if (second)
        APPEND(list, *second);
    return list;
}

static bool attempt_each(struct examination *e, struct twin_change *departures)
{
    bool cured = false;

    EACH (departure, departures)
        cured |= attempt(e, list_of(departure, NULL));
    return cured;
}

/* Where even all together leave the symptom, no two of them are tried. */
static bool attempt_pairs(struct examination *e, struct twin_change *departures)
{
    size_t count = LENGTH(departures);
    bool cured = false;

    if (count < 2 || count * (count - 1) / 2 > PAIRS_MAX ||
        (count > 2 && run_twin(e, departures, 0).shows))
        return false;
    EACH (first, departures)
        EACH (second, first->next)
            cured |= attempt(e, list_of(first, second));
    return cured;
}

/* What ended an earlier symptom, if nothing else did; or NULL. */
static struct twin_change *earlier_cause(const struct examination *e)
{
    EACH (check, e->report.checks)
        if (COUNT(it, check->attempts, it->cures && !twin_is_work_around(it)) == 1)
            return FIND(it, check->attempts, it->cures)->changes;
    return NULL;
}

/*
 * What is a finding already comes first. A value that is as declared comes last, unless the
 * operator has asked for this symptom's cause.
 */
static void seek_cause(struct examination *e, bool named)
{
    struct twin_change *found = NULL, *other = NULL, *accepted = NULL, *all = NULL;
    struct twin_change *earlier = earlier_cause(e);

    EACH (setting, e->twin->settings) {
        const struct twin_change *departure = twin_departure(e->twin, setting);
        bool is_accepted =
            !named && !setting->suspect &&
            parameter_declared(&parameters[setting->id], &e->twin->testbed.declared).kind;

        if (!departure)
            continue;
        APPEND(*(setting->suspect ? &found : is_accepted ? &accepted : &other), *departure);
        if (!is_accepted)
            APPEND(all, *departure);
    }
    if (attempt_each(e, found) ||
        (earlier && !run_twin(e, earlier, 0).shows && attempt(e, earlier)) ||
        attempt_each(e, other) || attempt_pairs(e, all))
        return;
    attempt_each(e, accepted);
}

/* Another value of the cause itself is no work-around. */
static bool touches_cause(const struct twin_check *check, struct twin_change *changes)
{
    EACH (cure, check->attempts)
        EACH (change, cure->cures && !twin_is_work_around(cure) ? cure->changes : NULL)
            if (FIND(it, changes, text_is(it->key, change->key)))
                return true;
    return false;
}

/* The first load that showed the symptom, or else the first that tried for it; or NULL. */
static const struct search_step *step_of(const struct search *search, const struct symptom *symptom)
{
    const struct search_step *tried = NULL;

    for (const struct search_step *s = search->steps; s < search->steps + search->step_count; s++) {
        const struct measurement *m = measurement_known(s->result->measurements, symptom->key);

        if (!m || !measurement_known(s->result->measurements, symptom->figure))
            continue;
        if (m->value.number != 0)
            return s;
        tried = tried ? tried : s;
    }
    return tried;
}

static void examine_symptom(struct examination *e, const struct search_step *step,
                            const struct symptom *symptom, bool named)
{
    const struct measurement *measured =
        measurement_known(step->result->measurements, symptom->figure);
    double scale = text_is(symptom->unit, "bit/s") ? (double)e->twin->testbed.link.rate_bps
                   : *symptom->unit                ? measured->value.number
                                                   : 1;
    struct twin_check check = {
        .symptom = symptom,
        .load = step->request->scenario.name,
        .appeared = search_is_true(step->result, symptom->key),
        .measured = measured->value.number,
        .allowed = symptom->twin_error * scale,
    };

    e->load = &step->request->scenario;
    e->check = &check;
    compare(e);
    if (e->failed)
        return;
    if (check.reproduced && check.appeared) {
        seek_cause(e, named);
        EACH (work_around, twin_work_arounds(e->twin, symptom))
            if (!touches_cause(&check, work_around->changes))
                attempt(e, work_around->changes);
    }
    /* A search that was cut short may have missed a second cure. */
    if (e->failed)
        check.attempts = NULL;
    APPEND(e->report.checks, check);
}

struct twin_report twin_examine(const struct twin *twin, const struct search *search,
                                struct twin_runner runner, const struct scenario **shown)
{
    struct examination e = { .twin = twin, .runner = runner };
    bool showed = false;

    for (const struct symptom *symptom = symptoms; symptom < symptoms + SYMPTOM_COUNT; symptom++) {
        const struct search_step *step = step_of(search, symptom);

        if (!step || (search->symptom && search->symptom != symptom))
            continue;
        examine_symptom(&e, step, symptom, search->symptom);
        if (!showed && ((showed = FIND(it, e.report.checks, it->appeared)) || !*shown))
            *shown = e.load;
    }
    return e.report;
}
