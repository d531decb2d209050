/* The cases for DPO's loss. */
#include "ops/trial.h"

#include <string.h>

typedef struct dpo_case {
    case_head head;
    size_t pairs, longest; /* of a reply */
    double beta;
} dpo_case;

static const dpo_case cases[] = {
    CASE(QUICK | REPEAT, 3, 5, 0.1), CASE(QUICK, 19, 40, 0.5), CASE(0, 1, 700, 0.1),
    CASE(0, 40, 3, 20), /* sigmoids near 0 and 1 */
};

static tn_status dpo(void *state)
{
    const call *c = state;
    return c->backend->dpo(c->device, c->args);
}

/* The second pair is empty, and some values belong to no pair. */
static void run(trial *t, const void *a_case)
{
    const dpo_case *c = a_case;
    buffer *values = updated(t, "values", AS_F32, 2 * c->pairs * c->longest + 1, 1);
    buffer *sums = updated(t, "sums", AS_DOUBLE, sizeof(tn_dpo_sums) / sizeof(double), 1);
    buffer *list = indices(t, "pairs", c->pairs * sizeof(tn_preference) / sizeof(int32_t), 1);
    tn_preference pair = {0};
    for (size_t i = 0; i < c->pairs; i++) {
        pair.start = pair.end;
        pair.middle = pair.start + (i == 1 ? 0 : draw(t, c->longest + 1));
        pair.end = pair.middle + (i == 1 ? 0 : 1 + draw(t, c->longest));
        pair.reference = (float)draw(t, 64) / 16 - 2;
        memcpy((char *)list->integers + i * sizeof pair, &pair, sizeof pair);
    }
    launch(t, dpo, &(tn_dpo_args){values->device, sums->device, list->device, c->beta, c->pairs},
           NULL);
    for (size_t i = 0; i < c->pairs; i++) {
        memcpy(&pair, (char *)list->integers + i * sizeof pair, sizeof pair);
        if (i != 1)
            reference_dpo(pair, c->beta, values->values, sums->values);
    }
    judge(t);
}

OPERATION(dpo, run, cases);
