/* Whole models in double precision, forward only, put together from the references.
 *
 * It shares no code with lib/model. All that the two must agree on is the parameters' names, and
 * the order in which dropout's sites are numbered. */
#ifndef MODEL_ORACLE_H
#define MODEL_ORACLE_H

#include "graph/batch.h"
#include "model/config.h"

typedef struct model_shape {
    const char *name;
    tn_architecture architecture;
    size_t vocabulary, context, layers, width, ffn, heads, kv_heads, head_size;
    bool tied;
    bool sinusoidal; /* in place of the architecture's positions */
    bool geglu;      /* in place of SwiGLU */
    /* As Gemma 3: QK-norm, norms on each sublayer's output, 1 + weight in all norms, scaled
     * embeddings, scores over sqrt(50), and linear RoPE scaling. Layer 0 has a window of 3, and a
     * RoPE base of 50 with no scaling. */
    bool gemma;
    bool nope; /* layer 1 has no RoPE, and attention but not the MLP has biases */
    tn_ngrams ngrams;
} model_shape;

typedef struct oracle_parameter {
    char name[48];
    size_t count;
    double *values; /* each is exact in bf16, so every device holds the same */
} oracle_parameter;

typedef struct oracle {
    model_shape shape;
    oracle_parameter parameters[72];
    size_t parameter_count;
    double *position_table; /* sinusoids or RoPE's angles */
    double *window_table;   /* the angles of a layer with a window */

    /* All zero but in training. */
    float dropout, smoothing;
    uint64_t dropout_key;
} oracle;

/* With random weights, large enough for every layer of the model to matter. */
oracle oracle_create(const model_shape *shape);
void oracle_release(oracle *model);

/* Runs one sequence, from position 0, after its source if there is an encoder, and returns the sum
 * of its losses. Fills `losses` [count] and `logits` [count, vocabulary], unless they are NULL. */
double oracle_run(const oracle *model, const tn_example *example, double *losses, double *logits);

#endif
