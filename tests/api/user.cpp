// usage: user CHECKPOINT
//
// A C++ user of all the public headers. It stops the model after three pieces of text, and prints
// how each request went.
#include <cstdio>
#include <tensor/engine.h>
#include <tensor/lm.h>
#include <tensor/nn.h>
#include <tensor/optim.h>

static int count_to_three(void *count, const char *, size_t)
{
    return ++*static_cast<int *>(count) == 3;
}

static void report(tn_status status)
{
    std::puts(status == TN_OK ? "ok" : tn_error_message());
}

int main(int, char **argv)
{
    tn_graph_options graph = TN_GRAPH_OPTIONS_INIT;
    tn_nn_attention_options attention = TN_NN_ATTENTION_OPTIONS_INIT;
    tn_optim_options optim = TN_OPTIM_OPTIONS_INIT;
    tn_lm_options loading = TN_LM_OPTIONS_INIT;
    tn_lm_generate_options writing = TN_LM_GENERATE_OPTIONS_INIT;

    tn_graph *g;
    tn_optim *adamw;
    const size_t shape[] = {2, 2};
    report(tn_graph_create(&graph, &g));
    tn_tensor *x = tn_variable(g, 2, shape, NULL);
    report(tn_backward(g, tn_sum_all(g, tn_nn_attention(g, x, x, x, &attention))));
    report(tn_optim_create(g, &x, 1, &optim, &adamw));
    tn_optim_free(adamw);
    tn_graph_free(g);

    tn_lm *lm;
    loading.context = 1000;
    report(tn_lm_load(argv[1], &loading, &lm));
    loading.context = 4;
    report(tn_lm_load(argv[1], &loading, &lm));
    int count = 0;
    writing.temperature = 0;
    report(tn_lm_generate(lm, "the king", 8, &writing, count_to_three, &count));
    std::printf("%d pieces, %s\n", count, tn_lm_reached_end(lm) ? "ended" : "stopped");
    writing.top_p = 2;
    report(tn_lm_generate(lm, "", 0, &writing, count_to_three, &count));
    tn_lm_free(lm);
}
