/* Defines a small network and trains it to tell three interlocking spirals apart.
 *
 *     cc spirals.c -o spirals $(pkg-config --cflags --libs libtensor) -lm */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <tensor/nn.h>
#include <tensor/optim.h>

enum {
    ARMS = 3,
    POINTS = 96, /* in a batch */
    HIDDEN = 32,
    LAYERS = 3,
    STEPS = 500,
};

static void check(tn_status status)
{
    if (status == TN_OK)
        return;
    fprintf(stderr, "spirals: %s\n", tn_error_message());
    exit(1);
}

/* New points, and the arm that each lies on. */
static tn_tensor *draw_points(tn_graph *graph, int32_t arms[POINTS])
{
    float points[2 * POINTS];
    for (int i = 0; i < POINTS; i++) {
        arms[i] = i % ARMS;
        double radius = 0.2 + 1.8 * rand() / RAND_MAX;
        double angle = 3 * radius + 6.283 * arms[i] / ARMS + 0.5 * rand() / RAND_MAX;
        points[2 * i] = (float)(radius * cos(angle));
        points[2 * i + 1] = (float)(radius * sin(angle));
    }
    return tn_constant(graph, 2, (size_t[]){POINTS, 2}, points);
}

/* [POINTS, 2] to [POINTS, ARMS]. Nothing is checked here: the graph keeps any failure. */
static tn_tensor *network(tn_graph *graph, tn_tensor *const *weights, tn_tensor *x)
{
    for (int layer = 0; layer < LAYERS; layer++) {
        x = tn_add(graph, tn_matmul(graph, x, weights[2 * layer]), weights[2 * layer + 1]);
        if (layer + 1 < LAYERS)
            x = tn_gelu(graph, x);
    }
    return x;
}

static void test(tn_graph *graph, tn_tensor *const *weights)
{
    int32_t arms[POINTS];
    float chances[POINTS * ARMS];
    tn_tensor *logits = network(graph, weights, draw_points(graph, arms));
    check(tn_tensor_read(graph, tn_softmax(graph, logits, -1), chances, POINTS * ARMS));
    int right = 0;
    for (int i = 0; i < POINTS; i++)
        right += chances[i * ARMS + arms[i]] > 0.5;
    printf("%d of %d new points right\n", right, POINTS);
}

int main(void)
{
    tn_graph *graph;
    check(tn_graph_create(NULL, &graph));

    const size_t widths[LAYERS + 1] = {2, HIDDEN, HIDDEN, ARMS};
    tn_tensor *weights[2 * LAYERS];
    for (int layer = 0; layer < LAYERS; layer++) {
        float deviation = 1 / sqrtf((float)widths[layer]);
        weights[2 * layer] = tn_random_variable(graph, 2, &widths[layer], deviation);
        weights[2 * layer + 1] = tn_variable(graph, 1, &widths[layer + 1], NULL);
    }
    tn_optim *adamw;
    check(tn_optim_create(graph, weights, 2 * LAYERS, NULL, &adamw));

    for (int step = 0; step < STEPS; step++) {
        int32_t arms[POINTS];
        tn_tensor *logits = network(graph, weights, draw_points(graph, arms));
        tn_tensor *loss = tn_nn_cross_entropy(graph, logits, arms, POINTS, 0);
        check(tn_backward(graph, loss));
        check(tn_optim_step(adamw, 0.02 * (STEPS - step) / STEPS));

        float value;
        check(tn_tensor_read(graph, loss, &value, 1));
        if (step % 100 == 0)
            printf("step %3d: loss %.4f\n", step, value);
        tn_graph_clear(graph);
    }
    test(graph, weights);

    tn_optim_free(adamw);
    tn_graph_free(graph);
    return 0;
}
