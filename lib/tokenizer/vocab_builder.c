/* The vocabulary builder, which writes a tokenizer's binary form. */
#include "tokenizer/vocab_builder.h"

#include "tokenizer/blob.h"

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

static uint32_t find_special(const tn_vocab_builder *builder, tn_span spelling)
{
    for (uint32_t id = 0; id < builder->token_count; id++)
        if ((builder->token_flags.data[id] & TN_TOKEN_SPECIAL) &&
            tn_span_equal(tn_vocab_builder_piece(builder, id), spelling))
            return id;
    return TN_NO_TOKEN;
}

static void find_specials(const tn_vocab_builder *builder, uint32_t specials[TN_SPECIAL_KINDS])
{
    static const char *const other_ends[] = {"<|end_of_text|>", "</s>"};
    for (size_t kind = 0; kind < TN_USUAL_SPECIALS; kind++)
        specials[kind] = find_special(builder, tn_span_of(usual_spellings[kind]));
    specials[TN_BEGIN_TEXT] = find_special(builder, tn_buffer_span(&builder->begin_text));
    specials[TN_STOP] = find_special(builder, tn_buffer_span(&builder->stop));
    for (size_t i = 0; i < TN_COUNT(other_ends) && specials[TN_END_OF_TEXT] == TN_NO_TOKEN; i++)
        specials[TN_END_OF_TEXT] = find_special(builder, tn_span_of(other_ends[i]));
    if (specials[TN_END_OF_TEXT] == TN_NO_TOKEN)
        specials[TN_END_OF_TEXT] = specials[TN_STOP];
    if (specials[TN_STOP] == specials[TN_END_OF_TEXT])
        specials[TN_STOP] = TN_NO_TOKEN;
}

/* If every added token is late, the flag orders nothing, and is cleared. */
static void clear_redundant_late_flags(tn_buffer *flags)
{
    for (size_t id = 0; id < flags->size; id++)
        if (flags->data[id] && !(flags->data[id] & TN_TOKEN_LATE))
            return;
    for (size_t id = 0; id < flags->size; id++)
        flags->data[id] &= ~TN_TOKEN_LATE;
}

tn_status tn_vocab_builder_finish(tn_vocab_builder *builder, tn_vocab **vocab)
{
    blob_header header = {
        .version = BLOB_VERSION,
        .flags = builder->flags,
        .token_count = builder->token_count,
        .merge_count = builder->merges.size / sizeof(tn_merge),
        .piece_bytes = builder->pieces.size,
        .step_bytes = builder->steps.size,
        .template_bytes = builder->chat_template.size,
    };
    memcpy(header.magic, BLOB_MAGIC, sizeof header.magic);
    find_specials(builder, header.specials);
    clear_redundant_late_flags(&builder->token_flags);

    const tn_buffer *sections[] = {&builder->ends,   &builder->merges, &builder->token_flags,
                                   &builder->pieces, &builder->steps,  &builder->chat_template};
    const uint32_t first_start = 0;
    TN_SCOPED(tn_buffer) blob = {0};
    TN_TRY(tn_buffer_append(&blob, &header, sizeof header));
    TN_TRY(tn_buffer_append(&blob, &first_start, sizeof first_start));
    for (size_t i = 0; i < TN_COUNT(sections); i++)
        TN_TRY(tn_buffer_append(&blob, tn_buffer_span(sections[i]).data, sections[i]->size));
    tn_store_u32(blob.data + offsetof(blob_header, crc), blob_crc(tn_buffer_span(&blob)));
    return tn_vocab_parse(tn_buffer_span(&blob), vocab);
}

void tn_vocab_builder_release(tn_vocab_builder *builder)
{
    tn_buffer *buffers[] = {&builder->ends,       &builder->token_flags, &builder->pieces,
                            &builder->merges,     &builder->steps,       &builder->chat_template,
                            &builder->begin_text, &builder->stop};
    for (size_t i = 0; i < TN_COUNT(buffers); i++)
        tn_buffer_release(buffers[i]);
}

tn_status tn_vocab_of_bytes(tn_vocab **vocab)
{
    TN_SCOPED(tn_vocab_builder) builder = {0};
    TN_TRY(tn_vocab_builder_add_bytes(&builder));
    TN_TRY(tn_vocab_builder_add_specials(&builder));
    return tn_vocab_builder_finish(&builder, vocab);
}
