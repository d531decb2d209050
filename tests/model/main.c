/* Holds whole models, on any backend, to an oracle in double precision. */
#include "model/fixture.h"
#include "ops/devices.h"

#include <stdio.h>

/* Vocabulary, context, layers, width, ffn, heads, KV heads, head size. --quick takes the first six
 * shapes, and the first five tests. */
static const model_shape shapes[] = {
    {"gpt2", TN_GPT2, 64, CONTEXT, 2, 32, 48, 1, 1, 32, .tied = true},
    {"quadtrix", TN_QUADTRIX, 37, CONTEXT, 2, 24, 40, 3, 3, 8},
    {"llama, grouped", TN_LLAMA, 37, CONTEXT, 2, 32, 24, 4, 2, 8},
    {"encdec", TN_ENCDEC, 37, CONTEXT, 2, 24, 8, 2, 2, 8, .sinusoidal = true},
    {"gemma", TN_LLAMA, 37, CONTEXT, 2, 32, 24, 2, 1, 24, .tied = true, .geglu = true,
     .gemma = true},
    {"speedrun", TN_SPEEDRUN, 37, CONTEXT, 2, 32, 24, 4, 2, 8, .ngrams = {4, 23}},
    {"encdec, tied, grouped", TN_ENCDEC, 37, CONTEXT, 1, 14, 10, 2, 1, 7, true, true},
    {"gpt2, untied", TN_GPT2, 37, CONTEXT, 1, 21, 30, 3, 3, 7},
    {"quadtrix, tied, sinusoidal", TN_QUADTRIX, 37, CONTEXT, 1, 16, 30, 2, 2, 8, true, true},
    {"llama, tied, odd", TN_LLAMA, 259, CONTEXT, 1, 30, 50, 2, 1, 24, .tied = true},
    {"llama, GeGLU", TN_LLAMA, 37, CONTEXT, 2, 32, 32, 2, 1, 16, .geglu = true},
    {"llama, NoPE, biased", TN_LLAMA, 37, CONTEXT, 2, 18, 20, 3, 1, 6, .nope = true},
};

static const struct {
    const char *name;
    void (*run)(fixture *f);
    storage how;
    bool needs_encoder, needs_head;
} tests[] = {
    {"gradients match finite differences", gradients_match_finite_differences},
    {"cached logits match one pass", cached_logits_match_one_pass, {"*"}},
    {"changing shapes leave no trace", changing_shapes_leave_no_trace, .needs_encoder = true},
    {"frozen q8_0 matrices pass gradients on",
     gradients_match_finite_differences,
     {"*@(tokens|head|qkv|cross_kv|mlp_in|_out).weight", TN_Q8_0}},
    {"row blocks and interleaved RoPE give the fused model's logits",
     cached_logits_match_one_pass,
     {"*", TN_BF16, true, TN_ROPE_INTERLEAVED}},
    {"row blocks of frozen matrices pass gradients on",
     gradients_match_finite_differences,
     {"*@(qkv|mlp_in).*", TN_BF16, true}},
    {"one matrix trains above a frozen bf16 base",
     gradients_match_finite_differences,
     {"!(blocks.0.mlp_out.weight)", TN_BF16}},
    {"norms train between frozen matrices",
     gradients_match_finite_differences,
     {"!(*norm.weight)", TN_BF16}},
    {"an encoder trains below a frozen decoder",
     gradients_match_finite_differences,
     {"!(encoder.blocks.0.qkv.weight)"},
     true},
    {"a decoder trains above a frozen encoder",
     gradients_match_finite_differences,
     {"@(encoder.*|tokens.*)"},
     true},
    {"recomputing passes over frozen f32 layers",
     recomputed_gradients_match_finite_differences,
     {"@(*tokens.*|positions.*|*blocks.0.@(attention|qkv|cross)*|*norm.weight)"}},
    {"the head alone trains",
     gradients_match_finite_differences,
     {"!(head.*)"},
     .needs_head = true},
    {"saving less keeps the gradients", saving_less_keeps_the_gradients},
    {"accumulating equals batching", accumulating_equals_batching},
    {"padding changes no gradient", padding_changes_no_gradient},
    {"no targets give no gradient", no_targets_give_no_gradient},
    {"scores match the oracle", scores_match_the_oracle},
    {"rows see only their own past", rows_see_only_their_own_past, {"*"}},
};

static void run_tests(const test_plan *plan)
{
    if (plan->precision == TN_PRECISION_INT8) /* which leaves such narrow layers as they are */
        return;
    TN_OWNED(tn_device) *device = open_device(plan, 2);
    for (size_t i = 0; i < (plan->quick ? 6 : TN_COUNT(shapes)); i++) {
        for (size_t j = 0; j < (plan->quick ? 5 : TN_COUNT(tests)); j++) {
            char name[200];
            snprintf(name, sizeof name, "%s %s: %s", plan->label, shapes[i].name, tests[j].name);
            if (!strstr(name, plan->only) ||
                (tests[j].needs_encoder && shapes[i].architecture != TN_ENCDEC) ||
                (tests[j].needs_head && shapes[i].tied))
                continue;
            TN_SCOPED(fixture) f = fixture_create(&shapes[i], device, tests[j].how);
            tests[j].run(&f);
            tap_report("%s", name);
        }
    }
}

int main(int argc, char **argv)
{
    return for_each_configuration(argc, argv, run_tests);
}
