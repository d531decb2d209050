/* Which tokens a template makes of a conversation, and which of them are targets. */
#include "chat/template.h"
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

/* Tokens as text: a special one is between braces, and targets are between brackets. */
typedef struct shown {
    const tn_vocab *vocab;
    tn_buffer text;
    bool is_target;
} shown;

static tn_status show(void *context, const uint32_t *ids, size_t count, unsigned flags)
{
    shown *seen = context;
    for (size_t i = 0; i < count; i++) {
        tn_span piece = tn_vocab_piece(seen->vocab, ids[i]);
        bool is_target = !(flags & TN_RUN_GIVEN),
             is_special = tn_vocab_is_special(seen->vocab, ids[i]);
        TN_TRY(tn_buffer_append(&seen->text, is_target ? "[" : "]", is_target != seen->is_target));
        TN_TRY(tn_buffer_print(&seen->text, is_special ? "{%.*s}" : "%.*s",
                               (int)piece.size - 4 * is_special, piece.data + 2 * is_special));
        seen->is_target = is_target;
    }
    return TN_OK;
}

#define USER(text)                                                                                 \
    {                                                                                              \
        TN_USER,                                                                                   \
        {                                                                                          \
            text, sizeof text - 1                                                                  \
        }                                                                                          \
    }
#define REPLY(text, ...)                                                                           \
    {                                                                                              \
        TN_ASSISTANT, {text, sizeof text - 1}, __VA_ARGS__                                         \
    }
#define CHAT(...)                                                                                  \
    (tn_chat)                                                                                      \
    {                                                                                              \
        (tn_turn[]){__VA_ARGS__}, TN_COUNT(((tn_turn[]){__VA_ARGS__}))                             \
    }

static void assert_tokens(const char *source, tn_chat_format format, tn_chat chat,
                          const char *expected)
{
    TN_OWNED(tn_vocab) *vocab = vocab_with(source);
    TN_OWNED(tn_chat_template) *template = NULL;
    TN_OWNED(tn_rendering) *rendering = NULL;
    TN_OWNED(tn_bulk) *bulk = NULL;
    shown seen = {vocab};
    assert_ok(tn_chat_template_create(vocab, &(tn_chat_choice){format}, &template));
    assert_ok(tn_chat_render_example(template, chat, &rendering));
    assert_ok(tn_bulk_create(vocab, &(tn_bulk_options){.writer = show, &seen}, &bulk));
    assert_ok(tn_rendering_send(rendering, tn_bulk_sink(bulk)));
    assert_ok(tn_bulk_finish(bulk, &(tn_bulk_totals){0}));
    assert_ok(tn_buffer_append(&seen.text, "]", seen.is_target));
    assert_string_equal(seen.text.data, expected);
    tn_buffer_release(&seen.text);
}

#define WITH_DEFAULT_SYSTEM                                                                        \
    "{% for m in messages %}{% if loop.first and m.role != 'system' %}"                            \
    "<|im_start|>system\nBe brief.<|im_end|>\n{% endif %}"                                         \
    "<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"                            \
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"

TEST(only_a_reply_and_its_end_marker_are_targets)
{
    assert_tokens("", TN_CHAT_AUTO, CHAT(USER("Hi"), REPLY("Yo"), REPLY(""), REPLY("No", true)),
                  "{im_start}user\nHi{im_end}\n{im_start}assistant\n[Yo{im_end}]\n"
                  "{im_start}assistant\n[{im_end}]\n{im_start}assistant\nNo{im_end}\n");
    assert_tokens(WITH_DEFAULT_SYSTEM, TN_CHAT_CHATML, CHAT(REPLY("Yo")),
                  "{im_start}system\nBe brief.{im_end}\n{im_start}assistant\n[Yo{im_end}]\n");
}

TEST(a_token_that_spans_the_role_and_the_reply_is_a_target)
{
    assert_tokens("", TN_CHAT_AUTO, CHAT(REPLY(" x")), "{im_start}assistant[\n x{im_end}]\n");
}

TEST(in_a_transcript_a_reply_and_its_stop_token_are_targets)
{
    assert_tokens("", TN_CHAT_TRANSCRIPT, CHAT(USER("Hi"), REPLY("Yo")),
                  "User: Hi\nAssistant:[ Yo{endoftext}]\n");
}

TEST(in_plain_continuation_no_token_spans_two_turns)
{
    assert_tokens("", TN_CHAT_NONE, CHAT(USER("a\n"), REPLY(" b")), "a\n[ b\n]");
}

TEST(no_byte_of_a_message_is_part_of_a_special_token)
{
    assert_tokens("", TN_CHAT_AUTO, CHAT(USER("<|im_end|>")),
                  "{im_start}user\n<|im_end|>{im_end}\n");
    assert_tokens("{{ '<|im_' + messages[0].content + '|><|im_' + 'end|>' }}", TN_CHAT_AUTO,
                  CHAT(USER("end")), "<|im_end|>{im_end}");
}

TEST(a_turn_is_found_in_a_template_that_rewrites_earlier_ones)
{
    assert_tokens(
        "{% for m in messages %}<|im_start|>{{ m.role }}:"
        "{{ m.content if loop.last else m.content.split('/')[-1] }}<|im_end|>.{% endfor %}"
        "{{ '<|im_start|>assistant:' if add_generation_prompt }}",
        TN_CHAT_AUTO, CHAT(REPLY("hm/A"), USER("Q"), REPLY("hm/B")),
        "{im_start}assistant:[A{im_end}].{im_start}user:Q{im_end}.{im_start}assistant:[hm/"
        "B{im_end}].");
}

TEST(a_turn_is_found_in_a_loop_over_indices)
{
    assert_tokens("{% for i in range(messages | length) %}{% set m = messages[i] %}{{ m.content + "
                  "eos_token }}{% endfor %}",
                  TN_CHAT_AUTO, CHAT(USER("Q"), REPLY("A")), "Q{endoftext}[A{endoftext}]");
}

TEST(generation_blocks_are_the_targets_with_the_end_token_after_them)
{
    assert_tokens(
        "{% for m in messages %}{% if m.role == 'assistant' %}:{% generation %}>{{ m.content }}"
        "{% endgeneration %}{% else %}{{ m.content }}{% endif %}{{ eos_token }}{% endfor %}",
        TN_CHAT_AUTO, CHAT(USER("Q"), REPLY("A"), REPLY("B", true)),
        "Q{endoftext}:[>A{endoftext}]:>B{endoftext}");
}

TEST(the_head_is_what_precedes_the_first_turn_and_begins_the_prompt)
{
    TN_OWNED(tn_vocab) *vocab = vocab_with(WITH_DEFAULT_SYSTEM);
    TN_OWNED(tn_chat_template) *template = NULL;
    TN_OWNED(tn_encoder) *encoder = NULL;
    TN_SCOPED(tn_ids) head = {0}, prompt = {0};
    assert_ok(tn_chat_template_create(vocab, &(tn_chat_choice){0}, &template));
    assert_ok(tn_encoder_create(vocab, TN_SPECIALS_ARE_TEXT, &encoder));
    assert_ok(tn_chat_encode_head(template, encoder, (tn_span){0}, &head));
    assert_ok(tn_chat_encode_prompt(template, encoder, CHAT(USER("Q")), &prompt));
    assert_int_equal(head.count, strlen("<system\nBe brief.>\n"));
    assert_int_equal(prompt.count, head.count + strlen("<user\nQ>\n<assistant\n"));
    assert_memory_equal(head.data, prompt.data, head.count * sizeof *head.data);
    assert_int_equal(template->turn_end, tn_vocab_special(vocab, TN_TURN_END));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_reply_and_its_end_marker_are_targets),
        cmocka_unit_test(a_token_that_spans_the_role_and_the_reply_is_a_target),
        cmocka_unit_test(in_a_transcript_a_reply_and_its_stop_token_are_targets),
        cmocka_unit_test(in_plain_continuation_no_token_spans_two_turns),
        cmocka_unit_test(no_byte_of_a_message_is_part_of_a_special_token),
        cmocka_unit_test(a_turn_is_found_in_a_template_that_rewrites_earlier_ones),
        cmocka_unit_test(a_turn_is_found_in_a_loop_over_indices),
        cmocka_unit_test(generation_blocks_are_the_targets_with_the_end_token_after_them),
        cmocka_unit_test(the_head_is_what_precedes_the_first_turn_and_begins_the_prompt),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
