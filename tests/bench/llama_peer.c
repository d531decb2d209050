/* Times llama.cpp as llama-bench does: random tokens, no sampling, after a warm-up. It needs only
 * the library, so far less has to be compiled.
 *
 *     llama_peer MODEL THREADS FLASH                                takes one token, and ends
 *     llama_peer MODEL THREADS FLASH UNIFIED STREAMS PROMPT DECODE  prints rates, as sample --stats
 *
 * Each stream prefills PROMPT tokens, which may be 0, and then decodes DECODE, as in
 * llama-batched-bench. UNIFIED says whether the streams have one cache between them. */
#include <ggml-cpu.h>
#include <llama.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    CONTEXT = 1024, /* for one token */
    MOST_WARMUP = 512,
    LEAST_VOCABULARY = 49000,
};

static void say_nothing(enum ggml_log_level level, const char *text, void *state)
{
    (void)level, (void)text, (void)state;
}

static void require(bool condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "llama_peer: %s\n", what);
        exit(1);
    }
}

static double rate(struct llama_context *context, int steps, int tokens_a_step)
{
    int streams = (int)llama_n_seq_max(context);
    struct llama_batch_ext *batch = llama_batch_ext_init(context);
    llama_pos position = llama_memory_seq_pos_max(llama_get_memory(context), 0) + 1;
    double start = omp_get_wtime();
    for (int step = 0; step < steps; step++) {
        llama_batch_ext_clear(batch);
        for (int i = 0; i < tokens_a_step; i++, position++) {
            for (int stream = 0; stream < streams; stream++) {
                int row = llama_batch_ext_add_token(batch, stream, rand() % LEAST_VOCABULARY);
                require(row >= 0 && llama_batch_ext_set_pos(batch, row, &position),
                        "the batch is full");
                if (i == tokens_a_step - 1)
                    llama_batch_ext_set_output_logits(batch, row, true);
            }
        }
        require(llama_process(context, LLAMA_PROCESS_TYPE_DECODE, batch) == 0, "a step failed");
        llama_synchronize(context);
    }
    double seconds = omp_get_wtime() - start;
    llama_batch_ext_free(batch);
    return steps * tokens_a_step * streams / seconds;
}

static void print_rates(struct llama_context *context, int prompt, int decode)
{
    if (prompt > 0)
        rate(context, 1, prompt < MOST_WARMUP ? prompt : MOST_WARMUP);
    rate(context, 1, 1);
    llama_memory_clear(llama_get_memory(context), false);
    if (prompt > 0)
        fprintf(stderr, "prompt_tokens_per_second\t%f\n", rate(context, 1, prompt));
    fprintf(stderr, "tokens_per_second\t%f\n", rate(context, decode, 1));
}

int main(int argc, char **argv)
{
    bool is_timed = argc == 8;
    require(argc == 4 || is_timed, "usage: MODEL THREADS FLASH [UNIFIED STREAMS PROMPT DECODE]");
    int prompt = is_timed ? atoi(argv[6]) : 0, decode = is_timed ? atoi(argv[7]) : 0;
    llama_log_set(say_nothing, NULL);
    llama_backend_init();
    struct llama_model *model = llama_model_load_from_file(argv[1], llama_model_default_params());
    require(model, "cannot load the model");

    struct llama_context_params options = llama_context_default_params();
    options.n_ctx = CONTEXT;
    if (is_timed) {
        options.kv_unified = atoi(argv[4]);
        options.n_seq_max = atoi(argv[5]);
        options.n_ctx = options.n_seq_max * (prompt + decode);
        if (options.n_batch < options.n_seq_max * prompt)
            options.n_batch = options.n_seq_max * prompt;
    }
    options.n_threads = options.n_threads_batch = atoi(argv[2]);
    options.flash_attn_type =
        atoi(argv[3]) ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
    struct llama_context *context = llama_init_from_model(model, options);
    require(context, "cannot make a context");
    struct ggml_threadpool_params team = ggml_threadpool_params_default(options.n_threads);
    llama_attach_threadpool(context, ggml_threadpool_new(&team), NULL);

    if (is_timed)
        print_rates(context, prompt, decode);
    else
        rate(context, 1, 1);
    return 0;
}
