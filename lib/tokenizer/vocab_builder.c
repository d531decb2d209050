/* The vocabulary builder, which writes a tokenizer's binary form. */
#include "tokenizer/vocab_builder.h"

#include "tokenizer/lookup.h"

static const char *const usual_spellings[TN_USUAL_SPECIALS] = {
    [TN_END_OF_TEXT] = "<|endoftext|>",
    [TN_TURN_START] = "<|im_start|>",
    [TN_TURN_END] = "<|im_end|>",
};

tn_status tn_vocab_builder_add_token(tn_vocab_builder *builder, tn_span piece, unsigned flags)
{
    if (builder->pieces.size + piece.size > TN_VOCAB_BLOB_LIMIT)
        return tn_fail(TN_ERROR_DATA, "the tokenizer is larger than the limit of %d MiB",
                       TN_VOCAB_BLOB_LIMIT >> 20);
    uint32_t end = (uint32_t)(builder->pieces.size + piece.size);
    TN_TRY(tn_buffer_append(&builder->pieces, piece.data, piece.size));
    TN_TRY(tn_buffer_append(&builder->ends, &end, sizeof end));
    TN_TRY(tn_buffer_append(&builder->token_flags, &(uint8_t){(uint8_t)flags}, 1));
    builder->token_count++;
    return TN_OK;
}

tn_status tn_vocab_builder_add_merge(tn_vocab_builder *builder, tn_merge merge)
{
    return tn_buffer_append(&builder->merges, &merge, sizeof merge);
}

tn_status tn_vocab_builder_add_step(tn_vocab_builder *builder, tn_step step)
{
    return tn_buffer_print(&builder->steps, "%c%s%c", step.kind, step.pattern ? step.pattern : "",
                           0);
}

tn_status tn_vocab_builder_add_bytes(tn_vocab_builder *builder)
{
    for (int byte = 0; byte < 256; byte++)
        TN_TRY(tn_vocab_builder_add_token(builder, (tn_span){&(char){(char)byte}, 1}, 0));
    return TN_OK;
}

tn_status tn_vocab_builder_add_specials(tn_vocab_builder *builder)
{
    for (size_t i = 0; i < TN_USUAL_SPECIALS; i++)
        TN_TRY(tn_vocab_builder_add_token(builder, tn_span_of(usual_spellings[i]),
                                          TN_TOKEN_ADDED | TN_TOKEN_SPECIAL));
    return TN_OK;
}

tn_span tn_vocab_builder_piece(const tn_vocab_builder *builder, uint32_t id)
{
    const uint32_t *ends = (const uint32_t *)builder->ends.data;
    uint32_t start = id > 0 ? ends[id - 1] : 0;
    return (tn_span){builder->pieces.data + start, ends[id] - start};
}

uint32_t tn_vocab_builder_special(const tn_vocab_builder *builder, const char *spelling)
{
    for (uint32_t id = 0; id < builder->token_count; id++)
        if ((builder->token_flags.data[id] & TN_TOKEN_SPECIAL) &&
            tn_span_equal(tn_vocab_builder_piece(builder, id), tn_span_of(spelling)))
            return id;
    return TN_NO_TOKEN;
}

static uint32_t id_of(tn_optional_token token)
{
    return token.is_set ? token.id : TN_NO_TOKEN;
}

uint32_t tn_vocab_builder_end_of_text(const tn_vocab_builder *builder)
{
    static const char *const spellings[] = {"<|endoftext|>", "<|end_of_text|>", "</s>"};
    uint32_t id = TN_NO_TOKEN;
    for (size_t i = 0; i < TN_COUNT(spellings) && id == TN_NO_TOKEN; i++)
        id = tn_vocab_builder_special(builder, spellings[i]);
    return id != TN_NO_TOKEN ? id : id_of(builder->names[TN_EOS_TOKEN]);
}

static void find_specials(const tn_vocab_builder *builder, uint32_t specials[TN_SPECIAL_KINDS])
{
    uint32_t eos = id_of(builder->names[TN_EOS_TOKEN]);
    specials[TN_END_OF_TEXT] = tn_vocab_builder_end_of_text(builder);
    specials[TN_TURN_START] = tn_vocab_builder_special(builder, usual_spellings[TN_TURN_START]);
    specials[TN_TURN_END] = tn_vocab_builder_special(builder, usual_spellings[TN_TURN_END]);
    specials[TN_BEGIN_TEXT] = id_of(builder->begin_text);
    specials[TN_STOP] = eos != specials[TN_END_OF_TEXT] ? eos : TN_NO_TOKEN;
}

/* Only what the header does not imply. */
static tn_status find_names(const tn_vocab_builder *builder, const uint32_t *specials,
                            blob_names *names)
{
    uint32_t bos = id_of(builder->names[TN_BOS_TOKEN]);
    *names = blob_no_names();
    names->max_length = builder->max_length;
    names->bos = bos != specials[TN_BEGIN_TEXT] ? bos : TN_NO_TOKEN;
    names->pad = id_of(builder->names[TN_PAD_TOKEN]);
    names->unk = id_of(builder->names[TN_UNK_TOKEN]);
    if (names->unk < builder->token_count &&
        (builder->token_flags.data[names->unk] & TN_TOKEN_UNKNOWN))
        names->unk = TN_NO_TOKEN;
    for (size_t i = 0, count = 0; i < builder->stops.count; i++) {
        uint32_t id = builder->stops.data[i];
        bool is_known = id == specials[TN_STOP] || id == specials[TN_END_OF_TEXT] ||
                        id == specials[TN_TURN_END];
        for (size_t j = 0; j < count; j++)
            is_known = is_known || names->stops[j] == id;
        if (is_known)
            continue;
        if (count == BLOB_STOP_LIMIT)
            return tn_fail(TN_ERROR_DATA, "the model has more stop tokens than the limit of %d",
                           BLOB_STOP_LIMIT);
        names->stops[count++] = id;
    }
    return TN_OK;
}

/* Whether any step's letter is, or is not, among those given. */
static bool has_step(const tn_vocab_builder *builder, const char *letters, bool among)
{
    const tn_buffer *steps = &builder->steps;
    for (size_t at = 0; at < steps->size; at += strlen(steps->data + at) + 1)
        if ((strchr(letters, steps->data[at]) != NULL) == among)
            return true;
    return false;
}

static bool fits_version_1(const tn_vocab_builder *builder, const blob_header *header,
                           const blob_names *names)
{
    const uint8_t *flags = (const uint8_t *)builder->token_flags.data;
    for (size_t id = 0; id < builder->token_count; id++)
        if (flags[id] >= 2 * TN_TOKEN_LATE)
            return false;
    for (size_t kind = 0; kind < TN_SPECIAL_KINDS; kind++) {
        uint32_t id = header->specials[kind];
        if (id < builder->token_count && !(flags[id] & TN_TOKEN_SPECIAL))
            return false;
    }
    if (builder->flags >= TN_VOCAB_CHARACTERS &&
        (builder->flags > TN_VOCAB_CHARACTERS || builder->steps.size + builder->merges.size > 0))
        return false;
    blob_names none = blob_no_names();
    return !has_step(builder, "DGPR", false) && memcmp(names, &none, sizeof none) == 0;
}

/* If every added token is late and there is no normalizer, the flag changes nothing. */
static void clear_redundant_late_flags(tn_buffer *flags)
{
    for (size_t id = 0; id < flags->size; id++)
        if ((flags->data[id] & (TN_TOKEN_ADDED | TN_TOKEN_LATE)) == TN_TOKEN_ADDED)
            return;
    for (size_t id = 0; id < flags->size; id++)
        flags->data[id] &= ~TN_TOKEN_LATE;
}

tn_status tn_vocab_builder_finish(tn_vocab_builder *builder, tn_vocab **vocab)
{
    blob_header header = {
        .flags = builder->flags,
        .token_count = builder->token_count,
        .merge_count = builder->merges.size / sizeof(tn_merge),
        .piece_bytes = builder->pieces.size,
        .step_bytes = builder->steps.size,
        .template_bytes = builder->chat_template.size,
    };
    memcpy(header.magic, BLOB_MAGIC, sizeof header.magic);
    find_specials(builder, header.specials);
    if (!has_step(builder, "AUX", true))
        clear_redundant_late_flags(&builder->token_flags);
    blob_names names;
    TN_TRY(find_names(builder, header.specials, &names));
    header.version = fits_version_1(builder, &header, &names) ? 1 : 2;

    const tn_buffer *sections[] = {&builder->ends,   &builder->merges, &builder->token_flags,
                                   &builder->pieces, &builder->steps,  &builder->chat_template};
    const uint32_t first_start = 0;
    TN_SCOPED(tn_buffer) blob = {0};
    TN_TRY(tn_buffer_append(&blob, &header, sizeof header));
    TN_TRY(tn_buffer_append(&blob, &names, header.version > 1 ? sizeof names : 0));
    TN_TRY(tn_buffer_append(&blob, &first_start, sizeof first_start));
    for (size_t i = 0; i < TN_COUNT(sections); i++)
        TN_TRY(tn_buffer_append(&blob, tn_buffer_span(sections[i]).data, sections[i]->size));
    tn_store_u32(blob.data + offsetof(blob_header, crc), blob_crc(tn_buffer_span(&blob)));
    return tn_vocab_parse(tn_buffer_span(&blob), vocab);
}

void tn_vocab_builder_release(tn_vocab_builder *builder)
{
    tn_buffer *buffers[] = {&builder->ends,   &builder->token_flags, &builder->pieces,
                            &builder->merges, &builder->steps,       &builder->chat_template};
    for (size_t i = 0; i < TN_COUNT(buffers); i++)
        tn_buffer_release(buffers[i]);
    tn_ids_release(&builder->stops);
}

tn_status tn_vocab_after_training(const tn_vocab *model, const tn_vocab *data, tn_vocab **result)
{
    if (data->chat_template.size == 0 || tn_span_equal(data->chat_template, model->chat_template))
        return tn_vocab_parse(tn_vocab_blob(model), result);
    TN_SCOPED(tn_buffer) blob = {0};
    TN_TRY(tn_buffer_append(&blob, model->blob.data, model->blob.size - model->chat_template.size));
    TN_TRY(tn_buffer_append(&blob, data->chat_template.data, data->chat_template.size));
    blob_header *header = (blob_header *)blob.data;
    header->template_bytes = data->chat_template.size;
    uint32_t eos = tn_vocab_special(data, TN_STOP);
    if (eos != TN_NO_TOKEN && tn_vocab_is_special(model, eos))
        header->specials[TN_STOP] = eos;
    header->crc = blob_crc(tn_buffer_span(&blob));
    return tn_vocab_parse(tn_buffer_span(&blob), result);
}

tn_status tn_vocab_of_bytes(tn_vocab **vocab)
{
    TN_SCOPED(tn_vocab_builder) builder = {0};
    TN_TRY(tn_vocab_builder_add_bytes(&builder));
    TN_TRY(tn_vocab_builder_add_specials(&builder));
    return tn_vocab_builder_finish(&builder, vocab);
}
