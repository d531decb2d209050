/* usage: constraints MODEL THREADS TOKENS
 * What a constraint adds to the time of decoding, for one stream and for 32.
 *
 * Two new engines, one constrained and one free, take steps in turn, so both meet the same noise.
 * Neither constraint can end within the tokens, so the batches stay full. Both count their
 * repetitions, so new states keep coming, and the cache of token masks starts empty. Compiling the
 * constraint and sorting the vocabulary count as its time; the prefill is left out. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tensor/engine.h>
#include <time.h>

enum {
    WIDEST = 32
};

static const char *const constraints[][2] = {
    {"schema", "{\"type\": \"array\", \"minItems\": 1000, \"items\": {\"type\": \"object\","
               " \"required\": [\"item\", \"count\", \"state\", \"note\"], \"properties\": {"
               " \"item\": {\"type\": \"string\", \"maxLength\": 40},"
               " \"count\": {\"type\": \"integer\", \"minimum\": 1, \"maximum\": 500},"
               " \"state\": {\"enum\": [\"new\", \"paid\", \"sent\"]},"
               " \"note\": {\"type\": \"string\", \"maxLength\": 200}}}}"},
    {"regex", "([A-Z][a-z]{0,14}( [a-z]{1,15}){2,20}\\. ){1000}"},
};

static void must(tn_status status)
{
    if (status == TN_OK)
        return;
    fprintf(stderr, "constraints: %s\n", tn_error_message());
    exit(1);
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

typedef struct side {
    tn_engine *engine;
    tn_request *requests[WIDEST];
    double seconds;
} side;

static side begin(tn_lm *lm, const char *const *setting, int streams, const char *tokens)
{
    side s = {0};
    must(tn_engine_create(&s.engine));
    must(tn_set(s.engine, "seed", "1"));
    must(tn_set(s.engine, "tokens", tokens));
    must(tn_engine_open(s.engine, lm));
    double started = now();
    must(tn_set(s.engine, setting[0], setting[1]));
    for (int i = 0; i < streams; i++) {
        char prompt[80];
        snprintf(prompt, sizeof prompt, "The orders of shop %d, with a note on each:\n", i + 1);
        must(tn_engine_submit(s.engine, prompt, strlen(prompt), &s.requests[i]));
    }
    s.seconds = now() - started;
    return s;
}

static double end(side *s, int streams)
{
    for (int i = 0; i < streams; i++) {
        must(tn_request_read(s->requests[i], NULL, NULL, NULL, NULL, NULL));
        tn_request_free(s->requests[i]);
    }
    double seconds = s->seconds + tn_get_number(s->engine, "decode-seconds");
    double rate = tn_get_number(s->engine, "decode-tokens") / seconds;
    tn_engine_free(s->engine);
    return rate;
}

static void compare(tn_lm *lm, const char *const *constraint, int streams, const char *tokens)
{
    side plain = begin(lm, (const char *const[]){"ignore-eot", "true"}, streams, tokens);
    side constrained = begin(lm, constraint, streams, tokens);
    while (tn_get_number(plain.engine, "unfinished") > 0) {
        must(tn_engine_step(plain.engine));
        must(tn_engine_step(constrained.engine));
    }
    double free_rate = end(&plain, streams), rate = end(&constrained, streams);
    printf("%-6s %2d at once: %.1f tokens/s, %.1f without it: %+.1f%% time per token\n",
           constraint[0], streams, rate, free_rate, 100 * (free_rate / rate - 1));
    fflush(stdout);
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fputs("usage: constraints MODEL THREADS TOKENS\n", stderr);
        return 2;
    }
    tn_lm *lm;
    must(tn_lm_create(&lm));
    must(tn_set(lm, "device", "cpu"));
    must(tn_set(lm, "threads", argv[2]));
    must(tn_lm_open(lm, argv[1]));
    for (size_t i = 0; i < sizeof constraints / sizeof *constraints; i++) {
        compare(lm, constraints[i], 1, argv[3]);
        compare(lm, constraints[i], WIDEST, argv[3]);
    }
    tn_lm_free(lm);
    return 0;
}
