/* The architectures, and the rules that a configuration must meet. */
#include "model/config.h"

#include "base/size.h"
#include "model/config_table.h"

const char *const tn_architecture_names[] = {"gpt2",   "quadtrix", "llama",
                                             "encdec", "speedrun", NULL};

static const struct {
    tn_config config;
    tn_initialization initialization;
} architectures[] = {
    [TN_GPT2] = {{.norm = TN_LAYER_NORM,
                  .activation = TN_GELU_TANH,
                  .positions = TN_POSITIONS_LEARNED,
                  .norm_bias = true,
                  .qkv_bias = true,
                  .linear_bias = true,
                  .tied = true,
                  .embedding_dropout = true,
                  .attention_dropout = true},
                 {.scales_residuals = true}},
    [TN_QUADTRIX] = {{.norm = TN_LAYER_NORM,
                      .activation = TN_RELU,
                      .positions = TN_POSITIONS_LEARNED,
                      .norm_bias = true,
                      .linear_bias = true,
                      .head_bias = true,
                      .attention_dropout = true}},
    [TN_LLAMA] = {{.norm = TN_RMS_NORM,
                   .activation = TN_SILU,
                   .gated = true,
                   .positions = TN_POSITIONS_ROPE,
                   .attention_dropout = true},
                  {.scales_residuals = true}},
    [TN_ENCDEC] = {{.norm = TN_LAYER_NORM,
                    .activation = TN_RELU,
                    .positions = TN_POSITIONS_SINUSOIDAL,
                    .norm_bias = true,
                    .qkv_bias = true,
                    .linear_bias = true,
                    .embedding_dropout = true,
                    .scaled_embeddings = true,
                    .post_norm = true,
                    .has_encoder = true},
                   {.glorot = true, .scales_residuals = true}},
    [TN_SPEEDRUN] = {{.norm = TN_RMS_NORM,
                      .activation = TN_SILU,
                      .gated = true,
                      .positions = TN_POSITIONS_ROPE,
                      .value_embeddings = true,
                      .ngrams = {.longest = 2}},
                     {.scales_residuals = true}},
};

const char *const tn_norm_names[] = {"layer", "rms", NULL};
/* A checkpoint spells SiLU "swiglu", which says that it is gated too. */
const char *const tn_activation_names[] = {"identity", "relu",  "gelu-tanh", "gelu-erf",
                                           "swiglu",   "relu2", NULL};
const char *const tn_position_names[] = {"learned", "sinusoidal", "rotary", NULL};
const char *const tn_pairing_names[] = {"halves", "interleaved", NULL};

#define SHAPE_FIELD(type, name, ...) TN_##type##_FIELD(name, tn_config, __VA_ARGS__),
#define BLOCK_FIELD(type, name, help, ...) SHAPE_FIELD(type, name, __VA_ARGS__)
const tn_field tn_config_fields[] = {TN_CONFIG_TABLE(SHAPE_FIELD, BLOCK_FIELD){0}};

const tn_field *tn_config_field(const char *name)
{
    for (const tn_field *field = tn_config_fields; field->name; field++)
        if (strcmp(field->name, name) == 0)
            return field;
    return NULL;
}

tn_status tn_config_parse(const tn_field *field, const char *text, tn_config *config)
{
    TN_TRY(tn_field_parse(field, text, config));
    if (field->offset == offsetof(tn_config, architecture))
        *config = tn_config_of(config->architecture);
    if (field->offset == offsetof(tn_config, activation))
        config->gated = config->activation == TN_SILU;
    if (field->offset == offsetof(tn_config, linear_bias))
        config->attention_out_bias = config->linear_bias;
    return TN_OK;
}

bool tn_config_agree(const tn_field *field, const tn_config *one, const tn_config *other)
{
    return memcmp((const char *)one + field->offset, (const char *)other + field->offset,
                  tn_field_size(field)) == 0;
}

bool tn_config_stores(const tn_field *field, const tn_config *config)
{
    tn_config implied = tn_config_of(config->architecture);
    implied.gated = config->activation == TN_SILU;
    implied.attention_out_bias = config->linear_bias;
    return field - tn_config_fields < TN_STORED_CONFIG_FIELDS ||
           !tn_config_agree(field, config, &implied);
}

tn_initialization tn_initialization_of(tn_architecture architecture)
{
    return architectures[architecture].initialization;
}

tn_config tn_config_of(tn_architecture architecture)
{
    tn_config config = architectures[architecture].config;
    config.architecture = architecture;
    config.attention_out_bias = config.linear_bias;
    config.norm_epsilon = 1e-5;
    config.position_base = 10000;
    return config;
}

/* A gated MLP has three matrices where a plain one has two, so 8/3 gives it as many weights as 4.
 */
static size_t usual_ffn(const tn_config *config)
{
    return config->gated ? tn_round_up(config->width * 8 / 3, 32) : 4 * config->width;
}

static tn_status check_ranges(const tn_config *config)
{
    for (const tn_field *field = tn_config_fields; field->name; field++) {
        if (field->type != TN_FIELD_COUNT)
            continue;
        size_t value = *(const size_t *)((const char *)config + field->offset);
        if ((double)value < field->least || (double)value > field->most)
            return tn_fail(TN_ERROR_ARGUMENT, "%s is %zu, but must be from %.0f to %.0f",
                           field->name, value, field->least, field->most);
    }
    return TN_OK;
}

static bool is_multiple(size_t number, size_t of)
{
    return of > 0 && number % of == 0;
}

bool tn_layer_has_window(const tn_config *config, size_t layer)
{
    return config->window > 0 && layer >= config->window_from &&
           !is_multiple(layer + 1, config->global_every);
}

bool tn_layer_has_rope(const tn_config *config, size_t layer)
{
    return config->positions == TN_POSITIONS_ROPE && !is_multiple(layer + 1, config->nope_every);
}

/* Tries each value of `period`, a member of the configuration, until every layer has its flag. */
static bool fit_period(tn_config *config, size_t *period, bool (*has)(const tn_config *, size_t),
                       const bool *flags)
{
    for (*period = 0; *period <= config->layers; ++*period) {
        size_t layer = 0;
        while (layer < config->layers && has(config, layer) == flags[layer])
            layer++;
        if (layer == config->layers)
            return true;
    }
    return false;
}

bool tn_config_fit_windows(tn_config *config, const bool *has_window)
{
    config->window_from = 0;
    while (config->window_from < config->layers && !has_window[config->window_from])
        config->window_from++;
    if (config->window_from == config->layers) {
        config->window = config->window_from = 0;
        config->window_position_base = 0;
    }
    return fit_period(config, &config->global_every, tn_layer_has_window, has_window);
}

bool tn_config_fit_rope(tn_config *config, const bool *has_rope)
{
    return fit_period(config, &config->nope_every, tn_layer_has_rope, has_rope);
}

static void simplify_layer_patterns(tn_config *config)
{
    bool has_window[TN_LAYER_LIMIT] = {0}, has_rope[TN_LAYER_LIMIT] = {0};
    for (size_t i = 0; i < config->layers; i++) {
        has_window[i] = tn_layer_has_window(config, i);
        has_rope[i] = tn_layer_has_rope(config, i);
    }
    tn_config_fit_windows(config, has_window);
    tn_config_fit_rope(config, has_rope);
}

static tn_status check_attention(const tn_config *config)
{
    const tn_rope_scaling *scaling = &config->rope_scaling;
    if (scaling->llama3.factor > 0 &&
        (scaling->llama3.context == 0 || scaling->llama3.low >= scaling->llama3.high))
        return tn_fail(TN_ERROR_ARGUMENT, "llama3 RoPE scaling needs an original context, and a "
                                          "low frequency factor below the high one");
    if (config->window > 0 && config->has_encoder)
        return tn_fail(TN_ERROR_ARGUMENT, "a model with an encoder cannot have a sliding window");
    return TN_OK;
}

static tn_status check_tables(const tn_config *config)
{
    if (config->ngrams.longest == 1)
        return tn_fail(TN_ERROR_ARGUMENT, "ngrams is 1, but must be 0 or from 2 to %d",
                       TN_NGRAM_LIMIT);
    if (config->ngrams.longest > 0 && config->ngrams.rows == 0)
        return tn_fail(TN_ERROR_ARGUMENT, "n-gram embeddings need ngram-rows of at least 1");
    if (config->ngrams.longest > 0 && config->has_encoder)
        return tn_fail(TN_ERROR_ARGUMENT, "a model with an encoder cannot have n-gram embeddings");
    return TN_OK;
}

tn_status tn_config_complete(tn_config *config)
{
    if (config->head_size == 0 && config->heads > 0) {
        if (config->width % config->heads != 0)
            return tn_fail(TN_ERROR_ARGUMENT, "a width of %zu cannot be shared among %zu heads",
                           config->width, config->heads);
        config->head_size = config->width / config->heads;
    }
    if (config->kv_heads == 0)
        config->kv_heads = config->heads;
    if (config->ffn == 0)
        config->ffn = usual_ffn(config);

    if (config->head_size > TN_HEAD_SIZE_LIMIT)
        return tn_fail(TN_ERROR_ARGUMENT,
                       "heads of %zu channels are past the limit of %d; use more heads",
                       config->head_size, TN_HEAD_SIZE_LIMIT);
    TN_TRY(check_ranges(config));
    if (config->heads % tn_max(config->kv_heads, 1) != 0)
        return tn_fail(TN_ERROR_ARGUMENT, "%zu heads cannot be shared among %zu KV heads",
                       config->heads, config->kv_heads);
    if (config->activation == TN_SILU && !config->gated)
        return tn_fail(TN_ERROR_ARGUMENT, "swiglu is always gated");
    if (config->positions == TN_POSITIONS_ROPE && config->head_size % 2 != 0)
        return tn_fail(TN_ERROR_ARGUMENT,
                       "rotary positions need heads of an even size, and these have %zu channels",
                       config->head_size);
    TN_TRY(check_tables(config));
    simplify_layer_patterns(config);
    return check_attention(config);
}
