/* Choosing a model and a recipe from the data.
 *
 * The budget is in FLOPs, not seconds, so a command means the same run on every machine. */
#include "train/defaults.h"

#include "base/size.h"

#include <math.h>

static const double DEFAULT_FLOPS = 150e9; /* what two recent cores sustain */
static const double GPU_FLOPS = 20e12;     /* a guess, for a small model; only ever suggested */
static const double DEFAULT_SECONDS = 55;
static const double MUON_RATE = 0.02, UNIT_TABLE_RATE = 0.1;

typedef struct model_size {
    size_t layers, width;
} model_size;

static const model_size ladder[] = {{2, 64},  {3, 96},  {4, 128}, {4, 160}, {4, 192},
                                    {6, 256}, {6, 384}, {8, 512}, {12, 768}};

static double clamp(double value, double least, double most)
{
    return fmin(fmax(value, least), most);
}

/* To so many significant digits, for numbers that people will read and type. */
static double round_to_digits(double value, int digits)
{
    double exponent = floor(log10(value)) + 1 - digits;
    double unit = pow(10, fabs(exponent));
    return exponent < 0 ? round(value * unit) / unit : round(value / unit) * unit;
}

/* Within the range that the settings accept. */
static double in_proportion(double rate, double factor)
{
    return factor > 1e-30 ? fmin(round_to_digits(rate * factor, 2), 1e38) : 0;
}

static double flops_of(const tn_recipe *recipe)
{
    return TN_IS_CHOSEN(recipe->flops) ? recipe->flops : DEFAULT_FLOPS;
}

static double budget(const tn_recipe *recipe)
{
    return flops_of(recipe) * (TN_IS_CHOSEN(recipe->time) ? recipe->time : DEFAULT_SECONDS);
}

double defaults_suggested_flops(const tn_recipe *recipe, bool has_model)
{
    bool has_size = has_model || TN_IS_CHOSEN(recipe->width);
    bool has_steps = TN_IS_CHOSEN(recipe->steps) || TN_IS_CHOSEN(recipe->epochs);
    return TN_IS_CHOSEN(recipe->flops) || (has_size && has_steps) ? 0 : GPU_FLOPS;
}

static double block_weights(model_size size)
{
    return 12 * (double)(size.layers * size.width * size.width);
}

/* FLOPs per token: two per weight of the blocks and the head. A translation's token stands for one
 * of its source too, and cross-attention adds a third of a block. Training costs three times the
 * forward pass. */
static double forward_flops(model_size size, const tn_data *data)
{
    double blocks = block_weights(size) * (data->is_pairs ? 7.0 / 3 : 1);
    return 2 * (blocks + (double)(tn_data_vocabulary(data) * size.width));
}

/* The largest model for which the FLOP budget allows 5 training tokens per block weight, and which
 * has at most 4 block weights per token of data. */
static model_size affordable_size(const tn_recipe *recipe, const tn_data *data)
{
    size_t rung = 0;
    for (; rung + 1 < TN_COUNT(ladder); rung++) {
        model_size next = ladder[rung + 1];
        double tokens = budget(recipe) / (3 * forward_flops(next, data));
        if (tokens < 5 * block_weights(next) || block_weights(next) > 4 * (double)data->tokens)
            break;
    }
    return ladder[rung];
}

static size_t layers_for_width(size_t width)
{
    size_t rung = 0;
    while (rung + 1 < TN_COUNT(ladder) && ladder[rung + 1].width <= width)
        rung++;
    return ladder[rung].layers;
}

/* The number of heads whose size is nearest the usual one, and even if it can be, among the
 * sizes that are allowed. */
static size_t heads_for_width(size_t width, size_t kv_heads)
{
    double usual = width < 384 ? 32 : 64;
    size_t best = kv_heads;
    double least_penalty = INFINITY;
    for (size_t heads = kv_heads; heads <= width; heads += kv_heads) {
        size_t size = width / heads;
        double penalty = fabs(log((double)size / usual)) + (size % 2 ? 100 : 0) +
                         (size > TN_HEAD_SIZE_LIMIT ? 1000 : 0);
        if (width % heads == 0 && penalty < least_penalty) {
            least_penalty = penalty;
            best = heads;
        }
    }
    return best;
}

void defaults_for_shape(tn_recipe *recipe, const tn_data *data)
{
    size_t kv_heads = TN_IS_CHOSEN(recipe->kv_heads) ? recipe->kv_heads : 1;
    size_t least_heads = TN_IS_CHOSEN(recipe->heads) ? recipe->heads : kv_heads;
    TN_DEFAULT(recipe->width, tn_round_up(affordable_size(recipe, data).width, 8 * least_heads));
    TN_DEFAULT(recipe->layers, layers_for_width(recipe->width));
    size_t head_size = recipe->block.head_size;
    if (TN_IS_CHOSEN(head_size))
        TN_DEFAULT(recipe->heads, tn_round_up(tn_divide_up(recipe->width, head_size), kv_heads));
    TN_DEFAULT(recipe->heads, heads_for_width(recipe->width, kv_heads));

    if (data->is_pairs)
        TN_DEFAULT(recipe->architecture, TN_ENCDEC);
    TN_DEFAULT(head_size, recipe->width / recipe->heads);
    bool can_rotate = head_size % 2 == 0;
    TN_DEFAULT(recipe->architecture, can_rotate ? TN_LLAMA : TN_GPT2);
}

/* An n-gram of bytes must be longer than one of subwords to say as much. A table with more rows
 * would memorize the data. */
void defaults_for_ngrams(const tn_recipe *recipe, const tn_data *data, tn_config *config)
{
    tn_ngrams chosen = recipe->block.ngrams;
    if (config->ngrams.longest == 0)
        return;
    TN_DEFAULT(chosen.longest, config->vocabulary < 512 ? 4 : 2);
    double rows = clamp((double)data->tokens / 128, 256, 1 << 16);
    TN_DEFAULT(chosen.rows, (size_t)exp2(round(log2(rows))));
    config->ngrams = chosen;
}

/* Conversations get room for the longest, and pairs for longer ones yet to be translated. Text gets
 * more the wider the model, and less if it is too short to make a few windows. */
static size_t usual_context(const tn_recipe *recipe, const tn_data *data)
{
    if (data->is_chat)
        return tn_min(tn_round_up(tn_max(data->longest, 1), 32), 1024);
    if (data->is_pairs)
        return tn_min(tn_round_up(2 * data->longest, 32), 1024);
    size_t context = recipe->width <= 64 ? 64 : recipe->width <= 128 ? 128 : 256;
    while (context > 16 && data->tokens < 8 * context)
        context /= 2;
    return context;
}

void defaults_for_batch(tn_recipe *recipe, const tn_data *data, const tn_config *base)
{
    size_t room = base ? base->context : TN_CONTEXT_LIMIT;
    if (TN_IS_CHOSEN(recipe->batch_tokens))
        room = tn_min(room, tn_max(recipe->batch_tokens / tn_data_sequences(data), 1));
    TN_DEFAULT(recipe->context, tn_min(usual_context(recipe, data), room));
    TN_DEFAULT(recipe->recompute, false);
    TN_DEFAULT(recipe->zero, 1);
    if (TN_IS_CHOSEN(recipe->batch_tokens))
        return;

    /* Muon's update costs about as much as training on 3 * width tokens. */
    size_t step_tokens = base ? 1024 : 12 * recipe->width;
    if (data->is_pairs && !TN_IS_CHOSEN(recipe->batch)) {
        recipe->batch_tokens =
            tn_max(step_tokens, recipe->context * tn_least_micro_batches(recipe));
        return;
    }
    size_t batch = tn_max(step_tokens / tn_data_example_tokens(data, recipe->context), 4);
    batch = tn_min(batch, tn_data_examples(data, recipe->context));
    TN_DEFAULT(recipe->batch, tn_round_up(tn_max(batch, 1), tn_least_micro_batches(recipe)));
}

/* Estimates of the size of a run. */
typedef struct forecast {
    double token_flops; /* forward */
    double step_tokens, steps, epochs;
} forecast;

/* The default length spends the budget, but is never too short to learn from, nor so long that the
 * data is merely memorised. */
static forecast choose_length(tn_plan *plan, const tn_data *data, bool is_fine_tuning)
{
    tn_recipe *recipe = &plan->recipe;
    model_size size = {recipe->layers, recipe->width};
    forecast run = {
        .token_flops =
            forward_flops(size, data) + 2 * (double)(size.layers * size.width * recipe->context),
        .step_tokens = (double)(plan->batch * tn_data_example_tokens(data, recipe->context)),
    };
    double epoch_steps = plan->epoch_steps;
    if (plan->is_bucketed)
        run.step_tokens =
            (double)(data->pair_count * tn_data_example_tokens(data, recipe->context)) /
            epoch_steps;
    double affordable = budget(recipe) / (3 * run.token_flops * run.step_tokens);
    if (TN_IS_CHOSEN(recipe->time)) {
        run.steps = ceil(affordable);
    } else if (TN_IS_CHOSEN(recipe->epochs)) {
        run.steps = ceil(recipe->epochs * epoch_steps);
    } else {
        double steps = is_fine_tuning ? clamp(fmax(affordable, 100), 1, ceil(3 * epoch_steps))
                                      : fmax(fmin(affordable, 30 * epoch_steps), 200);
        TN_DEFAULT(recipe->steps, (uint64_t)round_to_digits(steps, 2));
        run.steps = (double)recipe->steps;
    }
    run.epochs = run.steps / epoch_steps;
    return run;
}

/* Zero weights bring a higher Muon rate, which decays from the first step. Unit weights keep the
 * rates that presets were tuned with. */
static bool starts_fast(const tn_recipe *recipe)
{
    return recipe->optimizer == TN_MUON && recipe->weight_init == TN_INIT_ZERO;
}

/* Muon does best from weights of unit variance, and then needs no warmup. A post-norm model, or one
 * that has been trained already, gets the usual cautious recipe. */
static void choose_method(tn_recipe *recipe, forecast run, bool is_fine_tuning)
{
    bool is_new_decoder = !is_fine_tuning && recipe->architecture != TN_ENCDEC;
    TN_DEFAULT(recipe->optimizer, is_new_decoder ? TN_MUON : TN_ADAMW);
    bool is_muon = recipe->optimizer == TN_MUON;
    if (!is_fine_tuning)
        TN_DEFAULT(recipe->weight_init, is_muon && is_new_decoder ? TN_INIT_ZERO : TN_INIT_CLASSIC);
    TN_DEFAULT(recipe->schedule, is_muon ? TN_SCHEDULE_WSD : TN_SCHEDULE_COSINE);
    if (recipe->schedule == TN_SCHEDULE_WSD)
        TN_DEFAULT(recipe->cooldown, starts_fast(recipe) ? 1 : 0.7);
    bool starts_at_once =
        is_muon && tn_has_unit_variance(recipe) && recipe->schedule != TN_SCHEDULE_INVERSE_SQRT;
    TN_DEFAULT(recipe->warmup, starts_at_once ? 0 : (uint64_t)fmin(run.steps / 20, 2000));
    TN_DEFAULT(recipe->momentum, 0.9);
    TN_DEFAULT(recipe->beta1, starts_fast(recipe) ? 0.8 : 0.9);
    TN_DEFAULT(recipe->beta2, 0.99);
    TN_DEFAULT(recipe->clip, 1);
}

/* Adam moves every weight by about the rate, and a wider layer sums more of them. */
static double usual_rate(const tn_recipe *recipe)
{
    if (recipe->optimizer == TN_SGD)
        return 0.1;
    double scale = tn_has_unit_variance(recipe) ? 2 : 1;
    return round_to_digits(scale * fmin(0.4 / (double)recipe->width, 0.01), 1);
}

/* The other rates keep their proportion to `lr`, so that it alone can be swept. LoRA does best at
 * about ten times the rate of full fine-tuning, but Muon's step does not shrink with the rank.
 * DPO has nothing to keep replies likely, and needs smaller steps. */
static void choose_rates(tn_recipe *recipe, bool is_fine_tuning)
{
    bool is_lora = TN_IS_CHOSEN(recipe->lora);
    double usual = usual_rate(recipe),
           rate = is_fine_tuning && !is_lora ? round_to_digits(usual / 10, 1) : usual;
    if (TN_IS_CHOSEN(recipe->dpo_beta))
        rate = round_to_digits(rate / 10, 1);
    TN_DEFAULT(recipe->lr, TN_IS_CHOSEN(recipe->min_lr) ? fmax(rate, recipe->min_lr) : rate);
    bool has_unit_tables = tn_has_unit_variance(recipe) && !recipe->tied &&
                           recipe->architecture != TN_ENCDEC && recipe->optimizer != TN_SGD;
    TN_DEFAULT(recipe->embed_lr,
               has_unit_tables ? in_proportion(UNIT_TABLE_RATE, recipe->lr / usual) : recipe->lr);
    double muon_rate = MUON_RATE * (is_lora ? 0.1 : starts_fast(recipe) ? 1.5 : 1);
    if (recipe->optimizer == TN_MUON)
        TN_DEFAULT(recipe->muon_lr, in_proportion(muon_rate, recipe->lr / usual));
    bool has_floor =
        recipe->schedule != TN_SCHEDULE_INVERSE_SQRT && recipe->schedule != TN_SCHEDULE_WSD;
    TN_DEFAULT(recipe->min_lr,
               has_floor && recipe->lr > 1e-30 ? round_to_digits(recipe->lr / 10, 12) : 0);
}

/* Weight decay forgets an update after 1 / (rate * decay) steps. Under Muon that is best at about a
 * third of the run, and sooner if the data is repeated. Adam and SGD add the decay to the gradient,
 * which that much decay would swamp. */
static double usual_decay(const tn_recipe *recipe, forecast run)
{
    if (recipe->optimizer == TN_MUON)
        return round_to_digits(fmin((3 + run.epochs / 4) / (MUON_RATE * run.steps), 0.1), 1);
    return recipe->optimizer == TN_ADAMW ? 0.1 : 0;
}

/* Muon's stronger decay does part of dropout's work. */
static double usual_dropout(const tn_recipe *recipe, forecast run)
{
    if (recipe->optimizer == TN_MUON && recipe->architecture != TN_ENCDEC)
        return run.epochs > 28 ? 0.2 : run.epochs > 14 ? 0.1 : run.epochs > 6 ? 0.05 : 0;
    return run.epochs > 16 ? 0.2 : run.epochs > 4 ? 0.1 : 0;
}

static void choose_regularization(tn_recipe *recipe, forecast run, bool is_fine_tuning)
{
    TN_DEFAULT(recipe->weight_decay, is_fine_tuning ? 0 : usual_decay(recipe, run));
    TN_DEFAULT(recipe->label_smoothing, recipe->architecture == TN_ENCDEC ? 0.1 : 0);
    TN_DEFAULT(recipe->dropout, usual_dropout(recipe, run));
}

/* A validation reads up to a quarter as many tokens as the run, or four seconds' worth if that is
 * more, divided among the datasets. There are as many as fit in a seventh of the run's FLOPs, from
 * 2 to 20. */
static void choose_intervals(tn_recipe *recipe, const tn_data *data, forecast run)
{
    double run_tokens = run.steps * run.step_tokens;
    double total = fmax(run_tokens / 4, 4 * flops_of(recipe) / run.token_flops);
    double cap = round_to_digits(clamp(total / (double)data->named_count, 2048, 1e7), 2);
    TN_DEFAULT(recipe->eval_tokens,
               cap < (double)tn_data_most_val_tokens(data) ? (uint64_t)cap : 0);
    double tokens = (double)tn_data_validated_tokens(data, recipe->eval_tokens);

    double cost = (tokens + fmin(tokens, TN_TRAIN_EVAL_TOKENS) + 1) / 3;
    static const double round_counts[] = {2, 4, 5, 10, 20};
    double validations = round_counts[0];
    for (size_t i = 0; i < TN_COUNT(round_counts) && round_counts[i] * cost < run_tokens / 7; i++)
        validations = round_counts[i];
    uint64_t interval = (uint64_t)clamp(ceil(run.steps / validations), 10, 1e5);
    TN_DEFAULT(recipe->eval_every, interval);
    TN_DEFAULT(recipe->save_every, tn_min(interval, 1000));
    TN_DEFAULT(recipe->keep, 0);
}

void defaults_for_training(tn_plan *plan, const tn_data *data, bool is_fine_tuning)
{
    forecast run = choose_length(plan, data, is_fine_tuning);
    choose_method(&plan->recipe, run, is_fine_tuning);
    choose_rates(&plan->recipe, is_fine_tuning);
    choose_regularization(&plan->recipe, run, is_fine_tuning);
    choose_intervals(&plan->recipe, data, run);
    TN_DEFAULT(plan->recipe.seed, 1);
}
