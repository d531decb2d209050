/* Reading the GGUF container. No count or length in it is trusted: the time taken is linear in the
 * size of the header, and the memory is bounded by GGUF_ENTRY_LIMIT. */
#include "checkpoint/gguf_read.h"

#include "base/memory.h"

enum {
    DEFAULT_ALIGNMENT = 32,
    RANK_LIMIT = 4,
    SHOWN = 100, /* bytes of a name in a message */
};

/* The bytes of a number; 0 for the other types. */
static const size_t number_sizes[] = {
    [GGUF_U8] = 1,  [GGUF_I8] = 1,   [GGUF_U16] = 2, [GGUF_I16] = 2, [GGUF_U32] = 4, [GGUF_I32] = 4,
    [GGUF_F32] = 4, [GGUF_BOOL] = 1, [GGUF_U64] = 8, [GGUF_I64] = 8, [GGUF_F64] = 8,
};

static int shown(tn_span name)
{
    return (int)tn_min(name.size, SHOWN);
}

static tn_status take(tn_span *rest, size_t size, tn_span *taken)
{
    if (size > rest->size)
        return tn_fail(TN_ERROR_DATA, "truncated or damaged: the file ends within its header");
    *taken = (tn_span){rest->data, size};
    *rest = (tn_span){rest->data + size, rest->size - size};
    return TN_OK;
}

/* An unsigned integer of so many bytes. */
static tn_status take_integer(tn_span *rest, size_t size, size_t *value)
{
    tn_span bytes;
    TN_TRY(take(rest, size, &bytes));
    *value = size == 4 ? tn_load_u32(bytes.data) : tn_load_u64(bytes.data);
    return TN_OK;
}

static tn_status take_text(tn_span *rest, tn_span *text)
{
    size_t size;
    TN_TRY(take_integer(rest, 8, &size));
    return take(rest, size, text);
}

static tn_status take_key(tn_span *rest, gguf_key *key)
{
    size_t type, count = 1;
    TN_TRY(take_text(rest, &key->name));
    TN_TRY(take_integer(rest, 4, &type));
    key->is_array = type == GGUF_ARRAY;
    if (key->is_array) {
        TN_TRY(take_integer(rest, 4, &type));
        TN_TRY(take_integer(rest, 8, &count));
    }
    if (type >= TN_COUNT(number_sizes) || type == GGUF_ARRAY)
        return tn_fail(TN_ERROR_DATA, "damaged header: '%.*s' has values of the unknown type %zu",
                       shown(key->name), key->name.data, type);
    key->values = (gguf_values){(gguf_type)type, count, rest->data};
    tn_span skipped;
    for (size_t i = 0; type == GGUF_STRING && i < count; i++)
        TN_TRY(take_text(rest, &skipped));
    return take(rest, tn_size_product(count, number_sizes[type]), &skipped);
}

/* For now, the size of its room is its offset. */
static tn_status take_tensor(tn_span *rest, gguf_tensor *tensor)
{
    size_t type;
    TN_TRY(take_text(rest, &tensor->name));
    TN_TRY(take_integer(rest, 4, &tensor->shape.rank));
    if (tensor->shape.rank > RANK_LIMIT)
        return tn_fail(TN_ERROR_DATA, "damaged header: tensor '%.*s' has %zu dimensions",
                       shown(tensor->name), tensor->name.data, tensor->shape.rank);
    for (size_t axis = tensor->shape.rank; axis-- > 0;)
        TN_TRY(take_integer(rest, 8, &tensor->shape.sizes[axis]));
    TN_TRY(take_integer(rest, 4, &type));
    tensor->type = (uint32_t)type;
    return take_integer(rest, 8, &tensor->room.size);
}

/* As llama.cpp does, this wants the tensors in the order of their data. So none overlaps another,
 * and a small file cannot describe a large model. */
static tn_status place_tensors(gguf_file *file, tn_span bytes, size_t header_size)
{
    size_t alignment = DEFAULT_ALIGNMENT;
    TN_TRY(gguf_get_count(file, "general.alignment", &alignment));
    if (alignment == 0 || (alignment & (alignment - 1)) != 0)
        return tn_fail(TN_ERROR_DATA, "damaged header: the alignment %zu is no power of 2",
                       alignment);
    size_t end = bytes.size;
    for (size_t i = file->tensor_count; i-- > 0;) {
        gguf_tensor *tensor = &file->tensors[i];
        size_t start = tn_size_sum(tn_round_up(header_size, alignment), tensor->room.size);
        if (start > bytes.size)
            return tn_fail(TN_ERROR_DATA,
                           "truncated: the file has %zu bytes, but '%.*s' starts at %zu",
                           bytes.size, shown(tensor->name), tensor->name.data, start);
        if (start > end || start % alignment != 0)
            return tn_fail(TN_ERROR_DATA, "damaged header: tensor '%.*s' is out of place",
                           shown(tensor->name), tensor->name.data);
        tensor->room = (tn_span){bytes.data + start, end - start};
        end = start;
    }
    return TN_OK;
}

/* Keys and tensors both start with their names. */
static int by_name(const void *left, const void *right)
{
    const tn_span *a = left, *b = right;
    if (a->size != b->size)
        return a->size < b->size ? -1 : 1;
    return memcmp(a->data, b->data, a->size);
}

static tn_status sort_by_name(void *entries, size_t count, size_t size)
{
    qsort(entries, count, size, by_name);
    for (size_t i = 1; i < count; i++) {
        const char *entry = (const char *)entries + i * size;
        const tn_span *name = (const void *)entry;
        if (by_name(entry - size, entry) == 0)
            return tn_fail(TN_ERROR_DATA, "damaged header: '%.*s' is there twice", shown(*name),
                           name->data);
    }
    return TN_OK;
}

static tn_status take_version(tn_span *rest)
{
    size_t version;
    if (!tn_span_skip(rest, tn_span_of("GGUF")))
        return tn_fail(TN_ERROR_DATA, "not a GGUF file");
    TN_TRY(take_integer(rest, 4, &version));
    if (version == 2 << 24 || version == 3 << 24)
        return tn_fail(TN_ERROR_UNSUPPORTED, "a big-endian GGUF file; only little-endian is read");
    if (version != 2 && version != 3)
        return tn_fail(TN_ERROR_UNSUPPORTED, "GGUF version %zu; only 2 and 3 are read", version);
    return TN_OK;
}

bool gguf_recognises(tn_span bytes)
{
    return tn_span_starts_with(bytes, tn_span_of("GGUF"));
}

tn_status gguf_parse(tn_span bytes, gguf_file *file)
{
    tn_span rest = bytes;
    TN_TRY(take_version(&rest));
    TN_TRY(take_integer(&rest, 8, &file->tensor_count));
    TN_TRY(take_integer(&rest, 8, &file->key_count));
    if (file->tensor_count > GGUF_ENTRY_LIMIT || file->key_count > GGUF_ENTRY_LIMIT)
        return tn_fail(TN_ERROR_DATA,
                       "its header claims %zu keys and %zu tensors, past the limit of %d of each",
                       file->key_count, file->tensor_count, GGUF_ENTRY_LIMIT);
    TN_TRY(TN_ALLOC(file->keys, file->key_count));
    TN_TRY(TN_ALLOC(file->tensors, file->tensor_count));
    for (size_t i = 0; i < file->key_count; i++)
        TN_TRY(take_key(&rest, &file->keys[i]));
    for (size_t i = 0; i < file->tensor_count; i++)
        TN_TRY(take_tensor(&rest, &file->tensors[i]));
    TN_TRY(sort_by_name(file->keys, file->key_count, sizeof *file->keys));
    TN_TRY(place_tensors(file, bytes, bytes.size - rest.size));
    return sort_by_name(file->tensors, file->tensor_count, sizeof *file->tensors);
}

void gguf_file_release(gguf_file *file)
{
    free(file->keys);
    free(file->tensors);
    *file = (gguf_file){0};
}

const gguf_key *gguf_find_key(const gguf_file *file, const char *name)
{
    tn_span wanted = tn_span_of(name);
    return bsearch(&wanted, file->keys, file->key_count, sizeof *file->keys, by_name);
}

const gguf_tensor *gguf_find_tensor(const gguf_file *file, const char *name)
{
    tn_span wanted = tn_span_of(name);
    return bsearch(&wanted, file->tensors, file->tensor_count, sizeof *file->tensors, by_name);
}

tn_span gguf_next_text(gguf_values *texts)
{
    tn_span text = {texts->data + sizeof(uint64_t), tn_load_u64(texts->data)};
    texts->data = text.data + text.size;
    texts->count--;
    return text;
}

double gguf_number(const gguf_values *numbers, size_t index)
{
    size_t size = number_sizes[numbers->type];
    union {
        uint64_t u64;
        int64_t i64;
        int32_t i32;
        int16_t i16;
        int8_t i8;
        float f32;
        double f64;
    } number = {0};
    memcpy(&number, numbers->data + index * size, size);
    switch (numbers->type) {
    case GGUF_I8:
        return number.i8;
    case GGUF_I16:
        return number.i16;
    case GGUF_I32:
        return number.i32;
    case GGUF_I64:
        return (double)number.i64;
    case GGUF_F32:
        return number.f32;
    case GGUF_F64:
        return number.f64;
    default:
        return (double)number.u64;
    }
}

static tn_status get_values(const gguf_file *file, const char *name, bool is_array, bool is_text,
                            gguf_values *values)
{
    static const char *const kinds[2][2] = {{"a number", "a string"},
                                            {"an array of numbers", "an array of strings"}};
    const gguf_key *key = gguf_find_key(file, name);
    if (!key)
        return TN_OK;
    bool has_text = key->values.type == GGUF_STRING;
    if (key->is_array != is_array || has_text != is_text)
        return tn_fail(TN_ERROR_DATA, "'%s' is %s; expected %s", name,
                       kinds[key->is_array][has_text], kinds[is_array][is_text]);
    *values = key->values;
    return TN_OK;
}

tn_status gguf_get_real(const gguf_file *file, const char *name, double *real)
{
    gguf_values value = {0};
    TN_TRY(get_values(file, name, false, false, &value));
    if (value.count > 0)
        *real = gguf_number(&value, 0);
    return TN_OK;
}

tn_status gguf_get_count(const gguf_file *file, const char *name, size_t *count)
{
    double real = 0;
    if (!gguf_find_key(file, name))
        return TN_OK;
    TN_TRY(gguf_get_real(file, name, &real));
    if (!(real >= 0 && real < 0x1p53) || real != (double)(size_t)real)
        return tn_fail(TN_ERROR_DATA, "'%s' is %g; expected a count", name, real);
    *count = (size_t)real;
    return TN_OK;
}

tn_status gguf_get_flag(const gguf_file *file, const char *name, bool *flag)
{
    double real = *flag;
    TN_TRY(gguf_get_real(file, name, &real));
    *flag = real != 0;
    return TN_OK;
}

tn_status gguf_get_text(const gguf_file *file, const char *name, tn_span *text)
{
    gguf_values value = {0};
    TN_TRY(get_values(file, name, false, true, &value));
    if (value.count > 0)
        *text = gguf_next_text(&value);
    return TN_OK;
}

tn_status gguf_get_texts(const gguf_file *file, const char *name, gguf_values *texts)
{
    return get_values(file, name, true, true, texts);
}

tn_status gguf_get_numbers(const gguf_file *file, const char *name, gguf_values *numbers)
{
    return get_values(file, name, true, false, numbers);
}
