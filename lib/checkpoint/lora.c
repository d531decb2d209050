/* Finding a model's projections, and choosing those that a LoRA adapter targets. */
#include "checkpoint/lora.h"

#include "base/memory.h"
#include "checkpoint/family.h"

#include <stdio.h>

#define PEFT_PREFIX "base_model.model."

/* A model that transformers cannot express borrows the names of one with the same layers. */
static tn_status names_for(const tn_config *config, const tensor_names **names)
{
    const model_family *family;
    if (config->has_encoder)
        return tn_fail(TN_ERROR_ARGUMENT, "LoRA is for decoders, and this model has an encoder");
    tn_status status = family_of(config, "PEFT", &family);
    if (status == TN_ERROR_UNSUPPORTED && !config->qk_norm && !config->sandwich_norm)
        status = family_named(config->gated ? "llama" : "gpt2", &family);
    TN_TRY(status);
    *names = family->hugging_face.tensors;
    return TN_OK;
}

/* The slices of the blocks' matrices, each named as its module is: without ".weight". */
static tn_status list_projections(const tn_model *model, slice_list *list)
{
    const tensor_names *names;
    TN_TRY(names_for(&model->config, &names));
    TN_TRY(slices_of_model(model, names, TN_ROPE_HALVES, list));
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        model_slice slice = list->slices[i];
        if (!slice.parameter || slice.parameter->group != TN_GROUP_MATRIX)
            continue;
        *strrchr(slice.name, '.') = '\0';
        list->slices[kept++] = slice;
    }
    list->count = kept;
    return TN_OK;
}

static const char *short_name(const model_slice *projection)
{
    return strrchr(projection->name, '.') + 1;
}

/* Marks the projections that one target names, and says whether there are any. */
static bool mark_target(const slice_list *projections, tn_span target, bool *is_marked)
{
    bool is_all = tn_span_equal(target, tn_span_of(TN_ALL_LINEAR)), is_found = false;
    for (size_t i = 0; i < projections->count; i++) {
        const char *name = projections->slices[i].name;
        size_t size = strlen(name), start = size - tn_min(target.size, size);
        if (is_all || (tn_span_equal(tn_span_of(name + start), target) &&
                       (start == 0 || name[start - 1] == '.')))
            is_marked[i] = is_found = true;
    }
    return is_found;
}

/* Appends names that stand for the marked projections: the short ones, if those name no others. */
static tn_status name_marked(const slice_list *projections, const bool *is_marked, tn_buffer *text)
{
    TN_FREED bool *is_named = NULL;
    TN_TRY(TN_ALLOC(is_named, projections->count));
    size_t start = text->size;
    for (int uses_short = true; uses_short >= 0; uses_short--) {
        text->size = start;
        memset(is_named, 0, projections->count * sizeof *is_named);
        for (size_t i = 0; i < projections->count; i++) {
            const model_slice *projection = &projections->slices[i];
            const char *name = uses_short ? short_name(projection) : projection->name;
            if (!is_marked[i] || is_named[i])
                continue;
            mark_target(projections, tn_span_of(name), is_named);
            TN_TRY(tn_buffer_print(text, "%s%s", text->size > start ? "," : "", name));
        }
        if (memcmp(is_named, is_marked, projections->count * sizeof *is_named) == 0)
            break;
    }
    return TN_OK;
}

static tn_status mark_targets(const slice_list *projections, const char *targets, bool *is_marked)
{
    size_t count = 0;
    for (const char *at = targets; at;) {
        if (++count > 2 * projections->count)
            return tn_fail(TN_ERROR_ARGUMENT,
                           "`lora-targets`: far more names than the model's %zu projections",
                           projections->count);
        const char *end = strchrnul(at, ',');
        tn_span target = {at + strspn(at, " ")};
        target.size = (size_t)(end - target.data);
        at = *end ? end + 1 : NULL;
        if (mark_target(projections, target, is_marked))
            continue;
        TN_SCOPED(tn_buffer) names = {0};
        mark_target(projections, tn_span_of(TN_ALL_LINEAR), is_marked);
        TN_TRY(name_marked(projections, is_marked, &names));
        return tn_fail(TN_ERROR_ARGUMENT,
                       "`lora-targets`: the model has no projection '%.*s'; it has %s",
                       (int)tn_min(target.size, 100), target.data, names.data);
    }
    return TN_OK;
}

tn_status tn_model_adapt(tn_model *model, const tn_lora_config *lora)
{
    if (lora->rank == 0)
        return TN_OK;
    TN_SCOPED(slice_list) projections = {0};
    TN_FREED bool *is_marked = NULL;
    TN_TRY(list_projections(model, &projections));
    TN_TRY(TN_ALLOC(is_marked, projections.count));
    TN_TRY(mark_targets(&projections, lora->targets, is_marked));
    for (size_t i = 0; i < projections.count; i++) {
        const model_slice *projection = &projections.slices[i];
        if (is_marked[i])
            tn_model_add_lora(model, projection->parameter,
                              (tn_range){projection->first_row, projection->rows}, PEFT_PREFIX,
                              projection->name, (tn_lora_shape){lora->rank, lora->alpha});
    }
    tn_model_freeze(model, "!(" PEFT_PREFIX "*)");
    return TN_OK;
}

/* The index of a projection's pair; the count of its matrix's pairs if it has none. */
static size_t pair_of(const model_slice *projection)
{
    const tn_lora_pairs *lora = &projection->parameter->lora;
    size_t i = 0;
    while (i < lora->count && lora->pairs[i].first_row != projection->first_row)
        i++;
    return i;
}

/* `file` is NULL for the model's own pairs. */
tn_status lora_targets_in(const tn_safetensors *file, const tn_model *model, tn_buffer *targets)
{
    TN_SCOPED(slice_list) projections = {0};
    TN_FREED bool *is_marked = NULL;
    TN_TRY(list_projections(model, &projections));
    TN_TRY(TN_ALLOC(is_marked, projections.count));
    for (size_t i = 0; i < projections.count; i++) {
        const model_slice *projection = &projections.slices[i];
        char name[2 * sizeof projection->name];
        snprintf(name, sizeof name, PEFT_PREFIX "%s.lora_A.weight", projection->name);
        is_marked[i] = file ? tn_safetensors_find(file, name) != NULL
                            : pair_of(projection) < projection->parameter->lora.count;
    }
    return name_marked(&projections, is_marked, targets);
}

tn_status tn_lora_targets(const tn_model *model, tn_buffer *targets)
{
    return lora_targets_in(NULL, model, targets);
}

tn_status lora_slices(const tn_model *model, slice_list *list, bool *is_transposed)
{
    TN_SCOPED(slice_list) projections = {0};
    TN_TRY(list_projections(model, &projections));
    TN_TRY(TN_RESERVE(list->slices, list->capacity, 2 * projections.count));
    *is_transposed = projections.slices[0].transposed;
    for (size_t i = 0; i < projections.count; i++) {
        const model_slice *projection = &projections.slices[i];
        const tn_lora_pairs *lora = &projection->parameter->lora;
        size_t pair = pair_of(projection);
        if (pair == lora->count)
            continue;
        list->slices[list->count++] = slice_of_whole(lora->pairs[pair].a);
        list->slices[list->count] = slice_of_whole(lora->pairs[pair].b);
        list->slices[list->count++].rope_head_size = projection->rope_head_size;
    }
    return TN_OK;
}
