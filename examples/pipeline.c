/* Trains a model on a shard directory, scores it, and continues several prompts in one batch.
 *
 *     cc pipeline.c -o pipeline $(pkg-config --cflags --libs libtensor)
 *     tok input.txt | shard -o shards
 *     ./pipeline shards 'ROMEO:' 'JULIET:' */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tensor/engine.h>
#include <tensor/scorer.h>
#include <tensor/trainer.h>

#define PROMPT_LIMIT 64

static void check(tn_status status)
{
    if (status != TN_OK) {
        fprintf(stderr, "pipeline: %s\n", tn_error_message());
        exit(1);
    }
}

int main(int argc, char **argv)
{
    int count = argc - 2;
    if (count < 1 || count > PROMPT_LIMIT) {
        fputs("usage: pipeline SHARDS PROMPT...\n", stderr);
        return 2;
    }
    tn_trainer *trainer;
    check(tn_trainer_create(&trainer));
    check(tn_set(trainer, "layers", "2"));
    check(tn_set(trainer, "width", "32"));
    check(tn_set(trainer, "context", "32"));
    check(tn_set(trainer, "steps", "100"));
    check(tn_trainer_open(trainer, argv[1]));
    check(tn_trainer_run(trainer));

    tn_lm *lm;
    check(tn_lm_create(&lm));
    check(tn_lm_open(lm, tn_get(trainer, "best-path")));
    tn_trainer_free(trainer);

    tn_scorer *scorer;
    check(tn_scorer_create(&scorer));
    check(tn_scorer_open(scorer, lm));
    check(tn_scorer_add_file(scorer, argv[1]));
    printf("validation loss %.6f\n", tn_get_number(scorer, "loss"));
    tn_scorer_free(scorer);

    tn_engine *engine;
    tn_request *requests[PROMPT_LIMIT];
    check(tn_engine_create(&engine));
    check(tn_set(engine, "tokens", "60"));
    check(tn_set(engine, "seed", "1"));
    check(tn_engine_open(engine, lm));
    for (int i = 0; i < count; i++)
        check(tn_engine_submit(engine, argv[2 + i], strlen(argv[2 + i]), &requests[i]));
    while (tn_get_number(engine, "unfinished") > 0)
        check(tn_engine_step(engine));
    for (int i = 0; i < count; i++) {
        const char *text;
        check(tn_request_read(requests[i], &text, NULL, NULL, NULL, NULL));
        printf("%s%s\n", argv[2 + i], text);
        tn_request_free(requests[i]);
    }
    tn_engine_free(engine);
    tn_lm_free(lm);
    return fflush(stdout) != 0;
}
