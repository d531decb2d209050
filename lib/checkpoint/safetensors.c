/* Reading the safetensors container. */
#include "checkpoint/safetensors.h"

#include "base/lfs.h"
#include "base/memory.h"

#include <stdio.h>

static const struct {
    const char *name;
    size_t size;
} types[] = {
    [TN_F32] = {"F32", 4},
    [TN_BF16] = {"BF16", 2},
    [TN_F16] = {"F16", 2},
    {"F64", 8},
    {"I64", 8},
    {"U64", 8},
    {"I32", 4},
    {"U32", 4},
    {"I16", 2},
    {"U16", 2},
    {"I8", 1},
    {"U8", 1},
    {"BOOL", 1},
    {"F8_E4M3", 1},
    {"F8_E5M2", 1},
};

const char *tn_safetensors_type_name(tn_dtype dtype)
{
    return tn_dtype_is_quantized(dtype) ? "U8" : types[dtype].name;
}

static size_t type_index(const char *name)
{
    size_t index = 0;
    while (index < TN_COUNT(types) && strcmp(types[index].name, name) != 0)
        index++;
    return index;
}

size_t tn_safetensors_tensor_bytes(const char *type, tn_shape shape)
{
    size_t index = type_index(type);
    if (index == TN_COUNT(types))
        return SIZE_MAX;
    size_t bytes = types[index].size;
    for (size_t i = 0; i < shape.rank; i++)
        bytes = tn_size_product(bytes, shape.sizes[i]);
    return bytes;
}

#define WEB_PAGE "a web page; download the file itself, as ckpt-fetch does"

/* Names what people pass by mistake. Any of these can also be the start of a header's size, so
 * they are looked for only in a file that has already failed. */
static tn_status refuse_other_file(tn_span file)
{
    static const struct {
        const char *start, *description;
    } others[] = {
        {LFS_POINTER_START, LFS_POINTER_ADVICE},
        {"PK\3\4", "a zip archive, as torch.save writes; pickles are never read"},
        {"\x80\2", "a pickle; pickles are never read"},
        {"\x80\3", "a pickle; pickles are never read"},
        {"\x80\4", "a pickle; pickles are never read"},
        {"\x80\5", "a pickle; pickles are never read"},
        {"GGUF", "a GGUF file"},
        {"<!doctype", WEB_PAGE},
        {"<!DOCTYPE", WEB_PAGE},
        {"\x1f\x8b", "gzipped; unpack it first"},
    };
    if (file.size == 0)
        return tn_fail(TN_ERROR_DATA, "not a safetensors file: it is empty");
    for (size_t i = 0; i < TN_COUNT(others); i++)
        if (tn_span_starts_with(file, tn_span_of(others[i].start)))
            return tn_fail(TN_ERROR_DATA, "not a safetensors file: it is %s",
                           others[i].description);
    return tn_fail(TN_ERROR_DATA, "not a safetensors file");
}

static tn_status parse_header(tn_safetensors *file)
{
    tn_span all = {file->file.data, file->file.size};
    if (all.size < 10 || all.data[8] != '{')
        return refuse_other_file(all);
    size_t size = tn_load_u64(all.data);
    if (size > TN_HEADER_LIMIT)
        return tn_fail(TN_ERROR_DATA, "its header claims %zu bytes, past the limit of %d MiB", size,
                       TN_HEADER_LIMIT >> 20);
    if (size > all.size - 8)
        return tn_fail(TN_ERROR_DATA, "truncated: the file ends within its header");
    file->header = (tn_span){all.data, 8 + size};
    tn_json_parsing how = {.unique_keys = true};
    TN_TRY_AT(tn_json_parse((tn_span){all.data + 8, size}, &how, &file->json), "damaged header");
    return TN_OK;
}

static bool parse_shape(const tn_json *array, tn_shape *shape)
{
    shape->rank = json_array_size(array);
    if (!json_is_array(array) || shape->rank > TN_RANK_LIMIT)
        return false;
    for (size_t i = 0; i < shape->rank; i++) {
        const tn_json *size = json_array_get(array, i);
        if (!json_is_integer(size) || json_integer_value(size) < 0)
            return false;
        shape->sizes[i] = (size_t)json_integer_value(size);
    }
    return true;
}

static tn_status parse_tensor(const tn_safetensors *file, tn_json *entry, tn_stored_tensor *tensor)
{
    const tn_json *offsets = json_at(entry, "data_offsets");
    const tn_json *first = json_array_get(offsets, 0), *last = json_array_get(offsets, 1);
    int64_t start = json_integer_value(first), end = json_integer_value(last);
    tensor->type = json_string_value(json_at(entry, "dtype"));
    if (!tensor->type || !parse_shape(json_at(entry, "shape"), &tensor->shape) ||
        json_array_size(offsets) != 2 || !json_is_integer(first) || !json_is_integer(last) ||
        start < 0 || end < start)
        return tn_fail(TN_ERROR_DATA, "damaged header: tensor '%.100s' is not properly described",
                       tensor->name);
    if (type_index(tensor->type) == TN_COUNT(types))
        return tn_fail(TN_ERROR_DATA, "tensor '%.100s' has the unknown type '%.20s'", tensor->name,
                       tensor->type);
    size_t size = (size_t)(end - start);
    if (size != tn_safetensors_tensor_bytes(tensor->type, tensor->shape))
        return tn_fail(TN_ERROR_DATA,
                       "damaged header: the shape and type of '%.100s' do not make its %zu bytes",
                       tensor->name, size);
    if ((size_t)end > file->file.size - file->header.size)
        return tn_fail(TN_ERROR_DATA, "truncated: the file has %zu bytes, but '%.100s' ends at %zu",
                       file->file.size, tensor->name, file->header.size + (size_t)end);
    tensor->bytes = (tn_span){file->file.data + file->header.size + start, size};
    return TN_OK;
}

static int by_place(const void *left, const void *right)
{
    tn_span a = ((const tn_stored_tensor *)left)->bytes;
    tn_span b = ((const tn_stored_tensor *)right)->bytes;
    if (a.data != b.data)
        return a.data < b.data ? -1 : 1;
    return (a.size > b.size) - (a.size < b.size);
}

static tn_status list_tensors(tn_safetensors *file)
{
    TN_TRY(TN_ALLOC(file->tensors, json_member_count(file->json)));
    for (json_member entry = json_members(file->json); json_next(&entry);) {
        if (strcmp(entry.key, "__metadata__") == 0)
            continue;
        tn_stored_tensor *tensor = &file->tensors[file->count++];
        tensor->name = entry.key;
        TN_TRY(parse_tensor(file, entry.value, tensor));
    }
    qsort(file->tensors, file->count, sizeof *file->tensors, by_place);

    size_t end = file->header.size;
    for (size_t i = 0; i < file->count; i++) {
        const tn_stored_tensor *tensor = &file->tensors[i];
        if (tensor->bytes.data != file->file.data + end)
            return tn_fail(TN_ERROR_DATA, "damaged header: a gap or an overlap before '%.100s'",
                           tensor->name);
        end += tensor->bytes.size;
        /* The parsed header doubles as the table of names. */
        TN_TRY(tn_json_set(json_at(file->json, tensor->name), "index", json_object_new_uint64(i)));
    }
    if (end != file->file.size)
        return tn_fail(TN_ERROR_DATA, "damaged: %zu bytes follow the last tensor",
                       file->file.size - end);
    return TN_OK;
}

tn_status tn_safetensors_open(const char *path, tn_safetensors **result)
{
    TN_OWNED(tn_safetensors) *file = NULL;
    TN_TRY(TN_ALLOC(file, 1));
    TN_TRY(tn_format(&file->path, "%s", path));
    TN_TRY(tn_mapping_open(&file->file, path));
    TN_TRY_AT(parse_header(file), "%s", path);
    TN_TRY_AT(list_tensors(file), "%s", path);
    *result = TN_TAKE(file);
    return TN_OK;
}

void tn_safetensors_free(tn_safetensors *file)
{
    if (!file)
        return;
    tn_json_free(file->json);
    tn_mapping_release(&file->file);
    free(file->tensors);
    free(file->path);
    free(file);
}

const tn_stored_tensor *tn_safetensors_find(const tn_safetensors *file, const char *name)
{
    const tn_json *index = json_at(json_at(file->json, name), "index");
    return index ? &file->tensors[json_integer_value(index)] : NULL;
}

const char *tn_safetensors_text(const tn_safetensors *file, const char *key)
{
    return json_string_value(json_at(json_at(file->json, "__metadata__"), key));
}

static tn_status print_shape(tn_shape shape, tn_buffer *text)
{
    TN_TRY(tn_buffer_print(text, "["));
    for (size_t i = 0; i < shape.rank; i++)
        TN_TRY(tn_buffer_print(text, "%s%zu", i > 0 ? ", " : "", shape.sizes[i]));
    return tn_buffer_print(text, "]");
}

tn_status tn_expect_shape(const char *name, tn_shape shape, tn_shape expected)
{
    if (shape.rank == expected.rank &&
        memcmp(shape.sizes, expected.sizes, expected.rank * sizeof *expected.sizes) == 0)
        return TN_OK;
    TN_SCOPED(tn_buffer) text = {0};
    TN_TRY(print_shape(shape, &text));
    TN_TRY(tn_buffer_print(&text, ", but the configuration needs "));
    TN_TRY(print_shape(expected, &text));
    return tn_fail(TN_ERROR_DATA, "tensor '%s' is %s", name, text.data);
}

tn_status tn_safetensors_expect_shape(const tn_safetensors *file, const tn_stored_tensor *tensor,
                                      tn_shape expected)
{
    TN_TRY_AT(tn_expect_shape(tensor->name, tensor->shape, expected), "%s", file->path);
    return TN_OK;
}

tn_status tn_safetensors_numbers(const tn_safetensors *file, const char *name, tn_shape shape,
                                 tn_matrix *numbers)
{
    const tn_stored_tensor *tensor = tn_safetensors_find(file, name);
    if (!tensor)
        return tn_fail(TN_ERROR_DATA, "%s: tensor '%s' is missing", file->path, name);
    TN_TRY(tn_safetensors_expect_shape(file, tensor, shape));
    size_t type = type_index(tensor->type);
    if (type > TN_F16)
        return tn_fail(TN_ERROR_UNSUPPORTED, "%s: tensor '%s' is %s; expected F32, F16 or BF16",
                       file->path, name, tensor->type);
    *numbers = (tn_matrix){tensor->bytes.data, (tn_dtype)type};
    return TN_OK;
}
