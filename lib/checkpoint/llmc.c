/* llm.c's model files: GPT-2, with no tokenizer.
 *
 * A header of 256 int32, then the parameters, all in one type: tokens (padded with rows of zeros),
 * positions, each of a block's twelve parameters for all layers in turn, and the last norm. */
#include "checkpoint/source.h"

#include "base/memory.h"

typedef struct llmc_header {
    uint32_t magic, version, context, vocabulary, layers, heads, width, padded_vocabulary;
    uint32_t unused[248];
} llmc_header;

enum {
    MAGIC = 20240326,
    VERSION_F32 = 3,
    VERSION_BF16 = 5,
    VOCABULARY_MULTIPLE = 128,
    BLOCK_SLICES = 12,
};

/* The index'th slice in the file's order, from a list that has them block by block. */
static const model_slice *in_file_order(const slice_list *list, size_t layers, size_t index)
{
    if (index < 2 || index >= 2 + layers * BLOCK_SLICES)
        return &list->slices[index];
    return &list->slices[2 + (index - 2) % layers * BLOCK_SLICES + (index - 2) / layers];
}

static tn_status list_slices(const tn_model *model, const model_family *family,
                             const llmc_header *header, slice_list *list)
{
    TN_TRY(slices_of_model(model, family->llmc_tensors, TN_ROPE_HALVES, list));
    list->slices[0].padding = header->padded_vocabulary - header->vocabulary;
    return TN_OK;
}

bool llmc_recognises(tn_span file)
{
    return file.size >= sizeof(uint32_t) && tn_load_u32(file.data) == MAGIC;
}

static tn_status read_header(tn_source *source, const model_family *family, llmc_header *header)
{
    if (source->mapping.size < sizeof *header)
        return tn_fail(TN_ERROR_DATA, "truncated: this llm.c model ends within its header");
    memcpy(header, source->mapping.data, sizeof *header);
    if (header->version != VERSION_F32 && header->version != VERSION_BF16)
        return tn_fail(TN_ERROR_UNSUPPORTED, "an llm.c model of version %u; only 3 and 5 are read",
                       header->version);
    if (header->padded_vocabulary < header->vocabulary)
        return tn_fail(TN_ERROR_DATA, "damaged header: %u tokens are padded to %u",
                       header->vocabulary, header->padded_vocabulary);
    tn_config config;
    TN_TRY(family_config(family, &config));
    config.context = header->context;
    config.vocabulary = header->vocabulary;
    config.layers = header->layers;
    config.heads = header->heads;
    config.width = header->width;
    return source_set_config(source, &config);
}

tn_status llmc_open(tn_source *source)
{
    source->kind = "llm.c model";
    llmc_header header;
    TN_SCOPED(slice_list) list = {0};
    const model_family *family;
    TN_TRY(family_named("gpt2", &family));
    TN_TRY(read_header(source, family, &header));
    TN_TRY(list_slices(source->model, family, &header, &list));

    tn_dtype dtype = header.version == VERSION_F32 ? TN_F32 : TN_BF16;
    size_t count = source->model->weight_count + list.slices[0].padding * header.width;
    size_t expected = sizeof header + tn_dtype_bytes(dtype, count);
    if (source->mapping.size != expected)
        return tn_fail(TN_ERROR_DATA,
                       "%s: this llm.c model has %zu bytes, but its header needs %zu",
                       source->mapping.size < expected ? "truncated" : "damaged",
                       source->mapping.size, expected);
    const char *data = source->mapping.data + sizeof header;
    for (size_t i = 0; i < list.count; i++) {
        const model_slice *slice = in_file_order(&list, header.layers, i);
        source_set_slice(source, slice, (tn_matrix){data, dtype});
        data += tn_dtype_bytes(dtype, (slice->rows + slice->padding) * slice->columns);
    }
    return TN_OK;
}

static const char *unlike_llmc(const model_family *family, const tn_config *config)
{
    if (!family->llmc_tensors)
        return "any architecture but gpt2";
    if (config->activation != TN_GELU_TANH)
        return "any activation but the tanh GELU";
    if (!config->tied)
        return "an untied head";
    if (config->ffn != 4 * config->width)
        return "a feed-forward layer that is not four times the width";
    if ((float)config->norm_epsilon != 1e-5f)
        return "a norm epsilon other than 1e-5";
    return NULL;
}

tn_status llmc_write(const conversion *job)
{
    const tn_config *config = &job->source->model->config;
    tn_dtype dtype = job->target->dtype;
    const model_family *family;
    TN_TRY(family_of(config, "llm.c", &family));
    const char *obstacle = unlike_llmc(family, config);
    if (obstacle)
        return tn_fail(TN_ERROR_UNSUPPORTED, "llm.c cannot express %s", obstacle);
    if (dtype != TN_F32 && dtype != TN_BF16)
        return tn_fail(TN_ERROR_UNSUPPORTED,
                       "llm.c cannot express any type but f32 and bf16; use `dtype`");

    llmc_header header = {
        .magic = MAGIC,
        .version = dtype == TN_F32 ? VERSION_F32 : VERSION_BF16,
        .context = (uint32_t)config->context,
        .vocabulary = (uint32_t)config->vocabulary,
        .layers = (uint32_t)config->layers,
        .heads = (uint32_t)config->heads,
        .width = (uint32_t)config->width,
        .padded_vocabulary = (uint32_t)tn_round_up(config->vocabulary, VOCABULARY_MULTIPLE),
    };
    TN_SCOPED(slice_list) list = {0};
    TN_OWNED(tn_output) *output = NULL;
    TN_TRY(list_slices(job->source->model, family, &header, &list));
    TN_TRY(tn_output_create(job->target->path, &output));
    TN_TRY(tn_output_write(output, &header, sizeof header));
    for (size_t i = 0; i < list.count; i++)
        TN_TRY(write_slice(job, in_file_order(&list, config->layers, i), dtype, output, NULL));
    return tn_output_commit(output);
}
