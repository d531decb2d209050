/* Windows, shared contexts and sliding slots, each against one plain pass a token. */
#include "base/memory.h"
#include "base/random.h"
#include "generate/engine.h"
#include "model/weights.h"
#include "score/continuations.h"
#include "score/windows.h"
#include "unit/unit.h"

#include <math.h>

enum {
    VOCABULARY = 259,
    CONTEXT = 700, /* more than the generator takes in one batch */
};

static const double TOLERANCE = 2e-4;

static tn_device *device;
static tn_model *model;
static tn_runner *plain_runner;
static tn_vocab *vocab;
static uint32_t text[2 * CONTEXT];

/* The weights are large, so that every token and position matters. */
static int set_up(void **state)
{
    (void)state;
    tn_config config = tn_config_of(TN_GPT2);
    config.vocabulary = VOCABULARY;
    config.context = CONTEXT;
    config.layers = config.heads = 2;
    config.width = 16;
    assert_ok(tn_config_complete(&config));
    assert_ok(tn_device_open(&(tn_device_request){"cpu", TN_PRECISION_FP32, 1}, &device));
    assert_ok(tn_model_create(&config, &model));
    assert_ok(tn_model_place(model, device));
    for (size_t i = 0; i < model->flat_size; i++)
        model->weights[i] = tn_random_normal(1, i) / 2;
    assert_ok(tn_runner_create(model, &(tn_runner_options){CONTEXT, 1}, &plain_runner));
    assert_ok(tn_vocab_of_bytes(&vocab));
    for (size_t i = 0; i < TN_COUNT(text); i++)
        text[i] = tn_random(2, i) % 256;
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    tn_vocab_free(vocab);
    tn_runner_free(plain_runner);
    tn_model_free(model);
    tn_device_free(device);
    return 0;
}

static const float *logits_after(const uint32_t *ids, size_t count)
{
    static float logits[VOCABULARY];
    tn_batch_clear(plain_runner->batch);
    assert_ok(tn_batch_add(plain_runner->batch,
                           &(tn_example){ids, .count = count, .wants_logits = true}));
    assert_ok(tn_run_logits(plain_runner, logits));
    return logits;
}

/* Of ids[count], given those before it. */
static double logprob_after(const uint32_t *ids, size_t count)
{
    const float *logits = logits_after(ids, count);
    return logits[ids[count]] - log_sum_exp(logits, VOCABULARY);
}

typedef struct windows {
    size_t context, stride, seen;
} windows;

static tn_status check_token(void *state, const tn_scored_token *token)
{
    windows *shape = state;
    assert_int_equal(token->position, ++shape->seen);
    assert_int_equal(token->id, text[token->position]);
    size_t start = 0;
    while (start + shape->context < token->position)
        start += shape->stride;
    assert_near(-token->loss, logprob_after(text + start, token->position - start), TOLERANCE);
    return TN_OK;
}

static tn_score score_text(size_t count, size_t rows, tn_score_options options)
{
    TN_OWNED(tn_runner) *runner = NULL;
    TN_OWNED(tn_windows) *scorer = NULL;
    assert_ok(tn_runner_create(model, &(tn_runner_options){rows, 3}, &runner));
    assert_ok(tn_windows_create(runner, vocab, &options, &scorer));
    for (size_t at = 0; at < count; at += 9)
        assert_ok(tn_windows_add(scorer, text + at, tn_min(9, count - at), TN_ROLE_TARGET));
    assert_ok(tn_windows_end_sequence(scorer));
    assert_ok(tn_windows_flush(scorer));
    return *tn_windows_totals(scorer);
}

TEST(each_target_is_scored_once_in_the_first_window_that_predicts_it)
{
    const size_t cases[][4] = {
        /* tokens, context, stride, the runner's rows */
        {70, 32, 16, 32}, {70, 32, 32, 100}, {70, 32, 1, 64}, {65, 32, 32, 32},
        {66, 32, 31, 50}, {5, 1, 1, 8},      {2, 32, 16, 32}, {1, 32, 32, 32},
    };
    for (size_t i = 0; i < TN_COUNT(cases); i++) {
        windows shape = {cases[i][1], cases[i][2]};
        tn_score_options options = {shape.context, shape.stride, NULL, check_token, &shape};
        tn_score score = score_text(cases[i][0], cases[i][3], options);
        assert_int_equal(score.tokens, cases[i][0] - 1);
        assert_int_equal(score.bytes, score.tokens);
        assert_int_equal(shape.seen, score.tokens);
    }
}

static bool stop_at_once(void *state, const tn_score *score)
{
    (void)state;
    (void)score;
    return false;
}

TEST(scoring_stops_when_asked)
{
    tn_score score = score_text(500, 32, (tn_score_options){.progress = stop_at_once});
    assert_true(score.was_stopped);
    assert_int_equal(score.tokens, 32);
}

typedef struct continuation {
    uint32_t ids[40];
    size_t count, given;
} continuation;

/* Runs of three share a context. Some have nothing to score, and some are the greedy token. */
static continuation make_continuation(size_t number)
{
    continuation made = {.given = 1 + tn_random(3, number / 3) % 36};
    made.count = made.given + tn_random(4, number) % 4;
    for (size_t i = 0; i < made.count; i++)
        made.ids[i] = text[i < made.given ? number / 3 + i : number + i];
    if (made.count == made.given + 1) {
        const float *logits = logits_after(made.ids, made.given);
        for (uint32_t id = 0; id < VOCABULARY; id++)
            if (logits[id] > logits[made.ids[made.given]])
                made.ids[made.given] = id;
    }
    return made;
}

TEST(continuations_score_as_they_would_alone)
{
    const size_t total = 360; /* which overflows a batch */
    for (int shares = 0; shares < 2; shares++) {
        TN_OWNED(tn_continuations) *list = NULL;
        assert_ok(tn_continuations_create(model, 40, shares, &list));
        for (size_t i = 0; i < total; i++) {
            continuation next = make_continuation(i);
            assert_ok(tn_continuations_add(list, next.ids, next.count, next.given));
        }
        assert_true(tn_continuations_fill_a_batch(list));

        const tn_likelihood *results;
        size_t count;
        assert_ok(tn_continuations_run(list, &results, &count));
        assert_int_equal(count, total);
        for (size_t i = 0; i < total; i++) {
            continuation next = make_continuation(i);
            double logprob = 0;
            for (size_t at = next.given; at < next.count; at++)
                logprob += logprob_after(next.ids, at);
            assert_near(results[i].logprob, logprob, TOLERANCE);
            assert_int_equal(results[i].tokens, next.count - next.given);
            assert_int_equal(results[i].is_greedy, results[i].tokens < 2);
        }
    }
}

static void expect_logits(const float *logits, const tn_slot *slot)
{
    const float *expected = logits_after(slot->tokens, slot->count);
    for (size_t id = 0; id < VOCABULARY; id++)
        assert_near(logits[id], expected[id], TOLERANCE);
}

static void expect_logits_of_its_tokens(const tn_slot *slot)
{
    expect_logits(slot->next.logits, slot);
}

TEST(full_slots_slide_and_keep_what_is_pinned)
{
    TN_OWNED(tn_generator) *generator = NULL;
    assert_ok(tn_generator_create(model, 4, 16, &generator));
    tn_slot *slots = generator->slots;
    slots[3].pinned = 2;
    for (size_t i = 0; i < 4; i++)
        tn_generator_append(generator, &slots[i], text, 15 + i % 3);
    assert_int_equal(slots[2].count, 16);

    for (size_t step = 0; step < 40; step++) {
        assert_ok(tn_generator_run(generator, 0));
        for (size_t i = 0; i < 4; i++) {
            size_t end = 15 + i % 3 + step, recent = slots[i].count - slots[i].pinned;
            assert_in_range(slots[i].count, 8, 16);
            assert_memory_equal(slots[i].tokens + slots[i].pinned, text + end - recent, 4 * recent);
            expect_logits_of_its_tokens(&slots[i]);
            tn_generator_append(generator, &slots[i], text + end, 1);
        }
        assert_memory_equal(slots[3].tokens, text, 2 * sizeof *text);
    }
}

TEST(long_prompts_go_through_in_several_batches)
{
    TN_OWNED(tn_generator) *generator = NULL;
    assert_ok(tn_generator_create(model, 4, CONTEXT, &generator));
    const size_t counts[] = {3, 600, 0, 2 * (size_t)CONTEXT};
    for (size_t i = 0; i < 4; i++)
        tn_generator_append(generator, &generator->slots[i], text, counts[i]);
    assert_ok(tn_generator_run(generator, 0));
    assert_null(generator->slots[2].next.logits);
    for (size_t i = 0; i < 4; i++)
        if (counts[i] > 0)
            expect_logits_of_its_tokens(&generator->slots[i]);
}

/* With the bytes for a vocabulary, ChatML can be spelled out: < and > stand for its markers. */
static void spell_slot(const tn_slot *slot, char *spelling)
{
    for (size_t i = 0; i < slot->count; i++)
        *spelling++ = (char)(slot->tokens[i] == 257   ? '<'
                             : slot->tokens[i] == 258 ? '>'
                                                      : slot->tokens[i]);
    *spelling = '\0';
}

static tn_engine *open_engine(size_t context, const char *parallel)
{
    static tn_lm lm = {.handle.is_open = true};
    lm.config = model->config;
    lm.context = context;
    lm.vocab = vocab;
    lm.model = model;
    tn_engine *engine;
    assert_ok(tn_engine_create(&engine));
    const char *settings[][2] = {{"parallel", parallel},
                                 {"template", "chatml"},
                                 {"system", "S"},
                                 {"ignore-eot", "true"},
                                 {"prefill-chunk", "1"}};
    for (size_t i = 0; i < TN_COUNT(settings); i++)
        assert_ok(tn_set(engine, settings[i][0], settings[i][1]));
    assert_ok(tn_engine_open(engine, &lm));
    return engine;
}

/* Steps until a token is drawn, which the test may then replace. Each step computes one token, and
 * their number is returned. */
static size_t draw_token(tn_engine *engine, const tn_request *request)
{
    size_t steps = 0;
    for (size_t drawn = request->generated; request->generated == drawn; steps++)
        assert_ok(tn_engine_step(engine));
    const tn_sampler *sampler = engine->generator->sampler; /* a draw leaves its logits there */
    size_t row = 0;
    while (sampler->predictions[row] != &request->slot->next)
        row++;
    expect_logits(sampler->device_logits + row * sampler->args.stride, request->slot);
    return steps;
}

/* The model sees the system prompt, and then the end of `said` from the start of a user's turn. */
static void expect_whole_exchanges(const tn_generator *generator, const tn_buffer *said)
{
    static const char head[] = "<system\nS>\n";
    char seen[CONTEXT + 1];
    spell_slot(generator->slots, seen);
    const char *rest = seen + strlen(head);
    assert_memory_equal(seen, head, strlen(head));
    assert_memory_equal(rest, "<user\n", 6);
    assert_string_equal(rest, said->data + said->size - strlen(rest));
    if (strlen(head) + said->size <= generator->context)
        assert_int_equal(strlen(rest), said->size);
}

TEST(a_dialogue_drops_whole_exchanges_seldom_and_keeps_its_system_prompt)
{
    TN_OWNED(tn_engine) *engine = open_engine(120, "1");
    TN_SCOPED(tn_buffer) said = {0};
    const char *roles[60], *texts[60];
    size_t sizes[60], dropped = 0, computed = 0;
    for (size_t turn = 0; turn < 30; turn++) {
        size_t message = 2 * turn, reply = message + 1;
        roles[message] = "user";
        texts[message] = &"abcdefghij"[turn % 5];
        sizes[message] = 1 + tn_random(3, turn) % 5;
        roles[reply] = "assistant";
        texts[reply] = &"0123456789ABCDEF"[turn % 3];
        sizes[reply] = tn_random(4, turn) % 13;

        TN_OWNED(tn_request) *request = NULL;
        assert_ok(tn_engine_submit_chat(engine, roles + dropped, texts + dropped, sizes + dropped,
                                        reply - dropped, &request));
        assert_ok(tn_buffer_print(&said, "<user\n%.*s>\n<assistant\n", (int)sizes[message],
                                  texts[message]));
        for (size_t i = 0;; i++) {
            computed += draw_token(engine, request);
            expect_whole_exchanges(engine->generator, &said);
            if (i == sizes[reply])
                break;
            request->pending = (uint8_t)texts[reply][i];
            assert_ok(tn_buffer_append(&said, texts[reply] + i, 1));
        }
        dropped += (size_t)tn_get_number(request, "dropped-messages");
        if (dropped == 0)
            assert_int_equal(computed, request->slot->count);
        assert_ok(tn_buffer_print(&said, ">\n"));
    }
    assert_in_range(computed, said.size, 2 * said.size);
}

TEST(a_message_or_a_reply_longer_than_the_context_loses_its_start)
{
    TN_OWNED(tn_engine) *engine = open_engine(32, "1");
    TN_OWNED(tn_request) *request = NULL;
    const char *role = "user", *message = "abcdefghijklmnopqrstuvwxyz";
    char seen[33];
    assert_ok(tn_engine_submit_chat(engine, &role, &message, NULL, 1, &request));
    draw_token(engine, request);
    spell_slot(request->slot, seen);
    assert_string_equal(seen, "<system\nS>\nstuvwxyz>\n<assistant\n");
    for (uint32_t id = 'A'; id <= 'Z'; id++) {
        request->pending = id;
        draw_token(engine, request);
    }
    spell_slot(request->slot, seen);
    assert_memory_equal(seen, "<system\nS>\n", 11);
    assert_string_equal(seen + strlen(seen) - 10, "QRSTUVWXYZ");
}

TEST(a_request_whose_logits_are_not_finite_fails_alone)
{
    float *fourth_position = model->weights + model->positions->offset + 3 * model->config.width;
    float saved = *fourth_position;
    *fourth_position = NAN;
    TN_OWNED(tn_engine) *engine = open_engine(32, "2");
    TN_OWNED(tn_request) *failing = NULL;
    TN_OWNED(tn_request) *other = NULL;
    assert_ok(tn_set(engine, "reset", "prefill-chunk"));
    assert_ok(tn_engine_submit(engine, "abcd", 4, &failing));
    assert_ok(tn_engine_submit(engine, "a", 1, &other));
    assert_ok(tn_engine_step(engine));
    assert_ok(tn_engine_step(engine));
    *fourth_position = saved;

    size_t count;
    assert_string_equal(tn_get(failing, "finish-reason"), "error");
    assert_fails(tn_request_read(failing, NULL, NULL, NULL, NULL, NULL), TN_ERROR_DATA,
                 "not finite");
    assert_ok(tn_request_read(other, NULL, NULL, NULL, NULL, &count));
    assert_int_equal(count, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_target_is_scored_once_in_the_first_window_that_predicts_it),
        cmocka_unit_test(scoring_stops_when_asked),
        cmocka_unit_test(continuations_score_as_they_would_alone),
        cmocka_unit_test(full_slots_slide_and_keep_what_is_pinned),
        cmocka_unit_test(long_prompts_go_through_in_several_batches),
        cmocka_unit_test(a_dialogue_drops_whole_exchanges_seldom_and_keeps_its_system_prompt),
        cmocka_unit_test(a_message_or_a_reply_longer_than_the_context_loses_its_start),
        cmocka_unit_test(a_request_whose_logits_are_not_finite_fails_alone),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
