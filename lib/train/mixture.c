/* Drawing from a mixture, and reading its weights. */
#include "train/mixture.h"

#include "base/field.h"
#include "base/memory.h"

#include <math.h>

/* Weights become whole numbers with about this sum, so that drawing is exact. */
static const double WEIGHT_SUM = 0x1p48;

/* draws * weight / total, rounded. */
static uint64_t share_of(uint64_t draws, uint64_t weight, uint64_t total)
{
    return (uint64_t)((__extension__(unsigned __int128) draws * weight + total / 2) / total);
}

tn_list_item tn_mixture_draw(const tn_mixture *mixture, uint64_t number)
{
    uint64_t rest = mixture->total;
    size_t list = 0;
    for (; list + 1 < mixture->count; rest -= mixture->weights[list++]) {
        uint64_t before = share_of(number, mixture->weights[list], rest);
        if (share_of(number + 1, mixture->weights[list], rest) > before)
            return (tn_list_item){list, before};
        number -= before;
    }
    return (tn_list_item){list, number};
}

uint64_t tn_mixture_drawn(const tn_mixture *mixture, size_t list, uint64_t draws)
{
    uint64_t rest = mixture->total;
    for (size_t i = 0; i < list; rest -= mixture->weights[i++])
        draws -= share_of(draws, mixture->weights[i], rest);
    return share_of(draws, mixture->weights[list], rest);
}

static tn_status parse_weight(char *text, double *weight, tn_buffer *spelling)
{
    static const tn_field field = {"weight", TN_FIELD_REAL, .most = INFINITY};
    for (size_t size = strlen(text); size > 0 && text[size - 1] == ' '; size--)
        text[size - 1] = '\0';
    if (tn_field_parse(&field, text, weight) != TN_OK)
        return tn_fail(TN_ERROR_ARGUMENT,
                       "expected " TN_WEIGHTS_BY_SIZE
                       ", or numbers above 0 with commas between, as in 3,1; '%.64s' is neither",
                       text);
    if (*weight == 0)
        return tn_fail(
            TN_ERROR_ARGUMENT,
            "a weight must be above 0; to validate on a directory alone, use `also-val`");
    if (!spelling)
        return TN_OK;
    TN_TRY(tn_buffer_print(spelling, "%s", spelling->size > 0 ? "," : ""));
    return tn_field_print(&field, weight, spelling);
}

tn_status tn_parse_weights(const char *text, tn_mixture *mixture, tn_buffer *spelling)
{
    *mixture = (tn_mixture){0};
    if (strcmp(text, TN_WEIGHTS_BY_SIZE) == 0)
        return spelling ? tn_buffer_print(spelling, "%s", text) : TN_OK;
    TN_FREED char *copy = NULL;
    TN_TRY(tn_format(&copy, "%s", text));
    double weights[TN_DATASET_LIMIT], sum = 0;
    size_t count = 0;
    for (char *rest = copy; rest; sum += weights[count++]) {
        if (count == TN_DATASET_LIMIT)
            return tn_fail(TN_ERROR_ARGUMENT, "more than %d weights", TN_DATASET_LIMIT);
        TN_TRY(parse_weight(strsep(&rest, ","), &weights[count], spelling));
    }
    for (size_t i = 0; i < count; i++) {
        if (weights[i] / sum < 1e-12)
            return tn_fail(TN_ERROR_ARGUMENT,
                           "%g is under 1e-12 of the weights' sum, and would never be drawn",
                           weights[i]);
        mixture->weights[i] = (uint64_t)round(weights[i] / sum * WEIGHT_SUM);
        mixture->total += mixture->weights[i];
    }
    mixture->count = count;
    return TN_OK;
}
