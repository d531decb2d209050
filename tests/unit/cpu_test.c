/* What is particular to the CPU backend: instruction sets, OpenBLAS, limits and the floating-point
 * mode. Its arithmetic is held to the references by tests/ops. */
#include "unit/unit.h"

#include "base/memory.h"
#include "cpu/cpu.h"

#include <dlfcn.h>
#include <fenv.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static const tn_backend *const cpu = &tn_cpu_backend;

static tn_status open_cpu(const char *set, int threads, tn_precision precision, tn_device **device)
{
    setenv("LMPIPE_ISA", set, 1);
    return cpu->open(&(tn_device_options){.threads = threads, .precision = precision}, device);
}

TEST(an_unknown_instruction_set_is_refused_with_the_choices)
{
    tn_device *device;
    assert_fails(open_cpu("mmx", 1, TN_PRECISION_AUTO, &device), TN_ERROR_DEVICE, "'mmx'");
    assert_non_null(strstr(tn_error_message(), "portable"));
}

TEST(the_default_is_the_best_set_and_bf16_only_where_it_has_instructions)
{
    tn_device *device = NULL;
    const char *best = tn_cpu_instruction_set(0);
    assert_ok(open_cpu("", 1, TN_PRECISION_AUTO, &device));
    assert_non_null(strstr(device->description, best));
    assert_int_equal(device->precision,
                     strstr(best, "bf16") ? TN_PRECISION_BF16 : TN_PRECISION_FP32);
    cpu->close(device);
}

TEST(the_callers_floating_point_mode_neither_matters_nor_changes)
{
    tn_device *device = NULL;
    assert_ok(open_cpu("", 1, TN_PRECISION_FP32, &device));
    float sum = 1, tiny = 0x1p-30f;
    fesetround(FE_UPWARD);
    assert_ok(cpu->add(device, &sum, &tiny, 1));
    int rounding = fegetround();
    volatile float one = 1, least_normal = FLT_MIN;
    volatile float rounded_up = one + tiny, subnormal = least_normal / 2;
    fesetround(FE_TONEAREST);
    assert_true(sum == 1);
    assert_int_equal(rounding, FE_UPWARD);
    assert_true(rounded_up > 1);
    assert_true(subnormal > 0);
    cpu->close(device);
}

/* A layer whose forward GEMM is just large enough for OpenBLAS, with ragged tiles. */
enum {
    ROWS = 771,
    INPUTS = 257,
    OUTPUTS = 773,
};

/* Small integers, so that every sum is exact in any order. */
static void fill(float *values, size_t count, uint32_t seed)
{
    for (size_t i = 0; i < count; i++) {
        seed = seed * 1664525 + 1013904223;
        values[i] = (float)(seed >> 29) - 3;
    }
}

/* Whether c[i][j] = start + sum_k a[i * a_line + k * a_step] b[j * b_line + k * b_step], at places
 * spread over every tile. */
typedef struct gemm {
    const float *c, *a, *b, *bias;
    size_t rows, columns, depth, a_line, a_step, b_line, b_step;
    float start;
} gemm;

static bool is_exact(gemm p)
{
    for (size_t place = 0; place < p.rows * p.columns; place += 97) {
        size_t i = place / p.columns, j = place % p.columns;
        float sum = p.start + (p.bias ? p.bias[j] : 0);
        for (size_t k = 0; k < p.depth; k++)
            sum += p.a[i * p.a_line + k * p.a_step] * p.b[j * p.b_line + k * p.b_step];
        if (p.c[place] != sum)
            return false;
    }
    return true;
}

/* The layer's three GEMMs, each with the sizes permuted so that it is the large one. */
static bool large_gemms_are_exact(tn_device *device)
{
    static float a[OUTPUTS * INPUTS], b[OUTPUTS * INPUTS], c[ROWS * OUTPUTS], bias[OUTPUTS];
    static float other[ROWS * OUTPUTS], spare[OUTPUTS * INPUTS];
    fill(a, TN_COUNT(a), 1);
    fill(b, TN_COUNT(b), 2);
    fill(bias, TN_COUNT(bias), 3);

    tn_linear_args forward = {.y = c,
                              .x = a,
                              .weight = {{{b}, OUTPUTS}},
                              .bias = bias,
                              .rows = ROWS,
                              .inputs = INPUTS,
                              .outputs = OUTPUTS};
    if (cpu->linear(device, &forward) != TN_OK ||
        !is_exact((gemm){c, a, b, bias, ROWS, OUTPUTS, INPUTS, INPUTS, 1, INPUTS, 1}))
        return false;

    tn_linear_args for_dx = {
        .x = other, .weight = {{{b}, INPUTS}}, .rows = ROWS, .inputs = OUTPUTS, .outputs = INPUTS};
    if (cpu->linear_backward(device, &for_dx, &(tn_linear_gradients){a, {c}, {spare}}) != TN_OK ||
        !is_exact((gemm){c, a, b, NULL, ROWS, OUTPUTS, INPUTS, INPUTS, 1, 1, OUTPUTS}))
        return false;

    for (size_t i = 0; i < TN_COUNT(c); i++)
        c[i] = 5;
    tn_linear_args for_dweight = {
        .x = b, .weight = {{{other}, ROWS}}, .rows = INPUTS, .inputs = OUTPUTS, .outputs = ROWS};
    return cpu->linear_backward(device, &for_dweight,
                                &(tn_linear_gradients){a, {spare}, {c, true}}) == TN_OK &&
           is_exact((gemm){c, a, b, NULL, ROWS, OUTPUTS, INPUTS, 1, ROWS, 1, OUTPUTS, 5});
}

static bool is_blas_loaded(void)
{
    return dlopen("libopenblas.so.0", RTLD_NOW | RTLD_NOLOAD) != NULL;
}

/* In a child, which may map only this much more, and is stopped if it hangs. */
static void assert_true_with_room(size_t megabytes, bool (*check)(void))
{
    if (dlsym(RTLD_DEFAULT, "__asan_init")) {
        print_message("# AddressSanitizer cannot run under a limit on address space\n");
        skip();
    }
    pid_t child = fork();
    if (child == 0) {
        char pages[64] = "";
        FILE *status = fopen("/proc/self/statm", "r");
        if (!status || !fgets(pages, sizeof pages, status))
            _exit(2);
        rlim_t bytes = strtoul(pages, NULL, 10) * (size_t)getpagesize() + (megabytes << 20);
        alarm(60);
        _exit(setrlimit(RLIMIT_AS, &(struct rlimit){bytes, bytes}) == 0 && check() ? 0 : 3);
    }
    int result = -1;
    waitpid(child, &result, 0);
    assert_int_equal(result, 0);
}

static bool multiplies_without_blas(void)
{
    tn_device *device;
    return open_cpu("portable", 2, TN_PRECISION_FP32, &device) == TN_OK &&
           large_gemms_are_exact(device) && !is_blas_loaded();
}

TEST(large_gemms_finish_under_a_limit_on_address_space)
{
    assert_true_with_room(200, multiplies_without_blas);
}

static bool multiplies_with_fewer_threads(void)
{
    tn_device *device;
    return open_cpu("", 1000, TN_PRECISION_FP32, &device) == TN_OK &&
           !strstr(device->description, "1000 threads") && large_gemms_are_exact(device);
}

TEST(a_device_has_fewer_threads_if_their_stacks_do_not_fit)
{
    assert_true_with_room(200, multiplies_with_fewer_threads);
}

TEST(openblas_gives_exact_gemms_and_leaves_the_environment_alone)
{
    tn_device *device = NULL;
    setenv("OPENBLAS_NUM_THREADS", "7", 1);
    assert_ok(open_cpu("portable", 2, TN_PRECISION_FP32, &device));
    assert_true(large_gemms_are_exact(device));
    assert_string_equal(getenv("OPENBLAS_NUM_THREADS"), "7");
    cpu->close(device);
    if (!is_blas_loaded()) {
        print_message("# OpenBLAS is not installed, or address space is limited\n");
        skip();
    }
}

int main(void)
{
    /* Those that fork come before any that start threads or load OpenBLAS. */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(large_gemms_finish_under_a_limit_on_address_space),
        cmocka_unit_test(a_device_has_fewer_threads_if_their_stacks_do_not_fit),
        cmocka_unit_test(an_unknown_instruction_set_is_refused_with_the_choices),
        cmocka_unit_test(the_default_is_the_best_set_and_bf16_only_where_it_has_instructions),
        cmocka_unit_test(the_callers_floating_point_mode_neither_matters_nor_changes),
        cmocka_unit_test(openblas_gives_exact_gemms_and_leaves_the_environment_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
