/* An intrusive FIFO. An item's link is its first member, so the two share an address. */
#pragma once

#include <stddef.h>

struct queue_link {
    struct queue_link *next;
};

struct queue {
    struct queue_link *head, *tail;
};

static inline void queue_push(struct queue *queue, struct queue_link *link)
{
    link->next = NULL;
    if (queue->head)
        queue->tail->next = link;
    else
        queue->head = link;
    queue->tail = link;
}

/* The first item, or NULL. */
static inline void *queue_peek(const struct queue *queue)
{
    return queue->head;
}

static inline void *queue_pop(struct queue *queue)
{
    struct queue_link *link = queue->head;

    if (link)
        queue->head = link->next;
    return link;
}
