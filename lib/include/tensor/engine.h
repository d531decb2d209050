/* Generating text for many requests at once, by continuous batching. See tn_engine_create(3). */
#ifndef TENSOR_ENGINE_H
#define TENSOR_ENGINE_H

#include <tensor/lm.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A model's KV cache, and the queue of requests that share it. */
typedef struct tn_engine tn_engine;

/* One prompt, and what has been generated for it. It is a handle, for tn_get and tn_set. */
typedef struct tn_request tn_request;

/* The model must be open, and must outlive the engine. Freeing cancels the unfinished requests. */
tn_status tn_engine_create(tn_engine **engine);
tn_status tn_engine_open(tn_engine *engine, tn_lm *lm);
void tn_engine_free(tn_engine *engine);

/* Each queues a request, with a copy of the prompt and of the engine's settings as they stand.
 * Nothing is computed until the next step. The caller frees the request. */
tn_status tn_engine_submit(tn_engine *engine, const char *text, size_t size, tn_request **request);
tn_status tn_engine_submit_ids(tn_engine *engine, const uint32_t *ids, size_t count,
                               tn_request **request);
/* Message i has roles[i] and sizes[i] bytes of texts[i]. Without `sizes`, a NUL ends each text. */
tn_status tn_engine_submit_chat(tn_engine *engine, const char *const *roles,
                                const char *const *texts, const size_t *sizes, size_t count,
                                tn_request **request);

/* Starts the queued requests that there is room for, and advances all that are running. */
tn_status tn_engine_step(tn_engine *engine);

/* Takes what is new since the last read: `size` bytes of text, and `count` tokens. Any place may be
 * NULL. The results are valid until the next step, cancel or free. Fails if the request has. */
tn_status tn_request_read(tn_request *request, const char **text, size_t *size,
                          const uint32_t **ids, const double **logprobs, size_t *count);

/* Finishes it now. What it has generated can still be read. */
void tn_request_cancel(tn_request *request);
void tn_request_free(tn_request *request);

#ifdef __cplusplus
}
#endif

#endif
