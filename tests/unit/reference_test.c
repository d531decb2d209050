/* Confirms each reference's backward against central differences of its forward.
 *
 * A problem keeps its inputs in one array, and its gradients in another of the same layout. Its
 * loss is its output weighted by a fixed, random dy. */
#include "unit/unit.h"

#include "base/random.h"
#include "reference/reference.h"

#include <math.h>

enum {
    ROWS = 5,
    WIDTH = 6,
    ROOM = 120, /* for each tensor */
    TENSORS = 3,
};

typedef double tensor[ROOM];

/* Fills y, and unless they are NULL, adds to the gradients of the inputs. */
typedef void problem(const void *args, tensor *inputs, double *y, tensor *gradients, double *dy);

static const uint64_t key = 0x123456789abcdef;
static const uint32_t examples[ROWS] = {4, 4, 4, 9, 9};
static const int32_t positions[ROWS] = {0, 1, 2, 0, 1};
static const tn_dropout dropout = {0.3f, 2, &key, examples, positions};

static void randomize(double *values, uint64_t seed)
{
    for (size_t i = 0; i < ROOM; i++)
        values[i] = tn_random_normal(seed, i);
}

static double loss(problem *run, const void *args, tensor *inputs, const double *dy)
{
    tensor y = {0};
    run(args, inputs, y, NULL, NULL);
    return reference_dot(y, dy, ROOM);
}

/* A step that crossed ReLU's kink would fail the test; with these seeds none does. */
static void confirm(problem *run, const void *args)
{
    const double step = 1e-5;
    tensor inputs[TENSORS], gradients[TENSORS] = {{0}}, y, dy;
    for (size_t t = 0; t < TENSORS; t++)
        randomize(inputs[t], t);
    randomize(dy, TENSORS);
    run(args, inputs, y, gradients, dy);
    assert_true(reference_dot(gradients[0], gradients[0], ROOM) > 0.1);

    for (size_t t = 0; t < TENSORS; t++) {
        for (size_t i = 0; i < ROOM; i++) {
            double middle = inputs[t][i];
            inputs[t][i] = middle + step;
            double above = loss(run, args, inputs, dy);
            inputs[t][i] = middle - step;
            double slope = (above - loss(run, args, inputs, dy)) / (2 * step);
            inputs[t][i] = middle;
            if (!(fabs(slope - gradients[t][i]) < 1e-7))
                fail_msg("tensor %zu [%zu]: %.9g, not %.9g", t, i, gradients[t][i], slope);
        }
    }
}

static void embedding(const void *args, tensor *in, double *y, tensor *d, double *dy)
{
    reference_embedding(args, &(embedding_tensors){y, in[0], in[1]});
    if (d)
        reference_embedding_backward(args, &(embedding_tensors){dy, d[0], d[1]});
}

TEST(embedding_gradients_are_slopes)
{
    confirm(embedding, &(tn_embedding_args){.tokens = (int32_t[]){3, 0, 3, 7, 3},
                                            .positions = positions,
                                            .scale = 1.7f,
                                            .dropout = dropout,
                                            .rows = ROWS,
                                            .width = WIDTH});
}

static void norm(const void *args, tensor *in, double *y, tensor *d, double *dy)
{
    norm_tensors values = {y, in[0], in[1], in[2]};
    reference_norm(args, &values);
    if (d)
        reference_norm_backward(args, &values, &(norm_tensors){dy, d[0], d[1], d[2]});
}

TEST(norm_gradients_are_slopes)
{
    for (tn_norm_kind kind = TN_LAYER_NORM; kind <= TN_RMS_NORM; kind++)
        confirm(norm, &(tn_norm_args){.kind = kind, .epsilon = 0.1f, .rows = ROWS, .width = WIDTH});
}

static void linear(const void *args, tensor *in, double *y, tensor *d, double *dy)
{
    tensor z;
    linear_tensors values = {y, in[0], in[1], in[2], .z = z};
    reference_linear(args, &values);
    if (d)
        reference_linear_backward(args, &values, &(linear_tensors){dy, d[0], d[1], d[2]});
}

TEST(linear_gradients_are_slopes)
{
    tn_linear_args args = {.dropout = dropout, .rows = ROWS, .inputs = WIDTH, .outputs = 7};
    for (args.activation = TN_IDENTITY; args.activation <= TN_RELU_SQUARED; args.activation++) {
        args.gated = false;
        confirm(linear, &args);
        args.gated = true;
        confirm(linear, &args);
    }
}

static void adapted_linear(const void *args, tensor *in, double *y, tensor *d, double *dy)
{
    tensor z, weight;
    randomize(weight, 99);
    linear_tensors values = {y,
                             in[0],
                             weight,
                             .z = z,
                             .lora_a = {in[1], in[1] + 2 * WIDTH},
                             .lora_b = {in[2], in[2] + 8}};
    reference_linear(args, &values);
    if (d)
        reference_linear_backward(args, &values,
                                  &(linear_tensors){dy, d[0], .lora_a = {d[1], d[1] + 2 * WIDTH},
                                                    .lora_b = {d[2], d[2] + 8}});
}

TEST(lora_gradients_are_slopes)
{
    tn_lora_args lora = {.pairs = {{.first = 1, .columns = 4}, {.first = 7, .columns = 7}},
                         .count = 2,
                         .rank = 2,
                         .scale = 0.7f};
    confirm(adapted_linear, &(tn_linear_args){.lora = lora,
                                              .activation = TN_SILU,
                                              .gated = true,
                                              .rows = ROWS,
                                              .inputs = WIDTH,
                                              .outputs = 7});
}

/* Any numbers will serve as the cosines and sines: the inverse is then still the transpose. */
static void rotary(const void *args, tensor *in, double *y, tensor *d, double *dy)
{
    tensor angles;
    randomize(angles, 99);
    memcpy(y, in[0], sizeof(tensor));
    reference_rope(args, y, angles);
    if (!d)
        return;
    tn_rope_args back = *(const tn_rope_args *)args;
    back.inverse = true;
    memcpy(d[0], dy, sizeof(tensor));
    reference_rope(&back, d[0], angles);
}

TEST(rope_gradients_are_slopes)
{
    tn_rope_args args = {
        .positions = positions, .rows = ROWS, .stride = 15, .heads = 2, .head_size = WIDTH};
    confirm(rotary, &args);
    args.pairing = TN_ROPE_INTERLEAVED;
    confirm(rotary, &args);
}

static void attention(const void *args, tensor *in, double *y, tensor *d, double *dy)
{
    attention_tensors values = {y, in[0], in[1], in[2]};
    reference_attention(args, &values);
    if (d)
        reference_attention_backward(args, &values, &(attention_tensors){dy, d[0], d[1], d[2]});
}

TEST(attention_gradients_are_slopes)
{
    tn_attention_args args = {.sequences = (tn_sequence[]){{0, 3, 0, 2}, {3, 2, 2, 6}},
                              .sequence_count = 2,
                              .scale = 0.3f,
                              .dropout = dropout,
                              .query_stride = 13,
                              .key_stride = 7,
                              .heads = 4,
                              .kv_heads = 2,
                              .head_size = 3};
    confirm(attention, &args);
    args.causal = true;
    confirm(attention, &args);
}

static void classifier(const void *args, tensor *in, double *y, tensor *d, double *dy)
{
    tensor logits;
    classifier_tensors values = {in[0], in[1], in[2], logits};
    y[0] = reference_classifier(args, &values);
    if (d)
        reference_classifier_backward(args, &values, dy[0],
                                      &(classifier_tensors){d[0], d[1], d[2]});
}

TEST(classifier_gradients_are_slopes)
{
    confirm(classifier, &(tn_classifier_args){.targets = (int32_t[]){10, 0, TN_NO_TARGET, 3, 3},
                                              .smoothing = 0.2f,
                                              .rows = ROWS,
                                              .width = WIDTH,
                                              .vocabulary = 11});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(embedding_gradients_are_slopes),
        cmocka_unit_test(norm_gradients_are_slopes),
        cmocka_unit_test(linear_gradients_are_slopes),
        cmocka_unit_test(lora_gradients_are_slopes),
        cmocka_unit_test(rope_gradients_are_slopes),
        cmocka_unit_test(attention_gradients_are_slopes),
        cmocka_unit_test(classifier_gradients_are_slopes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
