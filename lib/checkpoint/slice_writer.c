/* Writing a slice: its rows are gathered from the sources, averaged, reordered and quantized. */
#include "checkpoint/source.h"

#include "base/memory.h"

#include <math.h>

enum {
    BAND = 1 << 18 /* numbers written at a time, unless the slice is to be transposed */
};

/* The mean over the chain of sources. `sums` is working space. */
static void read_mean_row(const tn_source *first, const model_slice *slice, size_t row,
                          double *sums, float *values)
{
    size_t index = (size_t)(slice->parameter - first->model->parameters);
    size_t count = 0;
    for (const tn_source *source = first; source; source = source->next, count++) {
        source_read_row(source, index, row, values);
        for (size_t i = 0; first->next && i < slice->columns; i++)
            sums[i] = count ? sums[i] + values[i] : values[i];
    }
    for (size_t i = 0; count > 1 && i < slice->columns; i++)
        values[i] = (float)(sums[i] / (double)count);
}

static tn_status gather(const tn_source *source, const model_slice *slice, tn_range rows,
                        float *band)
{
    size_t columns = slice->columns;
    TN_FREED double *sums = NULL;
    TN_FREED float *values = NULL;
    TN_TRY(TN_ALLOC(sums, columns));
    TN_TRY(TN_ALLOC(values, columns));
    for (size_t i = 0; i < rows.count; i++) {
        size_t row = rows.start + i;
        if (slice->parameter && row < slice->rows)
            read_mean_row(source, slice, slice_parameter_row(&source->model->config, slice, row),
                          sums, values);
        else
            memset(values, 0, columns * sizeof *values);
        if (slice->is_rope_divisors)
            values[0] = family_rope_divisor(&source->model->config, row);
        if (slice->shift != 0)
            values[0] += slice->shift;
        for (size_t j = 0; j < columns; j++)
            band[slice->transposed ? j * rows.count + i : i * columns + j] = values[j];
    }
    return TN_OK;
}

static tn_status check_range(const model_slice *slice, const float *band, size_t count,
                             tn_dtype dtype)
{
    for (size_t i = 0; i < count; i++)
        if (fabsf(band[i]) > tn_dtypes[dtype].largest)
            return tn_fail(TN_ERROR_UNSUPPORTED, "'%s' holds %g, too large for %s; use bf16 or f32",
                           slice->name, band[i], tn_dtype_names[dtype]);
    return TN_OK;
}

/* The head's importance matrix: the mean square of each of its inputs. They come from a norm, so
 * weight^2 + bias^2 estimates it with no calibration data. NULL for any other matrix. */
static tn_status find_importance(const tn_source *source, const model_slice *slice,
                                 float **importance)
{
    const tn_model *model = source->model;
    if (slice->parameter != model->head.weight || slice->transposed || !model->final_norm.weight)
        return TN_OK;
    TN_FREED float *values = NULL;
    TN_TRY(TN_ALLOC(values, slice->columns));
    TN_TRY(TN_ALLOC(*importance, slice->columns));
    const tn_parameter *vectors[] = {model->final_norm.weight, model->final_norm.bias};
    for (size_t i = 0; i < TN_COUNT(vectors) && vectors[i]; i++) {
        model_slice whole = slice_of_whole(vectors[i]);
        whole.shift = i == 0 && model->config.norm_plus_one ? 1 : 0;
        TN_TRY(gather(source, &whole, (tn_range){0, whole.rows}, values));
        for (size_t j = 0; j < slice->columns; j++)
            (*importance)[j] += values[j] * values[j];
    }
    return TN_OK;
}

/* Rows that are already of the quantized type are kept, since a second search could choose other
 * scales. False if some are not. */
static bool copy_quantized(const tn_source *source, const model_slice *slice, tn_range rows,
                           tn_dtype dtype, char *bytes)
{
    if (!tn_dtype_is_quantized(dtype) || source->next)
        return false;
    size_t index = (size_t)(slice->parameter - source->model->parameters);
    size_t row_bytes = tn_dtype_bytes(dtype, slice->columns);
    for (size_t i = 0; i < rows.count; i++) {
        size_t row = slice_parameter_row(&source->model->config, slice, rows.start + i);
        const void *stored = source_find_row(source, index, row, dtype);
        if (!stored)
            return false;
        memcpy(bytes + i * row_bytes, stored, row_bytes);
    }
    return true;
}

tn_status write_slice(const conversion *job, const model_slice *slice, tn_dtype dtype,
                      tn_output *output, uint32_t *crc)
{
    size_t rows = slice->rows + slice->padding;
    size_t band_rows = slice->transposed ? rows : tn_min(rows, tn_divide_up(BAND, slice->columns));
    TN_FREED float *band = NULL;
    TN_FREED char *bytes = NULL;
    TN_FREED float *importance = NULL;
    /* A head that is finer than the blocks gets no search, and so has llama.cpp's numbers too. */
    if (tn_dtype_is_quantized(dtype) && dtype == job->target->dtype)
        TN_TRY(find_importance(job->source, slice, &importance));
    TN_TRY(TN_ALLOC(band, band_rows * slice->columns));
    TN_TRY(TN_ALLOC(bytes, tn_dtype_bytes(dtype, band_rows * slice->columns)));
    for (size_t row = 0; row < rows; row += band_rows) {
        tn_range band_range = {row, tn_min(band_rows, rows - row)};
        size_t count = band_range.count * slice->columns;
        bool is_copied = copy_quantized(job->source, slice, band_range, dtype, bytes);
        if (!is_copied)
            TN_TRY(gather(job->source, slice, band_range, band));
        TN_TRY(source_check_files(job->source));
        if (!is_copied)
            TN_TRY(check_range(slice, band, count, dtype));
        for (size_t i = 0; !is_copied && i < count; i += slice->columns)
            tn_dtypes[dtype].quantize(bytes + tn_dtype_bytes(dtype, i), band + i, importance,
                                      slice->columns);
        TN_TRY(tn_output_write(output, bytes, tn_dtype_bytes(dtype, count)));
        if (crc)
            *crc = tn_crc32(*crc, bytes, tn_dtype_bytes(dtype, count));
        if (job->target->progress)
            TN_TRY(job->target->progress(count));
    }
    return TN_OK;
}
