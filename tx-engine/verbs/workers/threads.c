/* Takes the workers' steps on the wall clock, two threads for each. */
#include <glib.h>
#include <sched.h>
#include <sys/prctl.h>

#include <rte_pause.h>

#include "common/shm/futex.h"
#include "tx-engine/verbs/workers/pool.h"

#define NAP_MAX_NS (100 * NS_PER_MS)
#define LINGER_NS (2 * NS_PER_MS)    /* sleep would leave the next post call cold caches */
#define WARM_UP_NS (500 * NS_PER_US) /* a thread that will spin wakes this much early */

struct thread {
    struct threads *all;
    struct worker *worker;
    pthread_t id;
    bool spins; /* it has a CPU to itself, so a request never waits for a thread to wake */
};

struct threads {
    atomic_bool quit;
    atomic_flag failing;
    _Atomic int status; /* releases `error` */
    struct error error;
    uint32_t count;
    struct thread list[2 * SCENARIO_WORKERS_MAX];
};

/* Returns when the bell rings, at `due_ns`, or sooner. */
static void rest(const struct thread *thread, struct bell *bell, uint32_t rings, uint64_t due_ns)
{
    const struct worker *worker = thread->worker;
    uint64_t now_ns = worker_context_now_ns(worker->context), start_ns = worker_start_ns(worker);

    if (thread->spins && now_ns < worker_stop_ns(worker))
        due_ns = excess_u64(start_ns, WARM_UP_NS);
    if (due_ns <= now_ns) {
        rte_pause();
        return;
    }
    bell->asleep = true;
    futex_wait(&bell->rings, rings, min_u64(due_ns - now_ns, NAP_MAX_NS));
    bell->asleep = false;
}

static void *run_business(void *argument)
{
    const struct thread *thread = argument;
    struct worker *worker = thread->worker;

    prctl(PR_SET_TIMERSLACK, 1); /* by default, every nap would add 50 us to the queue wait */
    for (;;) {
        uint32_t rings = worker->business_bell.rings; /* before what it announces */

        if (thread->all->quit)
            return NULL;
        if (!worker_issue(worker, worker_context_now_ns(worker->context)))
            rest(thread, &worker->business_bell, rings, worker_issue_ns(worker));
    }
}

/* Polls once and posts once. Returns whether that did anything. */
static int submit_turn(struct worker *worker, uint64_t now_ns, struct error *err)
{
    const struct worker_context *context = worker->context;
    struct nic_completion done[WORKER_POLL_BURST];
    int count =
        context->ops->reap_worker(context->driver, worker->number, done, ARRAY_SIZE(done), err);

    for (int i = 0; i < count; i++)
        worker_complete(worker, &done[i]);
    if (count < 0 || !worker_gather(worker, now_ns))
        return count;

    int status = worker_post(worker, err);

    return status < 0 ? status : 1;
}

/* Nothing announces a completion, nor room on a QP that another worker polls. */
static bool must_poll(const struct worker *worker, uint64_t now_ns)
{
    return worker->awaited ||
           (worker->taken_count && !worker->context->held && now_ns < worker_stop_ns(worker));
}

static void report(struct threads *threads, int status, const struct error *err)
{
    if (atomic_flag_test_and_set(&threads->failing))
        return;
    threads->error = *err;
    threads->status = status;
}

static void *run_submit(void *argument)
{
    const struct thread *thread = argument;
    struct worker *worker = thread->worker;
    uint64_t now_ns = 0, linger_ns = 0;
    struct error err;
    int status = 0;

    while (status >= 0) {
        uint32_t rings = worker->submit_bell.rings;

        if (thread->all->quit)
            break;
        /* The horizon is lowered before the clock is read, so the stage never merges past us. */
        if (worker->horizon_ns == TIME_NEVER)
            worker->horizon_ns = now_ns;
        now_ns = worker_context_now_ns(worker->context);
        atomic_store_explicit(&worker->horizon_ns, now_ns, memory_order_release);
        if ((status = submit_turn(worker, now_ns, &err))) {
            linger_ns = now_ns + LINGER_NS;
            continue;
        }
        if (now_ns >= linger_ns && !must_poll(worker, now_ns)) {
            worker->horizon_ns = TIME_NEVER;
            rest(thread, &worker->submit_bell, rings, TIME_NEVER);
        } else if (!thread->spins) {
            sched_yield();
        }
    }
    worker->horizon_ns = TIME_NEVER;
    if (status < 0)
        report(thread->all, status, &err);
    return NULL;
}

/* The host's cores that no stage polls on, or else all of them. Returns how many are spare. */
static int find_cpus(const struct control *control, cpu_set_t *cpus)
{
    cpu_set_t spare;

    CPU_ZERO(cpus);
    if (!control->core_count) /* the stages, the logger among them, need some too */
        return sched_getaffinity(0, sizeof(*cpus), cpus)
                   ? 0
                   : CPU_COUNT(cpus) - (int)control->slot_count;
    for (uint32_t i = 0; i < control->core_count; i++)
        CPU_SET(control->cores[i], cpus);
    spare = *cpus;
    for (const struct slot *s = control->slots; s < control->slots + control->slot_count; s++) {
        if (s->core >= 0)
            CPU_CLR((size_t)s->core, &spare);
        if (s->send_core >= 0)
            CPU_CLR((size_t)s->send_core, &spare);
    }
    if (CPU_COUNT(&spare))
        *cpus = spare;
    return CPU_COUNT(&spare);
}

static int threads_beside(const struct worker_pool *pool, const struct flow_conf *conf)
{
    int count = 0;

    for (uint32_t i = 0; i < pool->count; i++) {
        const struct flow_conf *other = pool->workers[i]->conf;

        count += other->start_ns < conf->stop_ns && conf->start_ns < other->stop_ns ? 2 : 0;
    }
    return count;
}

static int start_threads(struct worker_pool *pool, struct error *err)
{
    struct threads *threads = pool->runner_state = g_new0(struct threads, 1);
    pthread_attr_t attributes;
    cpu_set_t cpus;
    int spare = find_cpus(pool->context.control, &cpus), status = 0;

    pthread_attr_init(&attributes);
    if (CPU_COUNT(&cpus))
        pthread_attr_setaffinity_np(&attributes, sizeof(cpus), &cpus);
    while (!status && threads->count < 2 * pool->count) {
        struct thread *thread = &threads->list[threads->count];
        struct worker *worker = pool->workers[threads->count / 2];

        *thread = (struct thread){ .all = threads,
                                   .worker = worker,
                                   .spins = threads_beside(pool, worker->conf) <= spare };
        status = pthread_create(&thread->id, &attributes,
                                threads->count % 2 ? run_submit : run_business, thread);
        threads->count += !status;
    }
    pthread_attr_destroy(&attributes);
    if (status)
        return error_set(err, -status,
                         "cannot start a worker's thread: %s; lower workers, or raise `ulimit -u`",
                         strerror(status));
    return 0;
}

static int check_threads(struct worker_pool *pool, struct window window, struct error *err)
{
    struct threads *threads = pool->runner_state;
    int status = threads->status;

    (void)window;
    if (status)
        *err = threads->error;
    return status;
}

static void stop_threads(struct worker_pool *pool)
{
    struct threads *threads = pool->runner_state;

    if (!threads)
        return;
    threads->quit = true;
    worker_pool_wake(pool);
    for (uint32_t i = 0; i < threads->count; i++)
        pthread_join(threads->list[i].id, NULL);
    g_clear_pointer(&pool->runner_state, g_free);
}

const struct worker_runner runner_threads = { start_threads, check_threads, stop_threads };
