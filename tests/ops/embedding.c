/* The cases for the embedding. */
#include "ops/trial.h"

enum {
    NO_POSITIONS = OWN_FLAG,
    FIXED_POSITIONS = OWN_FLAG << 1, /* an fp32 table that wants no gradient */
    FROZEN_TOKENS = OWN_FLAG << 2,
    ADD_TOKENS = OWN_FLAG << 3,
    ADD_POSITIONS = OWN_FLAG << 4,
    SCALED = OWN_FLAG << 5,
};

typedef struct embedding_case {
    case_head head;
    size_t rows, width, vocabulary, context, stride;
} embedding_case;

static const embedding_case cases[] = {
    CASE(0, 1, 1, 1, 1),
    CASE(QUICK | ADD_TOKENS, 17, 30, 259, 8),
    CASE(QUICK | DROPOUT | SCALED | ADD_POSITIONS, 17, 64, 5, 32),
    CASE(QUICK | NO_POSITIONS | REPEAT | DROPOUT, 3, 32, 11, 4),
    CASE(QUICK | FIXED_POSITIONS | SCALED | MISALIGNED, 3, 32, 11, 4),
    CASE(QUICK | FROZEN_TOKENS, 3, 8, 11, 4),
    CASE(QUICK | FROZEN_TOKENS | FIXED_POSITIONS, 3, 8, 11, 4),
    CASE(QUICK | FROZEN_TOKENS | Q8_WEIGHTS, 3, 32, 11, 4),
    CASE(QUICK | FORWARD | F16_WEIGHTS, 3, 30, 259, 8),
    CASE(QUICK | FORWARD | BF16_WEIGHTS, 3, 30, 259, 8),
    CASE(QUICK | FORWARD | Q8_WEIGHTS, 3, 64, 19, 8),
    CASE(QUICK | FORWARD | Q4_WEIGHTS, 3, 64, 19, 8),
    CASE(FORWARD | F16_WEIGHTS | FIXED_POSITIONS, 65, 96, 259, 70),
    CASE(DROPOUT, 65, 200, 259, 64),
    CASE(DROPOUT | MISALIGNED | ADD_TOKENS | ADD_POSITIONS, 130, 96, 259, 17),
    CASE(FIXED_POSITIONS | SCALED | DROPOUT, 130, 128, 65, 64),
    CASE(REPEAT | ADD_TOKENS, 65, 96, 65, 64),
    CASE(NO_POSITIONS, 300, 30, 1, 300),
    CASE(0, 300, 1100, 3, 2),
    CASE(0, 17, 3, 70001, 17),
    CASE(QUICK | NO_POSITIONS | REPEAT, 17, 32, 11, 4, 96),
    CASE(QUICK | NO_POSITIONS | SCALED | ADD_TOKENS, 17, 8, 259, 4, 27),
    CASE(QUICK | NO_POSITIONS | FORWARD | Q8_WEIGHTS, 3, 64, 19, 8, 64),
    CASE(NO_POSITIONS | MISALIGNED, 300, 30, 5, 4, 90),
    CASE(LARGE | DROPOUT | ADD_TOKENS, 8192, 768, 50257, 1024),
    CASE(LARGE, 70000, 96, 65, 256),
};

static tn_status forward(void *state)
{
    const call *c = state;
    return c->backend->embedding(c->device, c->args);
}

static tn_status backward(void *state)
{
    const call *c = state;
    return c->backend->embedding_backward(c->device, c->args, c->gradients);
}

static int by_key_then_row(const void *a, const void *b, void *keys)
{
    int32_t row_a = *(const int32_t *)a, row_b = *(const int32_t *)b;
    int32_t difference = ((int32_t *)keys)[row_a] - ((int32_t *)keys)[row_b];
    return difference != 0 ? difference : row_a - row_b;
}

static buffer *sorted_rows(trial *t, const char *name, const buffer *keys)
{
    buffer *order = indices(t, name, keys->count, 1);
    for (size_t r = 0; r < keys->count; r++)
        order->integers[r] = r;
    qsort_r(order->integers, order->count, sizeof(int32_t), by_key_then_row, keys->integers);
    return order;
}

static void run(trial *t, const void *a_case)
{
    const embedding_case *c = a_case;
    size_t position_count = has(t, NO_POSITIONS) ? 0 : c->context * c->width;
    buffer *y = c->stride ? updated(t, "y", AS_ACTIVATION, c->rows * c->stride, 1)
                          : output(t, "y", AS_ACTIVATION, c->rows * c->width);
    buffer *tokens = indices(t, "tokens", c->rows, c->vocabulary);
    buffer *positions = indices(t, "positions", c->rows, c->context);
    buffer *token_table = input(t, "token table", AS_MATRIX, c->vocabulary * c->width, 1);
    buffer *position_table =
        input(t, "position table", has(t, FIXED_POSITIONS) ? AS_F32 : AS_MATRIX, position_count, 1);
    tokens->integers[0] = c->vocabulary - 1;
    dropout_pair dropout = make_dropout(t, c->rows);
    tn_embedding_args args = {
        .y = y->device,
        .tokens = tokens->device,
        .positions = positions->device,
        .token_table = matrix_of(token_table),
        .position_table = matrix_of(position_table),
        .scale = has(t, SCALED) ? 2.7f : 1,
        .dropout = dropout.device,
        .rows = c->rows,
        .width = c->width,
        .vocabulary = c->vocabulary,
        .context = c->context,
        .stride = c->stride,
    };
    tn_embedding_args host = args;
    host.tokens = tokens->integers;
    host.positions = positions->integers;
    host.dropout = dropout.host;

    launch(t, forward, &args, NULL);
    if (t->checking)
        reference_embedding(
            &host, &(embedding_tensors){y->values, token_table->values, position_table->values});
    judge(t);
    if (has(t, FORWARD))
        return;

    buffer *dy = input(t, "dy", AS_ACTIVATION, y->count, 1);
    buffer *d_tokens = gradient(t, "token table's gradient", AS_F32, token_table->count, ADD_TOKENS,
                                FROZEN_TOKENS);
    buffer *d_positions = gradient(t, "position table's gradient", AS_F32, position_count,
                                   ADD_POSITIONS, FIXED_POSITIONS);
    tn_embedding_gradients gradients = {
        .y = dy->device,
        .token_order = sorted_rows(t, "token order", tokens)->device,
        .position_order = sorted_rows(t, "position order", positions)->device,
        .token_table = gradient_of(d_tokens),
        .position_table = gradient_of(d_positions),
    };
    launch(t, backward, &args, &gradients);
    if (t->checking)
        reference_embedding_backward(
            &host, &(embedding_tensors){dy->values, d_tokens->values, d_positions->values});
    judge(t);
}

OPERATION(embedding, run, cases);
