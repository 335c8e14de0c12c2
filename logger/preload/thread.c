#include "logger/preload/thread.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define RESERVE_RECORDS 8192U

/* The ring of a thread that has ended, which the next new one takes over. */
struct spare {
    struct spare *next;
    struct thread thread;
};

__thread struct thread this_thread;
bool ticks_are_tsc;

static struct sockaddr_un writer = { .sun_family = AF_UNIX };
static uint64_t image;
static pthread_key_t ending;
static pthread_mutex_t spares_lock = PTHREAD_MUTEX_INITIALIZER;
static struct spare *spares;

static void leave_ring(void *unused)
{
    struct spare *spare = this_thread.ring ? malloc(sizeof(*spare)) : NULL;

    (void)unused;
    if (!spare)
        return;
    pthread_mutex_lock(&spares_lock);
    *spare = (struct spare){ spares, this_thread };
    spares = spare;
    pthread_mutex_unlock(&spares_lock);
    this_thread = (struct thread){ 0 };
}

static bool take_spare(void)
{
    pthread_mutex_lock(&spares_lock);

    struct spare *spare = spares;

    spares = spare ? spare->next : NULL;
    pthread_mutex_unlock(&spares_lock);
    if (spare)
        this_thread = (struct thread){ .ring = spare->thread.ring,
                                       .head = spare->thread.head,
                                       .reported = spare->thread.reported };
    free(spare);
    return this_thread.ring;
}

/* A child of fork() has none of its parent's rings. */
static void begin_image(void)
{
    image = monotonic_ns();
    this_thread = (struct thread){ 0 };
    spares_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    spares = NULL;
}

/* Another library's constructor may make RDMA calls before ours has run. */
static void set_up(void)
{
    const char *name = getenv(CALL_SOCKET_VARIABLE);

    if (!name || strlen(name) + 2 > sizeof(writer.sun_path) ||
        pthread_key_create(&ending, leave_ring) || pthread_atfork(NULL, NULL, begin_image))
        return;
    memcpy(writer.sun_path + 1, name, strlen(name));
    ticks_are_tsc = getenv(CALL_TSC_VARIABLE);
    image = monotonic_ns();
}

__attribute__((constructor)) static void set_up_once(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, set_up);
}

/* Anyone may bind the name once its writer has gone, so the ring goes only to our own user. */
static bool hand_over(int memory)
{
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    union {
        char bytes[CMSG_SPACE(sizeof(int))];
        struct cmsghdr header;
    } control = { .header = { CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS } };
    struct msghdr message = { .msg_iov = &(struct iovec){ "", 1 },
                              .msg_iovlen = 1,
                              .msg_control = &control,
                              .msg_controllen = sizeof(control) };
    struct ucred peer;

    if (fd < 0)
        return false;
    memcpy(control.bytes + CMSG_LEN(0), &memory, sizeof(memory));

    bool sent = !connect(fd, (struct sockaddr *)&writer, sizeof(writer)) &&
                !getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) &&
                (peer.uid == geteuid() || !peer.uid) && sendmsg(fd, &message, MSG_NOSIGNAL) == 1;

    close(fd);
    return sent;
}

static struct call_ring *make_ring(void)
{
    struct call_ring *ring = MAP_FAILED;
    struct rlimit file_size;

    /* Past that limit, ftruncate() would end the program with a signal. */
    if (getrlimit(RLIMIT_FSIZE, &file_size) || file_size.rlim_cur < sizeof(*ring))
        return NULL;

    int fd = memfd_create("anytest-trace", MFD_CLOEXEC);

    if (fd < 0)
        return NULL;
    if (!ftruncate(fd, sizeof(*ring)))
        ring = mmap(NULL, sizeof(*ring), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (ring != MAP_FAILED) {
        madvise(ring, sizeof(*ring), MADV_DONTFORK);
        ring->version = CALL_RING_VERSION;
        ring->image = image;
        memcpy(ring->program, program_invocation_short_name,
               strnlen(program_invocation_short_name, sizeof(ring->program) - 1));
        if (!hand_over(fd)) {
            munmap(ring, sizeof(*ring));
            ring = MAP_FAILED;
        }
    }
    close(fd);
    return ring == MAP_FAILED ? NULL : ring;
}

static void attach(void)
{
    int cause = errno;

    set_up_once();
    if (writer.sun_path[1] && !take_spare())
        this_thread.ring = make_ring();
    this_thread.unheard = !this_thread.ring;
    if (this_thread.ring)
        pthread_setspecific(ending, &ending);
    errno = cause;
}

struct record *thread_find_room(bool reserve)
{
    struct thread *thread = &this_thread;

    if (!thread->ring && !thread->unheard)
        attach();
    if (!thread->ring)
        return NULL;

    struct call_ring *ring = thread->ring;
    uint64_t dropped = atomic_load_explicit(&ring->dropped, memory_order_relaxed);
    /* Acquires what the writer released: that it has done with those records. */
    uint64_t end = atomic_load_explicit(&ring->tail, memory_order_acquire) + CALL_RING_RECORDS;

    thread->limit = end - RESERVE_RECORDS;
    if (thread->head + 2 > (reserve ? end : thread->limit)) {
        thread->limit = 0;
        atomic_store_explicit(&ring->dropped, dropped + 1, memory_order_relaxed);
        return NULL;
    }
    if (dropped > thread->reported)
        ring->records[thread->head++ % CALL_RING_RECORDS] =
            (struct record){ .time_ns = thread->last_ticks,
                             .aux = dropped - thread->reported,
                             .flow = FLOW_NONE,
                             .kind = RECORD_GAP,
                             .opcode = GAP_RING_FULL };
    thread->reported = dropped;
    return &ring->records[thread->head++ % CALL_RING_RECORDS];
}
