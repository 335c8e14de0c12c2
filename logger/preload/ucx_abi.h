/* As much of UCP's stable interface as we need, so that building takes no UCX. From UCX 1.10 on. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef int8_t ucx_status; /* 0, UCX_IN_PROGRESS or an error, which is negative */
typedef void ucx_callback(void *request, ucx_status status, void *user_data);

#define UCX_IN_PROGRESS 1
#define UCX_ERROR_LAST (-100)

/* Bits of the mask, each of which says that a member is set. Those from bit 16 on are flags. */
#define UCX_HAS_CALLBACK (1U << 1)
#define UCX_HAS_USER_DATA (1U << 2)
#define UCX_HAS_MEMORY_TYPE (1U << 6)
#define UCX_HAS_MEMORY_HANDLE (1U << 8)
#define UCX_HAS_UNKNOWN 0xfea0U /* members that we would not copy */

/* ucp_request_param_t, which later versions lengthen. */
struct ucx_parameters {
    uint32_t mask, flags;
    void *request;
    ucx_callback *callback;
    uint64_t datatype;
    void *user_data;
    void *reply_buffer;
    int memory_type;
    void *receive_info;
    void *memory_handle;
};

/* An operation answers NULL if it is complete, an error as a negative number, or a request. */
static inline bool ucx_is_request(const void *answer)
{
    return answer && (uintptr_t)answer < (uintptr_t)UCX_ERROR_LAST;
}

static inline ucx_status ucx_status_of(const void *answer)
{
    return (ucx_status)(ucx_is_request(answer) ? UCX_IN_PROGRESS : (intptr_t)answer);
}

#define UCX_TRANSFER void *endpoint, void *buffer, size_t bytes, uint64_t address, void *key

void *ucp_put_nbx(UCX_TRANSFER, const struct ucx_parameters *given);
void *ucp_get_nbx(UCX_TRANSFER, const struct ucx_parameters *given);
void *ucp_ep_flush_nbx(void *endpoint, const struct ucx_parameters *given);
void *ucp_worker_flush_nbx(void *worker, const struct ucx_parameters *given);

ucx_status ucp_put_nbi(UCX_TRANSFER);
ucx_status ucp_get_nbi(UCX_TRANSFER);
void *ucp_put_nb(UCX_TRANSFER, ucx_callback *callback);
void *ucp_get_nb(UCX_TRANSFER, ucx_callback *callback);
void *ucp_ep_flush_nb(void *endpoint, unsigned flags, ucx_callback *callback);
void *ucp_worker_flush_nb(void *worker, unsigned flags, ucx_callback *callback);
ucx_status ucp_ep_flush(void *endpoint);
ucx_status ucp_worker_flush(void *worker);

ucx_status ucp_ep_create(void *worker, const void *parameters, void **endpoint);
void ucp_request_free(void *request);    /* also cancels its callback */
void ucp_request_release(void *request); /* does not */
