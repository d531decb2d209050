/* Setting up a model of the library's beside its oracle. */
#include "model/fixture.h"

#include "base/random.h"

#include <math.h>

tn_parameter *find_parameter(const tn_model *model, const char *name)
{
    for (size_t i = 0; i < model->parameter_count; i++)
        if (strcmp(model->parameters[i].name, name) == 0)
            return &model->parameters[i];
    tap_require(tn_fail(TN_ERROR_DATA, "the model has no %s", name));
    abort();
}

static tn_config config_of(const model_shape *shape)
{
    tn_config config = tn_config_of(shape->architecture);
    config.vocabulary = shape->vocabulary;
    config.context = shape->context;
    config.layers = shape->layers;
    config.width = shape->width;
    config.ffn = shape->ffn;
    config.heads = shape->heads;
    config.kv_heads = shape->kv_heads;
    config.head_size = shape->head_size;
    config.tied = shape->tied;
    config.ngrams = shape->ngrams;
    if (shape->sinusoidal)
        config.positions = TN_POSITIONS_SINUSOIDAL;
    if (shape->geglu)
        config.activation = TN_GELU_TANH;
    if (shape->gemma) {
        config.qk_norm = config.sandwich_norm = config.norm_plus_one = true;
        config.scaled_embeddings = true;
        config.attention_scalar = 50;
        config.rope_scaling.linear_factor = 3;
        config.window = 3;
        config.global_every = 2;
        config.window_position_base = 50;
    }
    if (shape->nope) {
        config.nope_every = 2;
        config.qkv_bias = config.attention_out_bias = true;
    }
    return config;
}

/* The oracle's RoPE turns a head's channels i and i + half together. Moving those rows of the
 * queries and keys to 2i and 2i + 1 makes the same model under the interleaved pairing. */
static size_t oracle_row(const tn_config *config, const tn_parameter *parameter, size_t row)
{
    size_t size = config->head_size, channel = row % size;
    bool is_paired = strstr(parameter->name, ".qkv.") || strstr(parameter->name, ".query_norm.") ||
                     strstr(parameter->name, ".key_norm.");
    if (config->rope_pairing == TN_ROPE_HALVES || !is_paired ||
        row / size >= config->heads + config->kv_heads)
        return row;
    return row - channel + channel / 2 + (channel % 2 ? size / 2 : 0);
}

/* Stores some rows in a type, and gives the oracle the numbers as they then are. */
static void *store_rows(fixture *f, const tn_parameter *parameter, double *values, tn_range rows,
                        tn_dtype dtype)
{
    size_t size = tn_parameter_row_size(parameter), row_bytes = tn_dtype_bytes(dtype, size);
    char *stored = tap_allocate(rows.count, row_bytes);
    TN_FREED float *row = tap_allocate(size, sizeof *row);
    for (size_t i = 0; i < rows.count; i++) {
        double *own = values + oracle_row(&f->model->config, parameter, rows.start + i) * size;
        for (size_t j = 0; j < size; j++)
            row[j] = own[j];
        tn_convert(stored + i * row_bytes, dtype, row, TN_F32, size);
        tn_convert(row, TN_F32, stored + i * row_bytes, dtype, size);
        for (size_t j = 0; j < size; j++)
            own[j] = row[j];
    }
    if (tn_dtype_is_quantized(dtype)) /* what multiplies it is rounded to 16 bits */
        f->tolerance = fmax(f->tolerance, 5e-4);
    return stored;
}

/* The blocks end at no edge of a head or of the gates. */
static void set_parameter(fixture *f, oracle_parameter *source, storage how, void **memory)
{
    tn_parameter *parameter = find_parameter(f->model, source->name);
    if (tn_parameter_size(parameter) != source->count)
        tap_require(tn_fail(TN_ERROR_DATA, "%s has the wrong size", source->name));
    size_t size = tn_parameter_row_size(parameter), rows = source->count / size;
    size_t starts[] = {0, how.is_split ? rows / 2 - 1 : rows, rows - 3, rows};
    tn_value value = {0};
    for (size_t i = 0; i < (how.is_split ? TN_ROW_BLOCKS : 1); i++) {
        tn_dtype dtype = (how.dtype + i) % TN_DTYPE_COUNT;
        if (parameter->trains || size % tn_dtypes[dtype].block_size != 0)
            dtype = TN_F32;
        tn_range range = {starts[i], starts[i + 1] - starts[i]};
        memory[i] = store_rows(f, parameter, source->values, range, dtype);
        value.blocks[i] = (tn_row_block){{memory[i], dtype}, range.count};
    }
    tap_require(tn_model_set(f->model, parameter, value));
    if (!parameter->trains && parameter->group == TN_GROUP_MATRIX && f->model->device->is_host &&
        (parameter->value.blocks[0].matrix.data != memory[0] || parameter->gradient))
        tap_fail("%s is frozen, but was copied or has a gradient", parameter->name);
    if (tn_dtype_is_quantized(value.blocks[0].matrix.dtype) &&
        parameter->value.blocks[0].matrix.dtype != value.blocks[0].matrix.dtype)
        tap_fail("%s is frozen and quantized, but was widened", parameter->name);
}

fixture fixture_create(const model_shape *shape, tn_device *device, storage how)
{
    fixture f = {.oracle = oracle_create(shape),
                 .tolerance = device->precision == TN_PRECISION_BF16 ? 3e-2 : 1e-5};
    tn_config config = config_of(shape);
    config.rope_pairing = config.positions == TN_POSITIONS_ROPE ? how.rope_pairing : TN_ROPE_HALVES;
    tap_require(tn_model_create(&config, &f.model));
    if (how.frozen)
        tn_model_freeze(f.model, how.frozen);
    tap_require(tn_model_place(f.model, device));
    if (f.model->parameter_count != f.oracle.parameter_count)
        tap_require(tn_fail(TN_ERROR_DATA, "%s has %zu tensors, not %zu", shape->name,
                            f.model->parameter_count, f.oracle.parameter_count));

    f.blocks = tap_allocate(f.oracle.parameter_count * TN_ROW_BLOCKS, sizeof *f.blocks);
    for (size_t i = 0; i < f.oracle.parameter_count; i++)
        set_parameter(&f, &f.oracle.parameters[i], how, f.blocks + i * TN_ROW_BLOCKS);
    return f;
}

void fixture_release(fixture *f)
{
    tn_model_free(f->model);
    for (size_t i = 0; i < f->oracle.parameter_count * TN_ROW_BLOCKS; i++)
        free(f->blocks[i]);
    free(f->blocks);
    oracle_release(&f->oracle);
}

text make_text(const fixture *f, uint32_t number, size_t count, size_t target_count)
{
    size_t vocabulary = f->oracle.shape.vocabulary;
    text t = {.count = count, .target_count = target_count, .number = number};
    for (size_t i = 0; i < count; i++) {
        t.tokens[i] = tn_random(number, 2 * i) % vocabulary;
        t.targets[i] = tn_random(number, 2 * i + 1) % vocabulary;
        if (i + target_count < count)
            t.targets[i] = TN_NO_TARGET;
    }
    t.source_count = (7 * count + 3) % 11 + 1;
    for (size_t i = 0; i < CONTEXT; i++)
        t.source[i] = tn_random(~number, i) % vocabulary;
    return t;
}

tn_example example_of(const text *t)
{
    return (tn_example){t->tokens, t->targets,          t->count,
                        t->number, .source = t->source, .source_count = t->source_count};
}

tn_runner *make_runner(const fixture *f, tn_kv_cache *cache)
{
    tn_runner_options options = {ROW_LIMIT,         SEQUENCE_LIMIT,      cache,
                                 f->oracle.dropout, f->oracle.smoothing, f->recompute,
                                 f->saves_less};
    tn_runner *runner = NULL;
    tap_require(tn_runner_create(f->model, &options, &runner));
    return runner;
}

void fill_batch(tn_runner *runner, const text *texts, size_t count)
{
    tn_batch_clear(runner->batch);
    for (size_t i = 0; i < count; i++) {
        tn_example example = example_of(&texts[i]);
        tap_require(tn_batch_add(runner->batch, &example));
    }
}

void expect_close(const char *what, const float *actual, const double *expected, size_t count,
                  double tolerance)
{
    double magnitude = 0;
    for (size_t i = 0; i < count; i++)
        magnitude = fmax(magnitude, fabs(expected[i]));
    for (size_t i = 0; i < count; i++) {
        if (!(fabs(actual[i] - expected[i]) <= tolerance * magnitude)) {
            tap_fail("%s: [%zu] is %.9g, not %.9g (allowed: %.2g of %.3g)", what, i, actual[i],
                     expected[i], tolerance, magnitude);
            return;
        }
    }
}
