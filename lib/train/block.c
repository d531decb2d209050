/* From `arch` and the block settings to a model's configuration. */
#include "train/block.h"

#include "checkpoint/family.h"

#include <fnmatch.h>
#include <strings.h>

static bool matches(const char *pattern, const char *name)
{
    return fnmatch(pattern, name, FNM_EXTMATCH) == 0;
}

/* A family that has its architecture's name, as llama has, adds nothing to it. */
static bool is_variation(const model_family *family)
{
    return strcmp(family->name, tn_architecture_names[family->architecture]) != 0;
}

/* A family answers to GGUF's name for it too. *family is NULL for a plain architecture. */
static tn_status look_up(const char *text, tn_architecture *architecture,
                         const model_family **family)
{
    TN_SCOPED(tn_buffer) names = {0};
    *family = NULL;
    for (*architecture = 0; tn_architecture_names[*architecture]; ++*architecture) {
        if (strcasecmp(text, tn_architecture_names[*architecture]) == 0)
            return TN_OK;
        TN_TRY(tn_buffer_print(&names, "%s%s", names.size ? ", " : "",
                               tn_architecture_names[*architecture]));
    }
    for (const model_family *row = model_families; row->name; row++) {
        *family = row;
        *architecture = row->architecture;
        if (strcasecmp(text, row->name) == 0 || strcasecmp(text, row->gguf.architecture) == 0)
            return TN_OK;
        if (is_variation(row))
            TN_TRY(tn_buffer_print(&names, "%s%s", row[1].name ? ", " : " or ", row->name));
    }
    return tn_fail(TN_ERROR_ARGUMENT, "expected %s, not '%.64s'", tn_buffer_span(&names).data,
                   text);
}

tn_status tn_find_arch(const char *text, const char **name)
{
    tn_architecture architecture;
    const model_family *family;
    TN_TRY(look_up(text, &architecture, &family));
    *name = family ? family->name : tn_architecture_names[architecture];
    return TN_OK;
}

tn_status tn_choose_architecture(tn_recipe *recipe)
{
    const model_family *family;
    return TN_IS_CHOSEN(recipe->arch) ? look_up(recipe->arch, &recipe->architecture, &family)
                                      : TN_OK;
}

/* NULL unless `arch` names a variation on an architecture. */
static tn_status family_of_recipe(const tn_recipe *recipe, const model_family **family)
{
    tn_architecture architecture;
    *family = NULL;
    return TN_IS_CHOSEN(recipe->arch) ? look_up(recipe->arch, &architecture, family) : TN_OK;
}

static bool is_chosen(const tn_recipe *recipe, const tn_field *field)
{
    return tn_is_chosen((const char *)&recipe->block + field->offset, tn_field_size(field));
}

/* A family's sizes are those of its largest model, and are left out. */
static tn_status block_of_family(const model_family *family, tn_config *config)
{
    TN_TRY(family_config(family, config));
    config->vocabulary = config->context = config->layers = config->width = config->ffn = 0;
    config->heads = config->kv_heads = config->head_size = 0;
    if (family->hugging_face.has_window_switch)
        config->window = config->window_from = 0;
    return TN_OK;
}

tn_status tn_block_of(const tn_recipe *recipe, tn_config *config)
{
    const model_family *family;
    TN_TRY(family_of_recipe(recipe, &family));
    *config = tn_config_of(recipe->architecture);
    if (family)
        TN_TRY(block_of_family(family, config));
    for (const tn_field *field = tn_config_fields; field->name; field++) {
        char digits[TN_FIELD_DIGITS];
        if (is_chosen(recipe, field))
            TN_TRY(tn_config_parse(field, tn_field_text(field, &recipe->block, digits), config));
    }
    return TN_OK;
}

static tn_status refuse_idle_settings(const tn_recipe *recipe, const tn_config *config)
{
    static const tn_config zeros;
    const struct {
        const char *settings, *needs, *value;
        bool is_met;
    } rules[] = {
        {"@(rope-*|nope-every|window-position-base)", "positions", " rotary",
         config->positions == TN_POSITIONS_ROPE},
        {"position-base", "positions", " rotary or sinusoidal",
         config->positions != TN_POSITIONS_LEARNED},
        {"@(window-*|global-every)", "window", "", config->window > 0},
        {"ngram-rows", "ngrams", "", config->ngrams.longest > 0},
        {"rope-llama3-*", "rope-llama3-factor", "", config->rope_scaling.llama3.factor > 0},
    };
    for (const tn_field *field = tn_config_fields; field->name; field++) {
        if (!is_chosen(recipe, field) || tn_config_agree(field, config, &zeros))
            continue;
        for (size_t i = 0; i < TN_COUNT(rules); i++)
            if (!rules[i].is_met && matches(rules[i].settings, field->name))
                return tn_fail(TN_ERROR_ARGUMENT, "`%s` has no effect without `%s`%s", field->name,
                               rules[i].needs, rules[i].value);
    }
    return TN_OK;
}

/* A family that states its attention scalar, as Gemma does, has its head size there. */
static tn_status complete(const tn_recipe *recipe, tn_config *config)
{
    TN_TRY(tn_config_complete(config));
    if (config->attention_scalar > 0 && !TN_IS_CHOSEN(recipe->block.attention_scalar))
        config->attention_scalar = config->head_size;
    return TN_OK;
}

tn_status tn_complete_block(const tn_recipe *recipe, tn_config *config)
{
    TN_TRY(refuse_idle_settings(recipe, config));
    if (config->activation == TN_SILU && !config->gated)
        return tn_fail(
            TN_ERROR_ARGUMENT,
            "swiglu is always gated; for an MLP with no gate, give another `activation`");
    bool wants_window = TN_IS_CHOSEN(recipe->block.window) && config->window > 0;
    TN_TRY(complete(recipe, config));
    if (wants_window && config->window == 0)
        return tn_fail(TN_ERROR_ARGUMENT,
                       "`window` has no effect: `window-from` and `global-every` give full "
                       "attention to all %zu layers",
                       config->layers);
    return TN_OK;
}

/* NULL if they are the same. */
static const tn_field *first_difference(const tn_config *one, const tn_config *other)
{
    for (const tn_field *field = tn_config_fields; field->name; field++)
        if (!tn_config_agree(field, one, other))
            return field;
    return NULL;
}

/* Whether the recipe would make this very model, given its sizes. */
static bool makes(const tn_recipe *recipe, const tn_config *base)
{
    tn_config config;
    if (tn_block_of(recipe, &config) != TN_OK)
        return false;
    config.vocabulary = base->vocabulary;
    config.context = base->context;
    config.layers = base->layers;
    config.width = base->width;
    config.ffn = base->ffn;
    config.heads = base->heads;
    config.kv_heads = base->kv_heads;
    config.head_size = base->head_size;
    config.tied = base->tied;
    return complete(recipe, &config) == TN_OK && !first_difference(&config, base);
}

static tn_status check_same_arch(const tn_recipe *recipe, const tn_config *base)
{
    const model_family *family;
    TN_TRY(family_of_recipe(recipe, &family));
    bool is_same = recipe->architecture == base->architecture;
    if (is_same && family && !makes(recipe, base))
        TN_TRY(family_expresses(family, base, &is_same));
    if (is_same)
        return TN_OK;
    const model_family *actual;
    bool is_of_family =
        family_of(base, "", &actual) == TN_OK && actual->architecture == base->architecture;
    return tn_fail(TN_ERROR_ARGUMENT, "`arch` is %s, but the checkpoint's model is %s",
                   family ? family->name : tn_architecture_names[recipe->architecture],
                   is_of_family ? actual->name : tn_architecture_names[base->architecture]);
}

/* Settings that spell the model's pattern of layers in another way are no change. */
tn_status tn_check_same_block(const tn_recipe *recipe, const tn_config *base)
{
    tn_config asked = *base;
    for (const tn_field *field = tn_config_fields; field->name; field++)
        if (is_chosen(recipe, field))
            memcpy((char *)&asked + field->offset, (const char *)&recipe->block + field->offset,
                   tn_field_size(field));
    const tn_field *field = first_difference(&asked, base);
    tn_config simplified = asked;
    if (field && tn_config_complete(&simplified) == TN_OK && asked.window == base->window)
        field = first_difference(&simplified, base) ? field : NULL;
    if (!field)
        return check_same_arch(recipe, base);
    char ours[TN_FIELD_DIGITS], theirs[TN_FIELD_DIGITS];
    return tn_fail(TN_ERROR_ARGUMENT, "`%s` is %s, but the checkpoint's model has %s", field->name,
                   tn_field_text(field, &asked, ours), tn_field_text(field, base, theirs));
}
