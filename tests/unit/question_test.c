/* Reading and encoding the examples of benchmarks. */
#include "score/layouts.h"
#include "tokenizer/vocab_builder.h"
#include "unit/unit.h"

static tn_status parse(const char *json, bool is_lambada, tn_question *question)
{
    TN_OWNED(tn_json) *record = NULL;
    assert_ok(tn_json_parse(tn_span_of(json), NULL, &record));
    assert_non_null(record);
    return (is_lambada ? tn_question_of_lambada : tn_question_of_choices)(record, question);
}

TEST(lambada_is_cut_at_its_last_space)
{
    TN_SCOPED(tn_question) question = {0};
    assert_ok(parse("{\"text\": \"one two  three\\nfour\"}", true, &question));
    assert_string_equal(question.context.data, "one two ");
    assert_string_equal(question.choices[0].data, "three\nfour");
    assert_fails(parse("{\"text\": \"one \"}", true, &question), TN_ERROR_DATA, "end with a word");
}

TEST(hellaswag_is_cleaned_and_other_choices_are_not)
{
    TN_SCOPED(tn_question) question = {0};
    assert_ok(parse("{\"activity_label\": \"Tea\", \"ctx\": \"unused\", \"label\": \"1\","
                    "\"ctx_a\": \"[header] How [title] Boil. [step] Pour.\", \"ctx_b\": \"the TV\","
                    "\"endings\": [\" [a [b] c] \\u00a0\", \"[x\\n] a    \\u00e9\"]}",
                    false, &question));
    assert_string_equal(question.context.data, "Tea: How. Boil. Pour. The tv");
    assert_string_equal(question.choices[0].data, " c]");
    assert_string_equal(question.choices[1].data, "[x\n] a  \xc3\xa9");
    assert_int_equal(tn_choice_length(&question, 1), 9);
    assert_int_equal(question.label, 1);

    assert_ok(
        parse("{\"context\": \"a[0] \", \"choices\": [\" [b]\"], \"label\": 0}", false, &question));
    assert_string_equal(question.context.data, "a[0] ");
    assert_string_equal(question.choices[0].data, " [b]");
}

/* JSON with single quotes, which need no escapes here. */
static tn_status parse_choices(const char *quoted, tn_question *question)
{
    TN_SCOPED(tn_buffer) json = {0};
    assert_ok(tn_buffer_print(&json, "%s", quoted));
    for (char *quote; (quote = strchr(json.data, '\''));)
        *quote = '"';
    return parse(json.data, false, question);
}

TEST(each_layout_has_the_prompt_of_the_harness)
{
    const struct {
        const char *record, *context, *right_choice;
    } cases[] = {
        {"{'question':'Sky?','choices':{'text':['blue','red'],'label':['1','2']},'answerKey':'1'}",
         "Question: Sky?\nAnswer:", "blue"},
        {"{'goal':'Dry','sol1':'wet','sol2':'wipe','label':1}", "Question: Dry\nAnswer:", "wipe"},
        {"{'goal':'Dry','sol1':'a','sol2':'b','label':'1.0'}", "Question: Dry\nAnswer:", "b"},
        {"{'question':' Sky? ','subject':'a_b','choices':['red','blue'],'answer':1}",
         "The following are multiple choice questions (with answers) about a b.\n\n"
         "Sky?\nA. red\nB. blue\nAnswer:",
         "B"},
        {"{'question':'Sky?','choices':['red','blue'],'answer':'A'}",
         "Sky?\nA. red\nB. blue\nAnswer:", "A"},
        {"{'sentence':'The _ is up. ','option1':'sea','option2':'sky','answer':'2'}", "is up.",
         "The sky"},
        {"{'passage':'P','question':'so','answer':true}", "P\nQuestion: so?\nAnswer:", "yes"},
        {"{'passage':'P','question':'so','answer':'FALSE'}", "P\nQuestion: so?\nAnswer:", "no"},
    };
    TN_SCOPED(tn_question) question = {0};
    for (size_t i = 0; i < TN_COUNT(cases); i++) {
        assert_ok(parse_choices(cases[i].record, &question));
        assert_string_equal(question.context.data, cases[i].context);
        assert_string_equal(question.choices[question.label].data, cases[i].right_choice);
        assert_int_equal(question.choices_come_first, strstr(cases[i].record, "option1") != NULL);
    }
}

TEST(a_record_with_no_answer_or_no_blank_is_refused)
{
    const char *const cases[][2] = {
        {"{'goal':'a','sol1':'b','sol2':'c','label':-1}", "from 0 to 1"},
        {"{'sentence':'a _ b','option1':'c','option2':'d','answer':''}", "from 1 to 2"},
        {"{'sentence':'a','option1':'c','option2':'d','answer':1}", "has no _"},
        {"{'question':'a','choices':{'text':['b'],'label':['A']},'answerKey':''}", "the label of"},
        {"{'question':'a','choices':['b','c'],'answer':'C'}", "from 0 to 1"},
        {"{'question':'a'}", "its keys are \"question\""},
    };
    TN_SCOPED(tn_question) question = {0};
    for (size_t i = 0; i < TN_COUNT(cases); i++)
        assert_fails(parse_choices(cases[i][0], &question), TN_ERROR_DATA, cases[i][1]);
}

/* The bytes, the special tokens, and "ns" as id 259. */
static tn_vocab *make_vocab(void)
{
    TN_SCOPED(tn_vocab_builder) builder = {0};
    tn_vocab *vocab = NULL;
    assert_ok(tn_vocab_builder_add_bytes(&builder));
    assert_ok(tn_vocab_builder_add_specials(&builder));
    assert_ok(tn_vocab_builder_add_token(&builder, tn_span_of("ns"), 0));
    assert_ok(tn_vocab_builder_add_merge(&builder, (tn_merge){'n', 's', 259}));
    assert_ok(tn_vocab_builder_finish(&builder, &vocab));
    return vocab;
}

TEST(every_byte_of_a_choice_is_scored)
{
    const struct {
        const char *context, *delimiter, *choice;
        size_t given, count;
        uint32_t ids[6];
    } cases[] = {
        {"sun", "", "set", 3, 6, {'s', 'u', 'n', 's', 'e', 't'}},
        {"n", "", "s", 1, 2, {'n', 's'}},
        {"ns", " ", "ns", 1, 3, {259, ' ', 259}},
        {"a\n\xc2\xa0", " ", "b", 1, 6, {'a', '\n', 0xc2, 0xa0, ' ', 'b'}},
        {"", "", "b", 1, 2, {256, 'b'}},
    };
    TN_OWNED(tn_vocab) *vocab = make_vocab();
    TN_OWNED(tn_encoder) *encoder = NULL;
    TN_SCOPED(tn_ids) ids = {0};
    assert_ok(tn_encoder_create(vocab, TN_SPECIALS_ARE_TEXT, &encoder));
    for (size_t i = 0; i < TN_COUNT(cases); i++) {
        TN_SCOPED(tn_question) question = {0};
        size_t given;
        assert_ok(tn_buffer_print(&question.context, "%s", cases[i].context));
        assert_ok(tn_buffer_print(&question.choices[0], "%s", cases[i].choice));
        assert_ok(tn_encode_choice(encoder, vocab, &question, 0, tn_span_of(cases[i].delimiter),
                                   &ids, &given));
        assert_int_equal(given, cases[i].given);
        assert_int_equal(ids.count, cases[i].count);
        assert_memory_equal(ids.data, cases[i].ids, ids.count * sizeof *ids.data);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lambada_is_cut_at_its_last_space),
        cmocka_unit_test(hellaswag_is_cleaned_and_other_choices_are_not),
        cmocka_unit_test(each_layout_has_the_prompt_of_the_harness),
        cmocka_unit_test(a_record_with_no_answer_or_no_blank_is_refused),
        cmocka_unit_test(every_byte_of_a_choice_is_scored),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
