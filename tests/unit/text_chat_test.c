/* Which tokens of a conversation are targets, and which templates are followed. */
#include "chat/chat.h"
#include "tokenizer/bulk.h"
#include "tokenizer/vocab_builder.h"
#include "unit/unit.h"

/* The bytes, and one merge: a newline with the space after it. */
static tn_vocab *vocab_with(const char *chat_template)
{
    TN_SCOPED(tn_vocab_builder) builder = {0};
    tn_vocab *vocab = NULL;
    assert_ok(tn_vocab_builder_add_bytes(&builder));
    assert_ok(tn_vocab_builder_add_specials(&builder));
    assert_ok(tn_vocab_builder_add_token(&builder, tn_span_of("\n "), 0));
    assert_ok(tn_vocab_builder_add_merge(&builder, (tn_merge){'\n', ' ', 259}));
    assert_ok(tn_buffer_print(&builder.chat_template, "%s", chat_template));
    assert_ok(tn_vocab_builder_finish(&builder, &vocab));
    return vocab;
}

typedef struct transcript {
    const tn_vocab *vocab;
    tn_buffer given, targets;
} transcript;

static tn_status sort_by_role(void *context, const uint32_t *ids, size_t count, unsigned flags)
{
    transcript *seen = context;
    for (size_t i = 0; i < count; i++) {
        tn_span piece = tn_vocab_piece(seen->vocab, ids[i]);
        TN_TRY(tn_buffer_append(flags & TN_RUN_GIVEN ? &seen->given : &seen->targets, piece.data,
                                piece.size));
    }
    return TN_OK;
}

static void assert_roles(const char *template, tn_turn turn, const char *given, const char *targets)
{
    TN_OWNED(tn_vocab) *vocab = vocab_with(template);
    TN_OWNED(tn_bulk) *bulk = NULL;
    transcript seen = {vocab};
    tn_chat_style style;
    assert_ok(tn_chat_style_of(vocab, TN_CHAT_AUTO, &style));
    assert_ok(tn_bulk_create(vocab, &(tn_bulk_options){.writer = sort_by_role, &seen}, &bulk));
    assert_ok(tn_chat_send_turn(&style, turn, TN_DOCUMENT_ENDS, tn_bulk_sink(bulk)));
    assert_ok(tn_bulk_finish(bulk, &(tn_bulk_totals){0}));
    assert_string_equal(tn_buffer_span(&seen.given).data, given);
    assert_string_equal(tn_buffer_span(&seen.targets).data, targets);
    tn_buffer_release(&seen.given);
    tn_buffer_release(&seen.targets);
}

TEST(only_a_reply_and_its_end_marker_are_targets)
{
    assert_roles("", (tn_turn){TN_USER, tn_span_of("Hi")}, "<|im_start|>user\nHi<|im_end|>\n", "");
    assert_roles("", (tn_turn){TN_ASSISTANT, tn_span_of("Hi")}, "<|im_start|>assistant\n\n",
                 "Hi<|im_end|>");
    assert_roles("", (tn_turn){TN_ASSISTANT, tn_span_of("")}, "<|im_start|>assistant\n\n",
                 "<|im_end|>");
}

TEST(a_token_that_spans_the_role_and_the_reply_is_a_target)
{
    assert_roles("", (tn_turn){TN_ASSISTANT, tn_span_of(" x")}, "<|im_start|>assistant\n",
                 "\n x<|im_end|>");
}

TEST(in_a_transcript_a_reply_and_its_stop_token_are_targets)
{
    const char *template = TN_TRANSCRIPT_TEMPLATE;
    assert_roles(template, (tn_turn){TN_USER, tn_span_of("Hi")}, "User: Hi\n", "");
    assert_roles(template, (tn_turn){TN_ASSISTANT, tn_span_of("Hi")}, "Assistant:\n",
                 " Hi<|endoftext|>");
}

TEST(an_opened_reply_has_the_first_ids_of_a_whole_turn)
{
    TN_OWNED(tn_vocab) *vocab = vocab_with(TN_CHATML_TEMPLATE);
    TN_OWNED(tn_encoder) *encoder = NULL;
    TN_SCOPED(tn_ids) whole = {0}, stepwise = {0};
    tn_chat_style style;
    assert_ok(tn_chat_style_of(vocab, TN_CHAT_AUTO, &style));
    assert_null(style.default_system.data);
    assert_ok(tn_encoder_create(vocab, TN_SPECIALS_ARE_TEXT, &encoder));
    assert_ok(tn_chat_encode_turn(&style, encoder, (tn_turn){TN_ASSISTANT, {"!", 1}}, &whole));
    assert_ok(tn_chat_open_reply(&style, encoder, &stepwise));
    const uint32_t expected[] = {257, 'a', 's', 's', 'i', 's', 't',
                                 'a', 'n', 't', 10,  '!', 258, 10};
    assert_int_equal(whole.count, TN_COUNT(expected));
    assert_int_equal(stepwise.count, 11);
    assert_memory_equal(whole.data, expected, sizeof expected);
    assert_memory_equal(stepwise.data, expected, 11 * sizeof *expected);
}

TEST(a_template_that_only_resembles_chatml_is_refused)
{
    const char *const templates[] = {"{{ bos_token }}" TN_CHATML_TEMPLATE,
                                     TN_CHATML_TEMPLATE "<think>", "{% for message in messages %}"};
    for (size_t i = 0; i < TN_COUNT(templates); i++) {
        TN_OWNED(tn_vocab) *vocab = vocab_with(templates[i]);
        assert_fails(tn_chat_style_of(vocab, TN_CHAT_AUTO, &(tn_chat_style){0}),
                     TN_ERROR_UNSUPPORTED, "template");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_reply_and_its_end_marker_are_targets),
        cmocka_unit_test(a_token_that_spans_the_role_and_the_reply_is_a_target),
        cmocka_unit_test(in_a_transcript_a_reply_and_its_stop_token_are_targets),
        cmocka_unit_test(an_opened_reply_has_the_first_ids_of_a_whole_turn),
        cmocka_unit_test(a_template_that_only_resembles_chatml_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
