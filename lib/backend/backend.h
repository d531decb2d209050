/* The table of functions that a backend fills in, and the device that it opens.
 *
 * Calls on a device take effect in the order made, but may return before they have; `download`
 * waits. The same calls give the same bits, whatever the number of threads. One thread at a time
 * may use a device. */
#ifndef BACKEND_BACKEND_H
#define BACKEND_BACKEND_H

#include "backend/operations.h"
#include "backend/sampling.h"

#include <tensor/status.h>

/* Raise this with any change to this file or those above: a stale plug-in is then refused. */
#define TN_BACKEND_VERSION 12

/* The name under which a plug-in exports its `const tn_backend`. */
#define TN_BACKEND_SYMBOL "tn_plugin_backend"

/* In bf16 the operands of GEMMs are rounded to bf16, and the sums are fp32. int8 is auto, but for
 * the large GEMMs of linear layers, whose operands are rounded to 8 bits; a GPU takes it as bf16.
 */
typedef enum tn_precision {
    TN_PRECISION_AUTO, /* the faster of the next two on this device */
    TN_PRECISION_FP32,
    TN_PRECISION_BF16,
    TN_PRECISION_INT8,
} tn_precision;

typedef struct tn_device_options {
    int index;   /* which GPU */
    int threads; /* at least 1 */
    tn_precision precision;
    /* tn_set_error, handed over so that a plug-in need not link the library. */
    void (*set_error)(const char *format, ...) __attribute__((format(printf, 1, 2)));
} tn_device_options;

typedef struct tn_backend tn_backend;

/* The first member of each backend's own state. */
typedef struct tn_device {
    const tn_backend *backend;
    char description[96];   /* such as "cpu (avx2, 2 threads)" */
    tn_precision precision; /* never auto */
    size_t int8_width;      /* a model this wide or wider trains faster in int8; 0 if none does */
    tn_dtype activation_type;
    tn_dtype weight_type; /* if not fp32, training keeps fp32 master weights beside these */
    tn_dtype cache_type;  /* of the KV cache: 16 bits, unless fp32 was asked for */
    bool is_host;         /* its memory is ordinary memory, so a mapped file can serve as weights */
    struct tn_pool *pool; /* its host threads, for tn_pool_run between operations; NULL if none */
} tn_device;

/* The largest sizes that a run will pass to the operations. */
typedef struct tn_workload {
    size_t rows, width, columns, vocabulary, heads; /* columns: of the widest linear layer */
    size_t rank;                                    /* LoRA's, or 0 */
} tn_workload;

struct tn_backend {
    int version;

    tn_status (*open)(const tn_device_options *options, tn_device **device);
    void (*close)(tn_device *device);

    /* Memory is aligned to 256 bytes and not zeroed. `release` accepts NULL. */
    tn_status (*allocate)(tn_device *device, size_t bytes, void **memory);
    void (*release)(tn_device *device, void *memory);
    tn_status (*available)(tn_device *device, size_t *bytes);
    /* A bound on what the operations will allocate for themselves. */
    size_t (*scratch_bytes)(tn_device *device, const tn_workload *workload);

    /* The host's side of a copy may be reused as soon as the call returns. */
    tn_status (*upload)(tn_device *device, void *to, const void *from, size_t bytes);
    tn_status (*download)(tn_device *device, void *to, const void *from, size_t bytes);
    tn_status (*zero)(tn_device *device, void *memory, size_t bytes);

    /* Has the effect of work(state). The caller promises that, on this device, work with one `key`
     * always makes the same calls with the same arguments, and none to release, upload or download;
     * only its first run may allocate. A backend may then replay a recording instead. */
    tn_status (*repeat)(tn_device *device, uint64_t key, tn_status (*work)(void *), void *state);

    tn_status (*embedding)(tn_device *, const tn_embedding_args *);
    tn_status (*embedding_backward)(tn_device *, const tn_embedding_args *,
                                    const tn_embedding_gradients *);
    tn_status (*norm)(tn_device *, const tn_norm_args *);
    tn_status (*norm_backward)(tn_device *, const tn_norm_args *, const tn_norm_gradients *);
    tn_status (*linear)(tn_device *, const tn_linear_args *);
    tn_status (*linear_backward)(tn_device *, const tn_linear_args *, const tn_linear_gradients *);
    tn_status (*rope)(tn_device *, const tn_rope_args *);
    tn_status (*attention)(tn_device *, const tn_attention_args *);
    tn_status (*attention_backward)(tn_device *, const tn_attention_args *,
                                    const tn_attention_gradients *);
    /* Forward alone if the gradients are NULL; otherwise forward and backward at once. */
    tn_status (*classifier)(tn_device *, const tn_classifier_args *,
                            const tn_classifier_gradients *);
    tn_status (*sample)(tn_device *, const tn_sample_args *);
    tn_status (*dpo)(tn_device *, const tn_dpo_args *);
    tn_status (*copy_rows)(tn_device *, const tn_copy_rows_args *);
    /* to += from, on `count` activations. */
    tn_status (*add)(tn_device *, void *to, const void *from, size_t count);
    /* *total += the sum of the squares. */
    tn_status (*sum_squares)(tn_device *, double *total, const float *values, size_t count);
    tn_status (*update)(tn_device *, const tn_update_args *);
    tn_status (*muon)(tn_device *, const tn_muon_args *);
    /* What that will allocate for itself. Only the shapes of the matrices are read. */
    size_t (*muon_bytes)(tn_device *, const tn_muon_args *);
};

#endif
