/* Writing GGUF, version 3, for llama.cpp:
 *
 *     "GGUF"  version:u32  tensor_count:u64  key_count:u64
 *     keys and values
 *     for each tensor: name, rank:u32, sizes:u64 (innermost first), type:u32, offset:u64
 *     the tensors, each starting at a multiple of 32 bytes */
#include "checkpoint/gguf.h"

#include "base/size.h"
#include "checkpoint/checkpoint_layout.h"
#include "checkpoint/source.h"

enum {
    VERSION = 3,
    KEY_COUNT_OFFSET = 16,
    ALIGNMENT = 32,
};

static const struct {
    uint32_t tensor, file;
} type_codes[] = {[TN_F32] = {0, 0}, [TN_F16] = {1, 1}, [TN_Q8_0] = {8, 7}, [TN_BF16] = {30, 32}};

static const layer_names gpt2_names = {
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

/* llama.cpp rotates neighbouring channels together, where we pair i with i + head_size / 2. */
static const layer_names llama_names = {
    .tokens = "token_embd",
    .blocks = "blk",
    .norm = "output_norm",
    .head = "output",
    .attention_norm = "attn_norm",
    .qkv = {"attn_q", "attn_k", "attn_v"},
    .attention_out = "attn_output",
    .mlp_norm = "ffn_norm",
    .mlp_in = {"ffn_gate", "ffn_up"},
    .mlp_out = "ffn_down",
    .paired = true,
};

static void set_model(gguf_header *header, const tn_config *config, tn_architecture family)
{
    const char *name = tn_architecture_names[family];
    gguf_set_text(header, "general", "architecture", tn_span_of(name));
    gguf_set_count(header, name, "context_length", config->context);
    gguf_set_count(header, name, "block_count", config->layers);
    gguf_set_count(header, name, "embedding_length", config->width);
    gguf_set_count(header, name, "feed_forward_length", config->ffn);
    gguf_set_count(header, name, "attention.head_count", config->heads);
    if (family == TN_GPT2) {
        gguf_set_real(header, name, "attention.layer_norm_epsilon", config->norm_epsilon);
        return;
    }
    gguf_set_real(header, name, "attention.layer_norm_rms_epsilon", config->norm_epsilon);
    gguf_set_count(header, name, "attention.head_count_kv", config->kv_heads);
    gguf_set_count(header, name, "attention.key_length", config->head_size);
    gguf_set_count(header, name, "attention.value_length", config->head_size);
    gguf_set_count(header, name, "rope.dimension_count", config->head_size);
    gguf_set_real(header, name, "rope.freq_base", config->position_base);
}

static tn_dtype type_of(const conversion *job, const model_slice *slice)
{
    if (slice->is_vector)
        return TN_F32;
    return checkpoint_type(job->source->model, slice->parameter, job->target->dtype);
}

static size_t bytes_of(const conversion *job, const model_slice *slice)
{
    return tn_dtype_bytes(type_of(job, slice), slice->rows * slice->columns);
}

static void describe_tensors(gguf_header *header, const conversion *job, const slice_list *list)
{
    size_t offset = 0;
    for (size_t i = 0; i < list->count; i++) {
        const model_slice *slice = &list->slices[i];
        tn_shape shape = slice_shape(slice);
        gguf_put_string(header, tn_span_of(slice->name));
        gguf_put_u32(header, (uint32_t)shape.rank);
        for (size_t axis = shape.rank; axis-- > 0;)
            gguf_put_u64(header, shape.sizes[axis]);
        gguf_put_u32(header, type_codes[type_of(job, slice)].tensor);
        gguf_put_u64(header, offset);
        offset += tn_round_up(bytes_of(job, slice), ALIGNMENT);
    }
}

static tn_status make_header(gguf_header *header, const conversion *job, tn_architecture family,
                             const slice_list *list)
{
    const tn_config *config = &job->source->model->config;
    gguf_put_bytes(header, "GGUF", 4);
    gguf_put_u32(header, VERSION);
    gguf_put_u64(header, list->count);
    gguf_put_u64(header, 0);
    set_model(header, config, family);
    gguf_set_count(header, "general", "file_type", type_codes[job->target->dtype].file);
    gguf_set_count(header, "general", "quantization_version", 2);
    TN_TRY(gguf_set_tokenizer(header, job->source->vocab, config->vocabulary));
    describe_tensors(header, job, list);
    TN_TRY(header->status);
    tn_store_u64(header->bytes.data + KEY_COUNT_OFFSET, header->key_count);
    return TN_OK;
}

static tn_status pad_after(tn_output *output, size_t bytes)
{
    static const char zeros[ALIGNMENT];
    return tn_output_write(output, zeros, tn_round_up(bytes, ALIGNMENT) - bytes);
}

tn_status gguf_write(const conversion *job)
{
    const tn_model *model = job->source->model;
    tn_architecture family;
    TN_TRY(family_of(&model->config, "GGUF", &family));
    if (family == TN_GPT2 && model->config.activation != TN_GELU_TANH)
        return tn_fail(TN_ERROR_UNSUPPORTED,
                       "GGUF cannot express a gpt2 with any activation but the tanh GELU");
    TN_SCOPED(slice_list) list = {0};
    TN_SCOPED(gguf_header) header = {0};
    TN_OWNED(tn_output) *output = NULL;
    TN_TRY(slices_of_model(model, family == TN_LLAMA ? &llama_names : &gpt2_names, &list));
    TN_TRY(make_header(&header, job, family, &list));
    TN_TRY(tn_output_create(job->target->path, &output));
    TN_TRY(tn_output_write(output, header.bytes.data, header.bytes.size));
    TN_TRY(pad_after(output, header.bytes.size));
    for (size_t i = 0; i < list.count; i++) {
        TN_TRY(write_slice(job, &list.slices[i], type_of(job, &list.slices[i]), output, NULL));
        TN_TRY(pad_after(output, bytes_of(job, &list.slices[i])));
    }
    return tn_output_commit(output);
}
