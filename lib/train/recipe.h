/* A recipe is what a user may choose about a run. A plan is a recipe with every choice made. */
#ifndef TRAIN_RECIPE_H
#define TRAIN_RECIPE_H

#include "checkpoint/lora.h"
#include "model/config.h"
#include "train/data.h"

typedef enum tn_schedule {
    TN_SCHEDULE_CONSTANT,
    TN_SCHEDULE_COSINE,
    TN_SCHEDULE_LINEAR,
    TN_SCHEDULE_WSD, /* warmup-stable-decay */
    TN_SCHEDULE_INVERSE_SQRT,
} tn_schedule;

typedef enum tn_weight_init {
    TN_INIT_CLASSIC,
    TN_INIT_UNIT,
    TN_INIT_ZERO, /* the same, but output projections start at zero */
} tn_weight_init;

/* In the order of their enums; each ends with NULL. */
extern const char *const tn_schedule_names[];
extern const char *const tn_optimizer_names[];
extern const char *const tn_weight_init_names[];

enum {
    /* What a micro-batch holds if `accumulate` is 0, unless one example can be longer. */
    TN_MICRO_BATCH_TOKENS = 2048
};

/* train(1) says what each member means. One with all its bits set has not been chosen. */
typedef struct tn_recipe {
    const char *arch;             /* an architecture or a family */
    tn_architecture architecture; /* that it is built on */
    tn_config block;              /* what the user changed in the block; a plan adds nothing here */
    size_t layers, heads, kv_heads, width, ffn;
    size_t context; /* of the examples; a model being fine-tuned may have a longer one */
    int tied;
    tn_weight_init weight_init;
    double dropout;
    size_t lora; /* the adapter's rank; not chosen if the whole model trains */
    double lora_alpha;
    double dpo_beta; /* chosen if, and only if, the data is preferences */

    size_t batch, batch_tokens; /* only one of these two is ever chosen */
    size_t accumulate;          /* gradient accumulation: micro-batches per step; 0 for as needed */
    size_t zero;                /* the ZeRO stage */
    int recompute;
    uint64_t steps; /* only one of these three is ever chosen */
    double epochs, time;
    double flops; /* FLOP/s that the defaults assume; a plan leaves it unchosen */

    uint64_t seed, save_every, keep, eval_every, eval_tokens;

    tn_optimizer_kind optimizer;
    tn_schedule schedule;
    uint64_t warmup;
    double cooldown;
    double lr, min_lr, embed_lr, muon_lr;
    double momentum, beta1, beta2, weight_decay, clip, label_smoothing;
} tn_recipe;

#define TN_IS_CHOSEN(member) tn_is_chosen(&(member), sizeof(member))

static inline bool tn_is_chosen(const void *member, size_t size)
{
    static const uint64_t all_bits = UINT64_MAX;
    return memcmp(member, &all_bits, size) != 0;
}

static inline void tn_unchoose(void *members, size_t size)
{
    memset(members, 0xff, size);
}

typedef struct tn_plan {
    tn_recipe recipe;
    tn_config config;
    tn_lora_config lora; /* tn_plan_make leaves these two as they are */
    bool is_fine_tuning; /* the run began from a model, even if it has since been resumed */
    size_t batch;        /* examples per step; the most, if they are bucketed */
    bool is_bucketed;    /* pairs, under the budget of recipe.batch_tokens */
    size_t longest;      /* the most tokens that an example has, on either side of a translation */
    bool is_lean;        /* it has the note of that name in lmpipe-run(5); the trainer sets this */
    double epoch_steps;  /* steps that take each example once */
    uint64_t steps;      /* 0 if the run ends by the clock */
    /* LoRA's base as it is stored, if the device must hold a copy; the trainer sets this. */
    const struct tn_model *base;
} tn_plan;

/* Makes the choices that `recipe` leaves open, from the data alone, and checks that all fit
 * together. `base` is the model to go on from, or NULL for a new one. */
tn_status tn_plan_make(const tn_recipe *recipe, const tn_data *data, const tn_config *base,
                       tn_plan *plan) TN_CHECKED;

static inline bool tn_has_unit_variance(const tn_recipe *recipe)
{
    return recipe->weight_init == TN_INIT_UNIT || recipe->weight_init == TN_INIT_ZERO;
}

/* The fewest micro-batches that a step takes. */
static inline size_t tn_least_micro_batches(const tn_recipe *recipe)
{
    return TN_IS_CHOSEN(recipe->accumulate) && recipe->accumulate > 0 ? recipe->accumulate : 1;
}

/* The rows that a runner needs, to take each batch in so many micro-batches, and to validate. */
size_t tn_plan_rows(const tn_plan *plan, size_t micro_batches);

#endif
