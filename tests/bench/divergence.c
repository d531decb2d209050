/* usage: divergence MODEL <TEXT
 * The mean KL divergence of a model's predictions in int8 from those in fp32, over the first tokens
 * of a text. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <tensor/lm.h>

enum {
    TOKENS = 1024
};

static void must(tn_status status)
{
    if (status == TN_OK)
        return;
    fprintf(stderr, "divergence: %s\n", tn_error_message());
    exit(1);
}

/* [TOKENS, vocabulary] */
static float *logits_of(const char *path, const char *precision, const char *text, size_t size,
                        size_t *vocabulary)
{
    tn_lm *lm;
    must(tn_lm_create(&lm));
    must(tn_set(lm, "device", "cpu"));
    must(tn_set(lm, "precision", precision));
    must(tn_lm_open(lm, path));
    const uint32_t *ids;
    size_t count;
    must(tn_tokenizer_encode(tn_lm_tokenizer(lm), text, size, &ids, &count));
    if (count < TOKENS) {
        fprintf(stderr, "divergence: the text has fewer than %d tokens\n", TOKENS);
        exit(1);
    }
    *vocabulary = (size_t)tn_get_number(lm, "vocabulary");
    float *logits = calloc(TOKENS * *vocabulary, sizeof *logits);
    must(tn_lm_logits(lm, ids, TOKENS, logits, TOKENS * *vocabulary));
    tn_lm_free(lm);
    return logits;
}

/* With p = softmax(a) and q = softmax(b):
 *
 *     KL(p, q) = sum p (a - b) - log sum exp(a) + log sum exp(b) */
static double divergence(const float *a, const float *b, size_t count)
{
    double sum_a = 0, sum_b = 0, difference = 0;
    for (size_t i = 0; i < count; i++) {
        double weight = exp((double)a[i] - a[0]);
        sum_a += weight;
        sum_b += exp((double)b[i] - a[0]);
        difference += weight * (a[i] - b[i]);
    }
    return difference / sum_a + log(sum_b / sum_a);
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("usage: divergence MODEL <TEXT\n", stderr);
        return 2;
    }
    static char text[16 * TOKENS];
    size_t size = fread(text, 1, sizeof text, stdin), vocabulary;
    float *exact = logits_of(argv[1], "fp32", text, size, &vocabulary);
    float *rounded = logits_of(argv[1], "int8", text, size, &vocabulary);
    double sum = 0;
    for (size_t i = 0; i < TOKENS; i++)
        sum += divergence(exact + i * vocabulary, rounded + i * vocabulary, vocabulary);
    printf("%.4f\n", sum / TOKENS);
    free(exact);
    free(rounded);
    return 0;
}
