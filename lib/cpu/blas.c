/* Loading OpenBLAS safely, and choosing the GEMMs that it gets.
 *
 * It is not linked, because it would start threads and map 180 MB in every process. */
#include "cpu/blas.h"

#include "base/memory.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <sys/resource.h>

/* Constants of cblas.h, and the answers of openblas_get_parallel. */
enum {
    ROW_MAJOR = 101,
    NO_TRANSPOSE = 111,
    TRANSPOSED = 112,
    SERIAL_BUILD = 0,
    OPENMP_BUILD = 2,
};

enum {
    BUFFER_BYTES = 128 << 20, /* it maps one for each call that runs at once */
    MIN_SIDE = 192,           /* of a tile; on smaller ones it loses time in packing */
    MIN_K = 256,
};

static struct {
    void (*sgemm)(int order, int transpose_a, int transpose_b, int m, int n, int k, float alpha,
                  const float *a, int a_stride, const float *b, int b_stride, float beta, float *c,
                  int c_stride);
} blas;

/* OpenBLAS retries a failed mapping for ever, and maps its buffers whenever calls first overlap.
 * Under a limit, room that is there now may be gone by then, so any limit rules it out. */
static bool has_room(void)
{
    struct rlimit space, data;
    return getrlimit(RLIMIT_AS, &space) == 0 && space.rlim_cur == RLIM_INFINITY &&
           getrlimit(RLIMIT_DATA, &data) == 0 && data.rlim_cur == RLIM_INFINITY &&
           cpu_has_address_space(tn_size_product(2 * CPU_TASKS, BUFFER_BYTES));
}

/* It reads its number of threads as it is loaded. The environment is then put back. */
static void *open_without_threads(void)
{
    static const char variable[] = "OPENBLAS_NUM_THREADS";
    const char *value = getenv(variable);
    TN_FREED char *saved = NULL;
    if ((value && tn_format(&saved, "%s", value) != TN_OK) || setenv(variable, "1", 1) != 0)
        return NULL;
    void *library = dlopen("libopenblas.so.0", RTLD_NOW | RTLD_LOCAL);
    if (saved)
        setenv(variable, saved, 1);
    else
        unsetenv(variable);
    return library;
}

static void load(void)
{
    void *library = has_room() ? open_without_threads() : NULL;
    if (!library)
        return;
    int (*build)(void) = (int (*)(void))dlsym(library, "openblas_get_parallel");
    int (*threads)(void) = (int (*)(void))dlsym(library, "openblas_get_num_threads");
    /* The serial build is wrong when calls overlap. The OpenMP build would start threads beside
     * ours. And a program that had already loaded it with threads is to keep them. */
    if (!build || !threads || build() == SERIAL_BUILD || build() == OPENMP_BUILD || threads() != 1)
        return;
    blas.sgemm = (__typeof__(blas.sgemm))dlsym(library, "cblas_sgemm");
}

static bool is_large_fp32(const cpu_device *device, const cpu_gemm_args *gemm)
{
    size_t side = tn_min(gemm->m, gemm->n);
    size_t largest = tn_max(tn_max(gemm->m, gemm->k),
                            tn_max(gemm->stride, tn_max(gemm->a.stride, gemm->b.stride)));
    return !device->is_bf16 && !cpu_is_packed(gemm->a) && !cpu_is_packed(gemm->b) &&
           gemm->b.dtype == TN_F32 && side >= MIN_SIDE &&
           gemm->m * gemm->n >= CPU_TASKS * MIN_SIDE * MIN_SIDE && gemm->k >= MIN_K &&
           largest <= INT_MAX;
}

bool cpu_blas_takes(const cpu_device *device, const cpu_gemm_args *gemm)
{
    if (device->isa->faster_than_blas || !is_large_fp32(device, gemm))
        return false;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return blas.sgemm != NULL;
}

void cpu_blas_gemm(const cpu_gemm_args *gemm)
{
    cpu_view a = gemm->a, b = gemm->b;
    blas.sgemm(ROW_MAJOR, a.layout == CPU_K_MAJOR ? NO_TRANSPOSE : TRANSPOSED,
               b.layout == CPU_MN_MAJOR ? NO_TRANSPOSE : TRANSPOSED, (int)gemm->m, (int)gemm->n,
               (int)gemm->k, 1, a.data, (int)a.stride, b.data, (int)b.stride,
               gemm->accumulate ? 1 : 0, gemm->c, (int)gemm->stride);
}
