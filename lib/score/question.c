/* Encoding the examples of benchmarks. */
#include "score/question.h"

#include "score/spaces.h"
#include "tokenizer/prompt.h"

void tn_question_release(tn_question *question)
{
    tn_buffer_release(&question->context);
    for (size_t i = 0; i < TN_CHOICE_LIMIT; i++)
        tn_buffer_release(&question->choices[i]);
}

size_t tn_choice_length(const tn_question *question, size_t choice)
{
    const tn_buffer *text = &question->choices[choice];
    size_t characters = 0;
    for (size_t at = 0; at < text->size; at++)
        characters += !utf8_is_continuation(text->data[at]);
    return characters;
}

static bool begins_with(const tn_ids *ids, const tn_ids *start)
{
    return ids->count >= start->count &&
           (start->count == 0 ||
            memcmp(ids->data, start->data, start->count * sizeof *start->data) == 0);
}

/* White space that ends the context goes with the choice, since a token usually begins with it. The
 * choice's tokens are those that the whole text has after the context's own. Where a token spans
 * the join ("sun" and "set"), there are no such tokens, and the two sides are encoded apart. */
tn_status tn_encode_choice(tn_encoder *encoder, const tn_vocab *vocab, const tn_question *question,
                           size_t choice, tn_span delimiter, tn_ids *ids, size_t *given)
{
    const tn_buffer *shared = &question->context, *own = &question->choices[choice];
    tn_span context = tn_buffer_span(question->choices_come_first ? own : shared);
    tn_span ending = tn_buffer_span(question->choices_come_first ? shared : own);
    TN_SCOPED(tn_buffer) text = {0};
    TN_TRY(tn_buffer_append(&text, context.data, context.size));
    TN_TRY(tn_buffer_append(&text, delimiter.data, delimiter.size));
    TN_TRY(tn_buffer_append(&text, ending.data, ending.size));
    context = without_trailing_spaces(context);

    TN_SCOPED(tn_ids) head = {0};
    TN_SCOPED(tn_ids) whole = {0};
    TN_TRY(tn_encode(encoder, context, &head));
    TN_TRY(tn_encode(encoder, tn_buffer_span(&text), &whole));

    uint32_t start = tn_start_token(vocab);
    ids->count = 0;
    if (tn_needs_start_token(vocab, &head))
        TN_TRY(tn_ids_append(ids, &start, 1));
    *given = ids->count + head.count;
    if (begins_with(&whole, &head)) {
        TN_TRY(tn_ids_append(ids, whole.data, whole.count));
    } else {
        TN_TRY(tn_ids_append(ids, head.data, head.count));
        tn_span rest = {text.data + context.size, text.size - context.size};
        TN_TRY(tn_encode_part(encoder, rest, TN_AFTER_TEXT, ids));
    }
    return TN_OK;
}
