/* Making a question of a benchmark's record. A multiple-choice layout is one row of a table: its
 * keys are those of the data set on Hugging Face, and its prompt is the zero-shot prompt of
 * lm-evaluation-harness. */
#include "score/layouts.h"

#include "base/size.h"
#include "score/hellaswag.h"
#include "score/spaces.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>

enum {
    LETTER_COUNT = 26
};

typedef enum trimming {
    TRIM_NONE,
    TRIM_START,
    TRIM_BOTH,
} trimming;

/* Fixed text, and then a field if there is a key. */
typedef struct prompt_part {
    const char *text, *key;
    trimming trim;
} prompt_part;

typedef struct layout {
    const char *has[2], *lacks; /* the keys by which it is recognised */
    prompt_part prompt[3];

    /* The choices are in an array, or each in a field, or else they are "no" and "yes". */
    const char *array, *fields[4];

    /* The key of the right choice's number, or of its name if the choices have names. Without a
     * key the last choice is right. */
    const char *label;
    size_t first_number;

    /* If present, rewrites the question once all that has been read. */
    tn_status (*finish)(const tn_json *record, tn_question *question);
} layout;

static tn_status append(tn_buffer *to, tn_span text)
{
    return tn_buffer_append(to, text.data, text.size);
}

static tn_status set_text(tn_buffer *to, tn_span text)
{
    to->size = 0;
    return append(to, text);
}

static tn_status read_string(const tn_json *record, const char *key, trimming trim, tn_span *text)
{
    if (!json_is_string(json_at(record, key)))
        return tn_fail(TN_ERROR_DATA, "the record has no string \"%s\"", key);
    *text = json_span_at(record, key);
    if (trim != TRIM_NONE)
        *text = without_leading_spaces(*text);
    if (trim == TRIM_BOTH)
        *text = without_trailing_spaces(*text);
    return TN_OK;
}

static tn_status finish_hellaswag(const tn_json *record, tn_question *question)
{
    if (!json_has(record, "ctx_a"))
        TN_TRY(read_string(record, "ctx", TRIM_NONE, &(tn_span){0}));
    for (size_t i = 0; i < question->choice_count; i++)
        hellaswag_clean(&question->choices[i]);
    return hellaswag_context(record, &question->context);
}

/* Each option fills the blank, and the rest of the sentence is what is scored. */
static tn_status fill_the_blank(const tn_json *record, tn_question *question)
{
    tn_span sentence;
    TN_TRY(read_string(record, "sentence", TRIM_NONE, &sentence));
    const char *blank = memchr(sentence.data, '_', sentence.size);
    if (!blank)
        return tn_fail(TN_ERROR_DATA, "\"sentence\" has no _ for an option to fill");
    tn_span start = {sentence.data, (size_t)(blank - sentence.data)};
    tn_span rest = {blank + 1, sentence.size - start.size - 1};
    for (size_t i = 0; i < question->choice_count; i++) {
        TN_SCOPED(tn_buffer) option = question->choices[i];
        question->choices[i] = (tn_buffer){0};
        TN_TRY(append(&question->choices[i], start));
        TN_TRY(append(&question->choices[i], tn_buffer_span(&option)));
    }
    question->choices_come_first = true;
    return set_text(&question->context, without_leading_spaces(without_trailing_spaces(rest)));
}

/* Moves the choices into the prompt, and leaves their letters to be scored. */
static tn_status list_by_letter(const tn_json *record, tn_question *question)
{
    (void)record;
    if (question->choice_count > LETTER_COUNT)
        return tn_fail(TN_ERROR_DATA, "there are more choices than the letters A to Z");
    for (size_t i = 0; i < question->choice_count; i++) {
        char letter = (char)('A' + i);
        TN_TRY(tn_buffer_print(&question->context, "\n%c. ", letter));
        TN_TRY(append(&question->context, tn_buffer_span(&question->choices[i])));
        TN_TRY(set_text(&question->choices[i], (tn_span){&letter, 1}));
    }
    return append(&question->context, tn_span_of("\nAnswer:"));
}

static tn_status finish_mmlu(const tn_json *record, tn_question *question)
{
    tn_buffer *context = &question->context;
    tn_span subject = json_span_at(record, "subject"), text;
    if (subject.size > 0) {
        TN_TRY(tn_buffer_print(
            context, "The following are multiple choice questions (with answers) about "));
        for (size_t at = 0; at < subject.size; at++)
            TN_TRY(tn_buffer_append(context, subject.data[at] == '_' ? " " : subject.data + at, 1));
        TN_TRY(tn_buffer_print(context, ".\n\n"));
    }
    TN_TRY(read_string(record, "question", TRIM_BOTH, &text));
    TN_TRY(append(context, text));
    return list_by_letter(record, question);
}

/* The first that matches is taken. */
static const layout layouts[] = {
    /* Ours */
    {{"context", "choices"}, .prompt = {{"", "context"}}, .array = "choices", .label = "label"},
    /* HellaSwag */
    {{"endings"}, "context", .array = "endings", .label = "label", .finish = finish_hellaswag},
    /* OpenBookQA */
    {{"question_stem"},
     .prompt = {{"", "question_stem"}},
     .array = "choices",
     .label = "answerKey"},
    /* CommonsenseQA */
    {{"question_concept"},
     .prompt = {{"Question: ", "question", TRIM_BOTH}},
     .array = "choices",
     .label = "answerKey",
     .finish = list_by_letter},
    /* ARC */
    {{"answerKey", "choices"},
     .prompt = {{"Question: ", "question"}, {"\nAnswer:"}},
     .array = "choices",
     .label = "answerKey"},
    /* MMLU */
    {{"answer", "choices"},
     "passage",
     .array = "choices",
     .label = "answer",
     .finish = finish_mmlu},
    /* PIQA */
    {{"sol1"},
     .prompt = {{"Question: ", "goal"}, {"\nAnswer:"}},
     .fields = {"sol1", "sol2"},
     .label = "label"},
    /* Winogrande */
    {{"option1"},
     "option3",
     .fields = {"option1", "option2"},
     .label = "answer",
     .first_number = 1,
     .finish = fill_the_blank},
    /* Social IQa */
    {{"answerA"},
     "answerD",
     .prompt = {{"Q: ", "context"}, {" ", "question"}, {"\nA:"}},
     .fields = {"answerA", "answerB", "answerC"},
     .label = "label",
     .first_number = 1},
    /* SciQ */
    {{"distractor1"},
     .prompt = {{"", "support", TRIM_START}, {"\nQuestion: ", "question"}, {"\nAnswer:"}},
     .fields = {"distractor1", "distractor2", "distractor3", "correct_answer"}},
    /* BoolQ, as SuperGLUE has it and as Google does */
    {{"passage", "label"},
     "choices",
     .prompt = {{"", "passage"}, {"\nQuestion: ", "question"}, {"?\nAnswer:"}},
     .label = "label"},
    {{"passage", "answer"},
     "choices",
     .prompt = {{"", "passage"}, {"\nQuestion: ", "question"}, {"?\nAnswer:"}},
     .label = "answer"},
};

static bool matches(const layout *row, const tn_json *record)
{
    for (size_t i = 0; i < TN_COUNT(row->has) && row->has[i]; i++)
        if (!json_at(record, row->has[i]))
            return false;
    return !row->lacks || !json_at(record, row->lacks);
}

static tn_status read_prompt(const layout *row, const tn_json *record, tn_buffer *context)
{
    context->size = 0;
    for (size_t i = 0; i < TN_COUNT(row->prompt) && row->prompt[i].text; i++) {
        const prompt_part *part = &row->prompt[i];
        tn_span field = {""};
        if (part->key)
            TN_TRY(read_string(record, part->key, part->trim, &field));
        TN_TRY(append(context, tn_span_of(part->text)));
        TN_TRY(append(context, field));
    }
    return TN_OK;
}

static tn_status add_choice(tn_question *question, tn_span text)
{
    return set_text(&question->choices[question->choice_count++], text);
}

/* Choices that have names are {"text": [...], "label": [...]}. */
static tn_status read_array(const tn_json *record, const char *key, tn_question *question)
{
    const tn_json *choices = json_at(record, key);
    if (json_is_object(choices))
        choices = json_at(choices, "text");
    size_t count = json_array_size(choices);
    if (count == 0 || count > TN_CHOICE_LIMIT)
        return tn_fail(TN_ERROR_DATA, "\"%s\" must be an array of 1 to %d strings", key,
                       TN_CHOICE_LIMIT);
    for (size_t i = 0; i < count; i++) {
        const tn_json *choice = json_array_get(choices, i);
        if (!json_is_string(choice))
            return tn_fail(TN_ERROR_DATA, "element %zu of \"%s\" is not a string", i, key);
        TN_TRY(add_choice(question, json_span(choice)));
    }
    return TN_OK;
}

static bool is_yes_or_no(const layout *row)
{
    return !row->array && !row->fields[0];
}

static tn_status read_choices(const layout *row, const tn_json *record, tn_question *question)
{
    question->choice_count = 0;
    if (row->array)
        return read_array(record, row->array, question);
    if (is_yes_or_no(row)) {
        TN_TRY(add_choice(question, tn_span_of("no")));
        return add_choice(question, tn_span_of("yes"));
    }
    for (size_t i = 0; i < TN_COUNT(row->fields) && row->fields[i]; i++) {
        tn_span text;
        TN_TRY(read_string(record, row->fields[i], TRIM_NONE, &text));
        TN_TRY(add_choice(question, text));
    }
    return TN_OK;
}

static tn_status find_named_choice(const layout *row, const tn_json *record, const tn_json *names,
                                   tn_question *question)
{
    TN_SCOPED(tn_buffer) wanted = {0};
    TN_TRY(tn_json_append_text(&wanted, json_at(record, row->label)));
    for (question->label = 0; question->label < question->choice_count; question->label++) {
        TN_SCOPED(tn_buffer) name = {0};
        const tn_json *value = json_array_get(names, question->label);
        TN_TRY(tn_json_append_text(&name, value));
        if (value &&
            tn_span_equal(tn_buffer_span(&name), without_leading_spaces(tn_buffer_span(&wanted))))
            return TN_OK;
    }
    return tn_fail(TN_ERROR_DATA, "\"%s\" must be the label of one of the choices", row->label);
}

/* A number may be in a string, as tables and several of the data sets have it, and pandas may
 * write it as 1.0. -1 if the value is no number. */
static double number_of(const layout *row, const tn_json *value)
{
    tn_span text = json_span(value);
    if (json_is_number(value))
        return json_number_value(value);
    if (text.size > 0 && strspn(text.data, "0123456789.eE+") == text.size) {
        char *end;
        double number = strtod(text.data, &end);
        if (!*end)
            return number;
    }
    if (row->finish == finish_mmlu && text.size == 1 && text.data[0] >= 'A' && text.data[0] <= 'Z')
        return text.data[0] - 'A';
    if (is_yes_or_no(row) && (json_is_true(value) || strcasecmp(text.data, "true") == 0))
        return 1;
    if (is_yes_or_no(row) && (json_is_false(value) || strcasecmp(text.data, "false") == 0))
        return 0;
    return -1;
}

static tn_status read_label(const layout *row, const tn_json *record, tn_question *question)
{
    question->label = question->choice_count - 1;
    if (!row->label)
        return TN_OK;
    const tn_json *names = row->array ? json_at(json_at(record, row->array), "label") : NULL;
    if (names)
        return find_named_choice(row, record, names, question);
    double index = number_of(row, json_at(record, row->label)) - (double)row->first_number;
    if (index < 0 || index >= (double)question->choice_count || index != floor(index))
        return tn_fail(TN_ERROR_DATA, "\"%s\" must be the number of a choice, from %zu to %zu",
                       row->label, row->first_number,
                       row->first_number + question->choice_count - 1);
    question->label = (size_t)index;
    return TN_OK;
}

static tn_status refuse_layout(const tn_json *record)
{
    TN_SCOPED(tn_buffer) keys = {0};
    for (json_member member = json_members(record); keys.size < 200 && json_next(&member);)
        TN_TRY(tn_buffer_print(&keys, "%s\"%.40s\"", keys.size ? ", " : "", member.key));
    return tn_fail(TN_ERROR_DATA,
                   "the record has no %s, and is in none of the other layouts that ckpt-eval(1) "
                   "lists; its keys are %s",
                   json_at(record, "context") ? "\"choices\"" : "string \"context\"",
                   keys.size ? keys.data : "none");
}

tn_status tn_question_of_choices(const tn_json *record, tn_question *question)
{
    const layout *row = layouts;
    while (!matches(row, record))
        if (++row == layouts + TN_COUNT(layouts))
            return refuse_layout(record);
    question->choices_come_first = false;
    TN_TRY(read_prompt(row, record, &question->context));
    TN_TRY(read_choices(row, record, question));
    TN_TRY(read_label(row, record, question));
    return row->finish ? row->finish(record, question) : TN_OK;
}

tn_status tn_question_of_lambada(const tn_json *record, tn_question *question)
{
    tn_span text;
    TN_TRY(read_string(record, "text", TRIM_NONE, &text));
    const char *space = memrchr(text.data, ' ', text.size);
    size_t word = space ? (size_t)(space - text.data) + 1 : 0;
    if (word == text.size)
        return tn_fail(TN_ERROR_DATA, "\"text\" does not end with a word");
    question->choice_count = 1;
    question->label = 0;
    TN_TRY(set_text(&question->context, (tn_span){text.data, word ? word - 1 : 0}));
    return set_text(&question->choices[0], (tn_span){text.data + word, text.size - word});
}
