/* Loads a checkpoint and continues each prompt given, or translates it.
 *
 *     cc generate.c -o generate $(pkg-config --cflags --libs libtensor)
 *     ./generate run/best.safetensors 'ROMEO:' */
#include <stdio.h>
#include <string.h>
#include <tensor/lm.h>

static int print(void *file, const char *text, size_t size)
{
    return fwrite(text, 1, size, file) != size || fflush(file) != 0;
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        fputs("usage: generate CHECKPOINT PROMPT...\n", stderr);
        return 2;
    }
    tn_lm_generate_options options = TN_LM_GENERATE_OPTIONS_INIT;
    options.tokens = 100;
    options.seed = 1;

    tn_lm *lm;
    tn_status status = tn_lm_load(argv[1], NULL, &lm);
    for (int i = 2; i < argc && status == TN_OK; i++) {
        status = tn_lm_generate(lm, argv[i], strlen(argv[i]), &options, print, stdout);
        puts(status == TN_OK && !tn_lm_reached_end(lm) ? " [cut off]" : "");
    }
    if (status != TN_OK)
        fprintf(stderr, "generate: %s\n", tn_error_message());
    tn_lm_free(lm);
    return status != TN_OK || fflush(stdout) != 0 || ferror(stdout);
}
