/* The table of model families. A family that needs no new arithmetic is one more row. */
#include "checkpoint/family.h"

/* GPT-2's layers are Conv1D, whose matrices are the transposes of nn.Linear's. */
static const tensor_names gpt2_hugging_face_tensors = {
    .tokens = "transformer.wte",
    .positions = "transformer.wpe",
    .blocks = "transformer.h",
    .norm = "transformer.ln_f",
    .head = "lm_head",
    .attention_norm = "ln_1",
    .qkv = {"attn.c_attn"},
    .attention_out = "attn.c_proj",
    .mlp_norm = "ln_2",
    .mlp_in = {"mlp.c_fc"},
    .mlp_out = "mlp.c_proj",
    .transposed = true,
    .always_biased = true,
};

static const tensor_names gpt2_gguf_tensors = {
    .tokens = "token_embd",
    .positions = "position_embd",
    .blocks = "blk",
    .norm = "output_norm",
    .head = "output",
    .attention_norm = "attn_norm",
    .qkv = {"attn_qkv"},
    .attention_out = "attn_output",
    .mlp_norm = "ffn_norm",
    .mlp_in = {"ffn_up"},
    .mlp_out = "ffn_down",
    .always_biased = true,
};

/* The other families are variations on Llama. A name is used only if the model has that layer. */
#define LLAMA_HUGGING_FACE_TENSORS                                                                 \
    .tokens = "model.embed_tokens", .blocks = "model.layers", .norm = "model.norm",                \
    .head = "lm_head", .attention_norm = "input_layernorm",                                        \
    .qkv = {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"},                           \
    .query_norm = "self_attn.q_norm", .key_norm = "self_attn.k_norm",                              \
    .attention_out = "self_attn.o_proj", .mlp_in = {"mlp.gate_proj", "mlp.up_proj"},               \
    .mlp_out = "mlp.down_proj"

static const tensor_names llama_hugging_face_tensors = {
    LLAMA_HUGGING_FACE_TENSORS,
    .mlp_norm = "post_attention_layernorm",
};

static const tensor_names gemma3_hugging_face_tensors = {
    LLAMA_HUGGING_FACE_TENSORS,
    .attention_out_norm = "post_attention_layernorm",
    .mlp_norm = "pre_feedforward_layernorm",
    .mlp_out_norm = "post_feedforward_layernorm",
    .norm_plus_one = true,
};

#define GGUF_TENSORS                                                                               \
    .tokens = "token_embd", .blocks = "blk", .norm = "output_norm", .head = "output",              \
    .attention_norm = "attn_norm", .qkv = {"attn_q", "attn_k", "attn_v"},                          \
    .query_norm = "attn_q_norm", .key_norm = "attn_k_norm", .attention_out = "attn_output",        \
    .attention_out_norm = "post_attention_norm", .mlp_norm = "ffn_norm",                           \
    .mlp_in = {"ffn_gate", "ffn_up"}, .mlp_out = "ffn_down", .mlp_out_norm = "post_ffw_norm"

/* In GGUF, Gemma's norms have had their 1 added. */
static const tensor_names gguf_tensors = {GGUF_TENSORS};
static const tensor_names llama_gguf_tensors = {GGUF_TENSORS, .rope_divisors = "rope_freqs"};

/* clang-format off */
#define HUGGING_FACE_KEYS                                                                          \
    {"vocab_size", "vocabulary"},                                                                  \
    {"max_position_embeddings", "context"},                                                        \
    {"num_hidden_layers", "layers"},                                                               \
    {"hidden_size", "width"},                                                                      \
    {"intermediate_size", "ffn"},                                                                  \
    {"num_attention_heads", "heads"},                                                              \
    {"num_key_value_heads", "kv-heads"},                                                           \
    {"head_dim", "head-size"},                                                                     \
    {"rms_norm_eps", "norm-epsilon"},                                                              \
    {"rope_theta", "position-base"}

#define ATTENTION_BIAS_KEYS                                                                        \
    {"attention_bias", "qkv-bias"},                                                                \
    {"attention_bias", "attention-out-bias", .is_synonym = true}

#define QWEN_WINDOW_KEYS                                                                           \
    {"sliding_window", "window"},                                                                  \
    {"max_window_layers", "window-from"}

/* Without rope.scaling.type, llama.cpp takes the scaling to be linear. */
#define GGUF_KEYS                                                                                  \
    {"context_length", "context"},                                                                 \
    {"block_count", "layers"},                                                                     \
    {"embedding_length", "width"},                                                                 \
    {"feed_forward_length", "ffn"},                                                                \
    {"attention.head_count", "heads"},                                                             \
    {"attention.layer_norm_rms_epsilon", "norm-epsilon"},                                          \
    {"attention.head_count_kv", "kv-heads"},                                                       \
    {"attention.key_length", "head-size"},                                                         \
    {"attention.value_length", "head-size"},                                                       \
    {"rope.dimension_count", "head-size"},                                                         \
    {"rope.freq_base", "position-base"},                                                           \
    {"rope.scaling.factor", "rope-linear-factor", .is_optional = true}
/* clang-format on */

static const family_key gguf_keys[] = {GGUF_KEYS, {0}};

/* The keys for Llama 3's scaling are ours. llama.cpp ignores them, and reads rope_freqs. */
static const family_key llama_gguf_keys[] = {
    GGUF_KEYS,
    {"rope.llama3.factor", "rope-llama3-factor", .is_optional = true},
    {"rope.llama3.low_freq_factor", "rope-llama3-low", .is_optional = true},
    {"rope.llama3.high_freq_factor", "rope-llama3-high", .is_optional = true},
    {"rope.llama3.original_context_length", "rope-llama3-context", .is_optional = true},
    {0},
};

static const family_constant llama_constants[] = {
    {"hidden_act", "\"silu\"", true},
    {"rope_interleaved", "false"},
    {0},
};

static void derive_qwen2(tn_config *config)
{
    config->head_size = config->width / config->heads;
}

/* GGUF has no key for the scale. llama.cpp knows the 27B model's by its 62 layers. */
static void derive_gemma3(tn_config *config)
{
    config->attention_scalar =
        config->layers == 62 ? config->width / config->heads : config->head_size;
}

const model_family model_families[] = {
    {
        .name = "gpt2",
        .architecture = TN_GPT2,
        .settings = (const family_setting[]){{"vocabulary", "50257"},
                                             {"context", "1024"},
                                             {"layers", "12"},
                                             {"width", "768"},
                                             {"heads", "12"},
                                             {0}},
        .hugging_face.class_name = "GPT2LMHeadModel",
        .hugging_face.keys = (const family_key[]){{"activation_function", "activation"},
                                                  {"vocab_size", "vocabulary"},
                                                  {"n_positions", "context"},
                                                  {"n_layer", "layers"},
                                                  {"n_embd", "width"},
                                                  {"n_inner", "ffn"},
                                                  {"n_head", "heads"},
                                                  {"layer_norm_epsilon", "norm-epsilon"},
                                                  {"tie_word_embeddings", "tied"},
                                                  {"max_position_embeddings", "context", true},
                                                  {"num_hidden_layers", "layers", true},
                                                  {"hidden_size", "width", true},
                                                  {"num_attention_heads", "heads", true},
                                                  {0}},
        .hugging_face.constants =
            (const family_constant[]){{"scale_attn_weights", "true"},
                                      {"scale_attn_by_inverse_layer_idx", "false"},
                                      {"add_cross_attention", "false"},
                                      {0}},
        .hugging_face.tensors = &gpt2_hugging_face_tensors,
        .gguf.architecture = "gpt2",
        .gguf.keys = (const family_key[]){{"context_length", "context"},
                                          {"block_count", "layers"},
                                          {"embedding_length", "width"},
                                          {"feed_forward_length", "ffn"},
                                          {"attention.head_count", "heads"},
                                          {"attention.layer_norm_epsilon", "norm-epsilon"},
                                          {0}},
        .gguf.tensors = &gpt2_gguf_tensors,
        .llmc_tensors = &gpt2_gguf_tensors, /* the same slices; its files have no names */
    },
    {
        .name = "llama",
        .architecture = TN_LLAMA,
        .settings = (const family_setting[]){{"vocabulary", "32000"},
                                             {"context", "2048"},
                                             {"layers", "32"},
                                             {"width", "4096"},
                                             {"ffn", "11008"},
                                             {"heads", "32"},
                                             {"norm-epsilon", "1e-6"},
                                             {0}},
        .hugging_face.class_name = "LlamaForCausalLM",
        .hugging_face.keys = (const family_key[]){HUGGING_FACE_KEYS,
                                                  ATTENTION_BIAS_KEYS,
                                                  {"mlp_bias", "linear-bias"},
                                                  {"tie_word_embeddings", "tied"},
                                                  {0}},
        .hugging_face.constants = llama_constants,
        .hugging_face.tensors = &llama_hugging_face_tensors,
        .hugging_face.needs_whole_heads = true,
        .gguf.architecture = "llama",
        .gguf.keys = llama_gguf_keys,
        .gguf.has_optional_biases = true,
        .gguf.tensors = &llama_gguf_tensors,
        .gguf.rope_pairing = TN_ROPE_INTERLEAVED,
    },
    {
        .name = "mistral",
        .architecture = TN_LLAMA,
        .settings = (const family_setting[]){{"vocabulary", "32000"},
                                             {"context", "131072"},
                                             {"layers", "32"},
                                             {"width", "4096"},
                                             {"ffn", "14336"},
                                             {"heads", "32"},
                                             {"kv-heads", "8"},
                                             {"norm-epsilon", "1e-6"},
                                             {"window", "4096"},
                                             {0}},
        .hugging_face.class_name = "MistralForCausalLM",
        .hugging_face.keys = (const family_key[]){HUGGING_FACE_KEYS,
                                                  {"sliding_window", "window"},
                                                  {"tie_word_embeddings", "tied"},
                                                  {0}},
        .hugging_face.constants = llama_constants,
        .hugging_face.tensors = &llama_hugging_face_tensors,
        .gguf.architecture = "llama",
        .gguf.keys = llama_gguf_keys,
        .gguf.has_optional_biases = true,
        .gguf.tensors = &llama_gguf_tensors,
        .gguf.rope_pairing = TN_ROPE_INTERLEAVED,
    },
    {
        .name = "qwen2",
        .architecture = TN_LLAMA,
        .settings = (const family_setting[]){{"vocabulary", "151936"},
                                             {"context", "32768"},
                                             {"layers", "32"},
                                             {"width", "4096"},
                                             {"ffn", "22016"},
                                             {"heads", "32"},
                                             {"kv-heads", "32"},
                                             {"norm-epsilon", "1e-6"},
                                             {"window", "4096"},
                                             {"window-from", "28"},
                                             {"qkv-bias", "true"},
                                             {0}},
        .hugging_face.class_name = "Qwen2ForCausalLM",
        .hugging_face.keys =
            (const family_key[]){
                HUGGING_FACE_KEYS, QWEN_WINDOW_KEYS, {"tie_word_embeddings", "tied"}, {0}},
        .hugging_face.constants = llama_constants,
        .hugging_face.tensors = &llama_hugging_face_tensors,
        .hugging_face.has_layer_types = true,
        .hugging_face.has_window_switch = true,
        .gguf.architecture = "qwen2",
        .gguf.keys = gguf_keys,
        .gguf.derive = derive_qwen2,
        .gguf.tensors = &gguf_tensors,
    },
    {
        .name = "qwen3",
        .architecture = TN_LLAMA,
        .settings = (const family_setting[]){{"vocabulary", "151936"},
                                             {"context", "32768"},
                                             {"layers", "32"},
                                             {"width", "4096"},
                                             {"ffn", "22016"},
                                             {"heads", "32"},
                                             {"kv-heads", "32"},
                                             {"norm-epsilon", "1e-6"},
                                             {"window", "4096"},
                                             {"window-from", "28"},
                                             {"head-size", "128"},
                                             {"qk-norm", "true"},
                                             {0}},
        .hugging_face.class_name = "Qwen3ForCausalLM",
        .hugging_face.keys = (const family_key[]){HUGGING_FACE_KEYS,
                                                  ATTENTION_BIAS_KEYS,
                                                  QWEN_WINDOW_KEYS,
                                                  {"tie_word_embeddings", "tied"},
                                                  {0}},
        .hugging_face.constants = llama_constants,
        .hugging_face.tensors = &llama_hugging_face_tensors,
        .hugging_face.has_layer_types = true,
        .hugging_face.has_window_switch = true,
        .gguf.architecture = "qwen3",
        .gguf.keys = gguf_keys,
        .gguf.tensors = &gguf_tensors,
    },
    {
        .name = "smollm3",
        .architecture = TN_LLAMA,
        .settings = (const family_setting[]){{"vocabulary", "128256"},
                                             {"context", "32768"},
                                             {"layers", "36"},
                                             {"width", "2048"},
                                             {"ffn", "11008"},
                                             {"heads", "16"},
                                             {"kv-heads", "4"},
                                             {"norm-epsilon", "1e-6"},
                                             {"position-base", "2e6"},
                                             {"tied", "true"},
                                             {"nope-every", "4"},
                                             {0}},
        .hugging_face.class_name = "SmolLM3ForCausalLM",
        .hugging_face.keys =
            (const family_key[]){HUGGING_FACE_KEYS,
                                 ATTENTION_BIAS_KEYS,
                                 {"mlp_bias", "linear-bias"},
                                 {"no_rope_layer_interval", "nope-every", .is_optional = true},
                                 {"tie_word_embeddings", "tied"},
                                 {0}},
        .hugging_face.constants = llama_constants,
        .hugging_face.tensors = &llama_hugging_face_tensors,
        .hugging_face.has_no_rope_layers = true,
        .gguf.architecture = "smollm3",
        .gguf.keys = gguf_keys,
        .gguf.tensors = &gguf_tensors,
        .gguf.rope_pairing = TN_ROPE_INTERLEAVED,
    },
    {
        .name = "gemma3_text",
        .architecture = TN_LLAMA,
        .settings = (const family_setting[]){{"vocabulary", "262208"},
                                             {"context", "131072"},
                                             {"layers", "26"},
                                             {"width", "2304"},
                                             {"ffn", "9216"},
                                             {"heads", "8"},
                                             {"kv-heads", "4"},
                                             {"head-size", "256"},
                                             {"norm-epsilon", "1e-6"},
                                             {"position-base", "1e6"},
                                             {"tied", "true"},
                                             {"activation", "gelu-tanh"},
                                             {"gated", "true"},
                                             {"scaled-embeddings", "true"},
                                             {"qk-norm", "true"},
                                             {"sandwich-norm", "true"},
                                             {"norm-plus-one", "true"},
                                             {"attention-scalar", "256"},
                                             {"window", "4096"},
                                             {"global-every", "6"},
                                             {"window-position-base", "10000"},
                                             {0}},
        .hugging_face.class_name = "Gemma3ForCausalLM",
        .hugging_face.keys =
            (const family_key[]){
                HUGGING_FACE_KEYS,
                ATTENTION_BIAS_KEYS,
                {"query_pre_attn_scalar", "attention-scalar", .is_optional = true},
                {"sliding_window", "window", .is_optional = true},
                {"sliding_window_pattern", "global-every", .is_optional = true},
                {"rope_local_base_freq", "window-position-base", .is_optional = true},
                {"tie_word_embeddings", "tied"},
                {0}},
        .hugging_face.constants =
            (const family_constant[]){{"hidden_activation", "\"gelu_pytorch_tanh\"", true}, {0}},
        .hugging_face.tensors = &gemma3_hugging_face_tensors,
        .hugging_face.has_layer_types = true,
        .hugging_face.has_rope_per_layer_type = true,
        .hugging_face.needs_whole_heads = true,
        .gguf.architecture = "gemma3",
        .gguf.keys =
            (const family_key[]){
                GGUF_KEYS,
                {"attention.sliding_window", "window", .is_optional = true},
                {"attention.sliding_window_pattern", "global-every", .is_optional = true},
                {"rope.freq_base_swa", "window-position-base", .is_optional = true},
                {0}},
        .gguf.derive = derive_gemma3,
        .gguf.tensors = &gguf_tensors,
    },
    {0},
};
