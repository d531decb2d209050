/* Whole models in double precision, forward only, put together from the references. */
#include "model/oracle.h"

#include "base/memory.h"
#include "base/random.h"
#include "reference/reference.h"
#include "reference/tap.h"

#include <assert.h>
#include <math.h>
#include <stdio.h>

typedef struct design {
    tn_norm_kind norm;
    tn_activation activation;
    bool rope, biases, qkv_bias, head_bias, embedding_dropout;
    bool of_2017; /* an encoder, norms last, scaled embeddings, no dropout inside attention */
    bool value_embeddings; /* and no dropout inside attention */
} design;

static const design designs[] = {
    [TN_GPT2] = {TN_LAYER_NORM, TN_GELU_TANH, .biases = true, .qkv_bias = true,
                 .embedding_dropout = true},
    [TN_QUADTRIX] = {TN_LAYER_NORM, TN_RELU, .biases = true, .head_bias = true},
    [TN_LLAMA] = {TN_RMS_NORM, TN_SILU, .rope = true},
    [TN_ENCDEC] = {TN_LAYER_NORM, TN_RELU, .biases = true, .qkv_bias = true,
                   .embedding_dropout = true, .of_2017 = true},
    [TN_SPEEDRUN] = {TN_RMS_NORM, TN_SILU, .rope = true, .value_embeddings = true},
};

/* The layers outside the blocks are in block -1. The encoder's blocks are numbered from here. */
enum {
    ENCODER = 100
};

static void name_parameter(char name[48], int block, const char *layer, const char *suffix)
{
    if (block < 0)
        snprintf(name, 48, "%s.%s", layer, suffix);
    else if (block >= ENCODER)
        snprintf(name, 48, "encoder.blocks.%d.%s.%s", block - ENCODER, layer, suffix);
    else
        snprintf(name, 48, "blocks.%d.%s.%s", block, layer, suffix);
}

/* NULL if the model has no such parameter. */
static double *find(const oracle *model, int block, const char *layer, const char *suffix)
{
    char name[48];
    name_parameter(name, block, layer, suffix);
    for (size_t i = 0; i < model->parameter_count; i++)
        if (strcmp(model->parameters[i].name, name) == 0)
            return model->parameters[i].values;
    return NULL;
}

static void declare(oracle *model, int block, const char *layer, const char *suffix, size_t count,
                    double mean, double deviation)
{
    assert(model->parameter_count < TN_COUNT(model->parameters));
    oracle_parameter *parameter = &model->parameters[model->parameter_count++];
    name_parameter(parameter->name, block, layer, suffix);
    parameter->count = count;
    parameter->values = tap_allocate(count, sizeof(double));
    for (size_t i = 0; i < count; i++) {
        float value = mean + deviation * tn_random_normal(model->parameter_count, i);
        parameter->values[i] = tn_bf16_to_float(tn_float_to_bf16(value));
    }
}

static void declare_linear(oracle *model, int block, const char *layer, size_t inputs,
                           size_t columns, bool has_bias)
{
    declare(model, block, layer, "weight", columns * inputs, 0, 0.8 / sqrt(inputs));
    if (has_bias)
        declare(model, block, layer, "bias", columns, 0, 0.2);
}

static void declare_norm(oracle *model, int block, const char *layer)
{
    declare(model, block, layer, "weight", model->shape.width, model->shape.gemma ? 0 : 1, 0.2);
    if (designs[model->shape.architecture].biases)
        declare(model, block, layer, "bias", model->shape.width, 0, 0.2);
}

static void declare_block(oracle *model, int block)
{
    const model_shape *shape = &model->shape;
    const design *d = &designs[shape->architecture];
    size_t width = shape->width, ffn = shape->ffn;
    declare_norm(model, block, "attention_norm");
    declare_linear(model, block, "qkv", width,
                   (shape->heads + 2 * shape->kv_heads) * shape->head_size,
                   d->qkv_bias || shape->nope);
    declare_linear(model, block, "attention_out", shape->heads * shape->head_size, width,
                   d->biases || shape->nope);
    if (d->value_embeddings)
        declare(model, block, "values", "weight",
                shape->vocabulary * shape->kv_heads * shape->head_size, 0, 0.5);
    if (shape->gemma) {
        declare(model, block, "query_norm", "weight", shape->head_size, 0, 0.2);
        declare(model, block, "key_norm", "weight", shape->head_size, 0, 0.2);
        declare_norm(model, block, "attention_out_norm");
        declare_norm(model, block, "mlp_out_norm");
    }
    if (d->of_2017 && block < ENCODER) {
        declare_norm(model, block, "cross_norm");
        declare_linear(model, block, "cross_query", width, shape->heads * shape->head_size, true);
        declare_linear(model, block, "cross_kv", width, 2 * shape->kv_heads * shape->head_size,
                       true);
        declare_linear(model, block, "cross_out", shape->heads * shape->head_size, width, true);
    }
    declare_norm(model, block, "mlp_norm");
    declare_linear(model, block, "mlp_in", width, d->activation == TN_SILU ? 2 * ffn : ffn,
                   d->biases);
    declare_linear(model, block, "mlp_out", ffn, width, d->biases);

    /* Keeps each unit well to one side of ReLU's kink, which rounding must not carry it over. */
    double *bias = find(model, block, "mlp_in", "bias");
    for (size_t i = 0; i < ffn && d->activation == TN_RELU; i++)
        bias[i] = i % 2 ? 3 : -3;

    /* Those biases add the same to every token. Normed in, they would make a source's tokens so
     * alike that the gradients of cross-attention's queries were mostly rounding. */
    double *weight = find(model, block, "mlp_out", "weight");
    for (size_t i = 0; i < width * ffn && d->of_2017; i++)
        weight[i] /= 4;
}

static double *make_position_table(const model_shape *shape, double base, double slowing)
{
    size_t width = shape->sinusoidal ? shape->width : shape->head_size, pairs = width / 2;
    double *table = tap_allocate(shape->context * width, sizeof *table);
    for (size_t position = 0; position < shape->context; position++) {
        double *row = table + position * width;
        for (size_t i = 0; i < pairs; i++) {
            double angle = position * pow(base, -2.0 * i / width) / slowing;
            row[shape->sinusoidal ? 2 * i : pairs + i] = sin(angle);
            row[shape->sinusoidal ? 2 * i + 1 : i] = cos(angle);
        }
    }
    return table;
}

oracle oracle_create(const model_shape *shape)
{
    const design *d = &designs[shape->architecture];
    oracle model = {.shape = *shape,
                    .position_table = make_position_table(shape, 10000, shape->gemma ? 3 : 1),
                    .window_table = make_position_table(shape, 50, 1)};
    size_t table_size = shape->vocabulary * shape->width;
    double deviation = d->of_2017 || shape->gemma ? 1 / sqrt(shape->width) : 0.3;
    declare(&model, -1, "tokens", "weight", table_size, 0, deviation);
    if (shape->ngrams.longest > 0)
        declare(&model, -1, "ngrams", "weight", shape->ngrams.rows * shape->width, 0, 0.3);
    if (d->of_2017 && !shape->tied)
        declare(&model, -1, "encoder.tokens", "weight", table_size, 0, deviation);
    for (size_t block = 0; block < shape->layers && d->of_2017; block++)
        declare_block(&model, ENCODER + block);
    if (!d->rope && !shape->sinusoidal)
        declare(&model, -1, "positions", "weight", shape->context * shape->width, 0, 0.3);
    for (size_t block = 0; block < shape->layers; block++)
        declare_block(&model, block);
    if (!d->of_2017)
        declare_norm(&model, -1, "norm");
    if (!shape->tied)
        declare_linear(&model, -1, "head", shape->width, shape->vocabulary, false);
    if (d->head_bias)
        declare(&model, -1, "head", "bias", shape->vocabulary, 0, 0.2);
    return model;
}

void oracle_release(oracle *model)
{
    for (size_t i = 0; i < model->parameter_count; i++)
        free(model->parameters[i].values);
    free(model->position_table);
    free(model->window_table);
}

/* One sequence on its way through the model. Each function below returns memory to be freed. */
typedef struct pass {
    const oracle *model;
    const model_shape *shape;
    const design *design;
    size_t rows;
    const uint32_t *tokens;
    const int32_t *positions;
    tn_dropout dropout;
    double *encoded; /* [source_rows, width], once the encoder has run */
    size_t source_rows;
} pass;

static tn_dropout next_site(pass *p)
{
    tn_dropout dropout = p->dropout;
    p->dropout.site++;
    return dropout;
}

static double *new_rows(const pass *p, size_t columns)
{
    return tap_allocate(p->rows * columns, sizeof(double));
}

/* As lmpipe-checkpoint(5) gives it. */
static size_t ngram_row(const pass *p, size_t position, size_t n)
{
    uint64_t x = 0;
    for (size_t back = 0; back < n; back++) {
        x += back <= position ? p->tokens[position - back] + 1 : 0;
        x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
        x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
        x ^= x >> 31;
    }
    return x % p->shape->ngrams.rows;
}

static void add_ngrams(const pass *p, double *x)
{
    size_t width = p->shape->width;
    const double *table = find(p->model, -1, "ngrams", "weight");
    for (size_t r = 0; r < p->rows; r++)
        for (size_t n = 2; n <= p->shape->ngrams.longest; n++)
            reference_add(x + r * width, table + ngram_row(p, r, n) * width, width);
}

static double *embed(pass *p, const char *table, const uint32_t *tokens)
{
    tn_embedding_args args = {.tokens = (const int32_t *)tokens,
                              .positions = p->positions,
                              .scale =
                                  p->design->of_2017 || p->shape->gemma ? sqrt(p->shape->width) : 1,
                              .dropout = next_site(p),
                              .rows = p->rows,
                              .width = p->shape->width};
    if (!p->design->embedding_dropout)
        args.dropout.rate = 0;
    embedding_tensors values = {new_rows(p, args.width), find(p->model, -1, table, "weight"),
                                p->shape->sinusoidal ? p->model->position_table
                                                     : find(p->model, -1, "positions", "weight")};
    reference_embedding(&args, &values);
    return values.y;
}

static double *normalize(const pass *p, int block, const char *layer, double *x)
{
    tn_norm_args args = {.kind = p->design->norm,
                         .epsilon = 1e-5f,
                         .weight_offset = p->shape->gemma,
                         .rows = p->rows,
                         .width = p->shape->width};
    norm_tensors values = {new_rows(p, args.width), x, find(p->model, block, layer, "weight"),
                           find(p->model, block, layer, "bias")};
    reference_norm(&args, &values);
    return values.y;
}

/* In place, on the heads that begin each row of `stride`. */
static void normalize_heads(const pass *p, double *weight, double *x, size_t heads, size_t stride)
{
    tn_norm_args args = {.kind = TN_RMS_NORM,
                         .epsilon = 1e-5f,
                         .weight_offset = 1,
                         .rows = heads,
                         .width = p->shape->head_size};
    for (size_t r = 0; r < p->rows; r++)
        reference_norm(&args, &(norm_tensors){x + r * stride, x + r * stride, weight});
}

static double *project(const pass *p, int block, const char *layer, double *x, tn_linear_args args)
{
    args.rows = p->rows;
    linear_tensors values = {new_rows(p, args.outputs), x, find(p->model, block, layer, "weight"),
                             find(p->model, block, layer, "bias")};
    reference_linear(&args, &values);
    return values.y;
}

/* `args` gives the strides and the mask. */
static double *attend(pass *p, int block, const char *out_layer, attention_tensors values,
                      size_t keys, tn_attention_args args)
{
    const model_shape *shape = p->shape;
    size_t q_width = shape->heads * shape->head_size;
    args.sequences = &(tn_sequence){0, p->rows, 0, keys};
    args.sequence_count = 1;
    args.heads = shape->heads;
    args.kv_heads = shape->kv_heads;
    args.head_size = shape->head_size;
    args.scale = tn_attention_scale(shape->gemma ? 50 : shape->head_size);
    args.dropout = next_site(p);
    if (p->design->of_2017 || p->design->value_embeddings)
        args.dropout.rate = 0;
    TN_FREED double *y = values.y = new_rows(p, q_width);
    reference_attention(&args, &values);
    tn_linear_args out = {.dropout = next_site(p), .inputs = q_width, .outputs = shape->width};
    return project(p, block, out_layer, y, out);
}

static double *self_attention(pass *p, int block, double *x)
{
    const model_shape *shape = p->shape;
    size_t q_width = shape->heads * shape->head_size, kv_width = shape->kv_heads * shape->head_size;
    size_t stride = q_width + 2 * kv_width;
    TN_FREED double *q =
        project(p, block, "qkv", x, (tn_linear_args){.inputs = shape->width, .outputs = stride});
    double *k = q + q_width, *v = k + kv_width;
    const double *table = find(p->model, block, "values", "weight");
    for (size_t r = 0; table && r < p->rows; r++)
        reference_add(v + r * stride, table + p->tokens[r] * kv_width, kv_width);

    if (shape->gemma) {
        normalize_heads(p, find(p->model, block, "query_norm", "weight"), q, shape->heads, stride);
        normalize_heads(p, find(p->model, block, "key_norm", "weight"), k, shape->kv_heads, stride);
    }
    size_t window = shape->gemma && block == 0 ? 3 : 0;
    if (p->design->rope && !(shape->nope && block == 1)) {
        const double *angles = window ? p->model->window_table : p->model->position_table;
        tn_rope_args rope = {.positions = p->positions,
                             .rows = p->rows,
                             .stride = stride,
                             .heads = shape->heads,
                             .head_size = shape->head_size};
        reference_rope(&rope, q, angles);
        rope.heads = shape->kv_heads;
        reference_rope(&rope, k, angles);
    }

    tn_attention_args args = {
        .causal = block < ENCODER, .window = window, .query_stride = stride, .key_stride = stride};
    return attend(p, block, "attention_out", (attention_tensors){NULL, q, k, v}, p->rows, args);
}

static double *cross_attention(pass *p, int block, double *x)
{
    const model_shape *shape = p->shape;
    size_t q_width = shape->heads * shape->head_size, kv_width = shape->kv_heads * shape->head_size;
    pass source = *p;
    source.rows = p->source_rows;
    TN_FREED double *q = project(p, block, "cross_query", x,
                                 (tn_linear_args){.inputs = shape->width, .outputs = q_width});
    TN_FREED double *k = project(&source, block, "cross_kv", p->encoded,
                                 (tn_linear_args){.inputs = shape->width, .outputs = 2 * kv_width});
    tn_attention_args args = {.query_stride = q_width, .key_stride = 2 * kv_width};
    return attend(p, block, "cross_out", (attention_tensors){NULL, q, k, k + kv_width}, source.rows,
                  args);
}

static double *mlp(pass *p, int block, double *x)
{
    size_t width = p->shape->width, ffn = p->shape->ffn;
    tn_linear_args in = {.activation = p->shape->geglu ? TN_GELU_TANH : p->design->activation,
                         .gated = p->design->activation == TN_SILU,
                         .inputs = width,
                         .outputs = ffn};
    tn_linear_args out = {.dropout = next_site(p), .inputs = ffn, .outputs = width};
    TN_FREED double *hidden = project(p, block, "mlp_in", x, in);
    return project(p, block, "mlp_out", hidden, out);
}

/* x + f(norm(x)), x + norm(f(norm(x))), or norm(x + f(x)). Frees x. */
static double *sublayer(pass *p, int block, const char *norm, double *(*f)(pass *, int, double *),
                        double *x)
{
    TN_FREED double *old = x;
    TN_FREED double *normal = p->design->of_2017 ? NULL : normalize(p, block, norm, old);
    TN_FREED double *sum = f(p, block, normal ? normal : old);
    if (p->shape->gemma) {
        TN_FREED double *output = sum;
        sum = normalize(p, block, f == mlp ? "mlp_out_norm" : "attention_out_norm", output);
    }
    reference_add(sum, old, p->rows * p->shape->width);
    return p->design->of_2017 ? normalize(p, block, norm, sum) : TN_TAKE(sum);
}

static double *run_stack(pass *p, int first_block, const char *table, const uint32_t *tokens)
{
    p->tokens = tokens;
    TN_FREED double *x = embed(p, table, tokens);
    add_ngrams(p, x);
    for (int block = first_block; block < first_block + (int)p->shape->layers; block++) {
        x = sublayer(p, block, "attention_norm", self_attention, x);
        if (p->encoded)
            x = sublayer(p, block, "cross_norm", cross_attention, x);
        x = sublayer(p, block, "mlp_norm", mlp, x);
    }
    return p->design->of_2017 ? TN_TAKE(x) : normalize(p, -1, "norm", x);
}

double oracle_run(const oracle *model, const tn_example *example, double *losses, double *logits)
{
    const model_shape *shape = &model->shape;
    size_t rows = example->count, longer = tn_max(rows, example->source_count);
    TN_FREED int32_t *positions = tap_allocate(longer, sizeof *positions);
    TN_FREED uint32_t *examples = tap_allocate(longer, sizeof *examples);
    for (size_t r = 0; r < longer; r++) {
        positions[r] = r;
        examples[r] = example->number;
    }
    tn_dropout dropout = {model->dropout, 0, &model->dropout_key, examples, positions};
    pass p = {model, shape, &designs[shape->architecture], .positions = positions, dropout};

    TN_FREED double *encoded = NULL;
    if (p.design->of_2017) {
        p.rows = p.source_rows = example->source_count;
        encoded =
            run_stack(&p, ENCODER, shape->tied ? "tokens" : "encoder.tokens", example->source);
    }
    p.encoded = encoded;
    p.rows = rows;
    TN_FREED double *normal = run_stack(&p, 0, "tokens", example->tokens);
    TN_FREED double *own_logits = new_rows(&p, shape->vocabulary);
    tn_classifier_args args = {.targets = example->targets,
                               .smoothing = model->smoothing,
                               .rows = rows,
                               .width = shape->width,
                               .vocabulary = shape->vocabulary};
    classifier_tensors values = {normal, find(model, -1, shape->tied ? "tokens" : "head", "weight"),
                                 find(model, -1, "head", "bias"), logits ? logits : own_logits,
                                 losses};
    return reference_classifier(&args, &values);
}
