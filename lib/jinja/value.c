/* A run's memory and limits, and the building of strings, lists and dictionaries. */
#include "jinja/value.h"

#include "base/memory.h"
#include "base/utf8.h"
#include "jinja/operators.h"

enum {
    BLOCK_SIZE = 16 << 10,
    LEAST_TEXT_ROOM = 48,
    BYTES_PER_STEP = 16, /* of copying */
};

typedef struct jinja_block {
    struct jinja_block *older;
    size_t used, size;
    char bytes[];
} jinja_block;

void jinja_run_release(jinja_run *run)
{
    while (run->blocks) {
        jinja_block *older = run->blocks->older;
        free(run->blocks);
        run->blocks = older;
    }
    *run = (jinja_run){0};
}

void *jinja_alloc(jinja_run *run, size_t count, size_t element_size)
{
    size_t size = tn_round_up(tn_size_product(count, element_size), sizeof(void *));
    if (!run->blocks || size > run->blocks->size - run->blocks->used) {
        size_t limit = JINJA_MEMORY_LIMIT + JINJA_MEMORY_PER_BYTE * run->data_size;
        size_t block_size = tn_max(size, BLOCK_SIZE);
        run->memory = tn_size_sum(run->memory, block_size);
        if (run->memory > limit) {
            tn_set_error("it needs more than the limit of %zu MiB of memory", limit >> 20);
            return NULL;
        }
        jinja_block *block = tn_alloc(1, sizeof *block + block_size);
        if (!block)
            return NULL;
        *block = (jinja_block){run->blocks, 0, block_size};
        run->blocks = block;
    }
    run->blocks->used += size;
    return run->blocks->bytes + run->blocks->used - size;
}

tn_status jinja_spend(jinja_run *run, size_t steps)
{
    size_t limit = JINJA_STEP_LIMIT + JINJA_STEPS_PER_BYTE * run->data_size;
    run->steps = tn_size_sum(run->steps, steps);
    return run->steps <= limit ? TN_OK
                               : jinja_fail("it takes more than the limit of %zu steps", limit);
}

tn_status jinja_descend(jinja_run *run)
{
    if (++run->depth > JINJA_DEPTH_LIMIT)
        return jinja_fail("it nests deeper than the limit of %d levels", JINJA_DEPTH_LIMIT);
    return jinja_spend(run, 1);
}

const char *jinja_kind_name(jinja_kind kind)
{
    static const char *const names[] = {
        "nothing",
        "an undefined value",
        "none",
        "a boolean",
        "an integer",
        "a float",
        "a string",
        "a list",
        "a tuple",
        "a range",
        "a dictionary's view",
        "a dictionary",
        "a generator",
        "a namespace",
        "a loop",
        "a macro",
        "a function",
    };
    return names[kind];
}

void jinja_describe_misuse(const jinja_value *value, const char *used)
{
    if (value->kind == JINJA_UNDEFINED && value->text.size > 0)
        tn_set_error("'%.*s' is undefined, and cannot be %s", JINJA_SHOWN(value->text), used);
    else
        tn_set_error("%s cannot be %s", jinja_kind_name(value->kind), used);
}

static tn_status make_text_room(jinja_run *run, jinja_text *text, size_t extra)
{
    size_t limit = JINJA_OUTPUT_LIMIT + JINJA_OUTPUT_PER_BYTE * run->data_size;
    if (text->size + extra > limit)
        return jinja_fail("it makes more than the limit of %zu MiB of text", limit >> 20);
    if (text->room && text->room->next == text->data + text->size && text->room->count >= extra)
        return TN_OK;
    size_t capacity = (text->size + extra) / 2 * 3 + LEAST_TEXT_ROOM;
    char *data;
    TN_TRY(JINJA_ALLOC(run, data, 2 * capacity));
    uint8_t *marks = (uint8_t *)data + capacity;
    memcpy(data, jinja_span(*text).data, text->size);
    if (text->marks)
        memcpy(marks, text->marks, text->size);
    else
        memset(marks, 0, text->size);
    *text = (jinja_text){data, marks, text->size};
    TN_TRY(JINJA_ALLOC(run, text->room, 1));
    *text->room = (jinja_room){data + text->size, capacity - text->size};
    return TN_OK;
}

tn_status jinja_append_marked(jinja_run *run, jinja_text *text, tn_span more, uint8_t marks)
{
    if (more.size == 0)
        return TN_OK;
    TN_TRY(make_text_room(run, text, more.size));
    memcpy((char *)text->data + text->size, more.data, more.size);
    memset(text->marks + text->size, marks, more.size);
    text->size += more.size;
    *text->room = (jinja_room){text->data + text->size, text->room->count - more.size};
    return jinja_spend(run, more.size / BYTES_PER_STEP);
}

tn_status jinja_append(jinja_run *run, jinja_text *text, jinja_text more)
{
    TN_TRY(jinja_append_marked(run, text, jinja_span(more), 0));
    if (more.marks && more.size > 0)
        memcpy(text->marks + text->size - more.size, more.marks, more.size);
    return TN_OK;
}

tn_status jinja_append_word(jinja_run *run, jinja_text *text, const char *word)
{
    return jinja_append_marked(run, text, tn_span_of(word), 0);
}

size_t jinja_character(jinja_text text, size_t at, uint32_t *code)
{
    size_t size = utf8_decode(jinja_span(text), at, code);
    if (size == 0)
        *code = 0xfffd;
    return tn_max(size, 1);
}

tn_status jinja_push(jinja_run *run, jinja_list *list, jinja_value item)
{
    if (!list->room || list->room->next != list->items + list->count || list->room->count == 0) {
        jinja_value *items;
        size_t spare = list->count / 2 + 4;
        TN_TRY(JINJA_ALLOC(run, items, list->count + spare));
        for (size_t i = 0; i < list->count; i++)
            items[i] = list->items[i];
        list->items = items;
        TN_TRY(JINJA_ALLOC(run, list->room, 1));
        list->room->count = spare;
    }
    list->items[list->count++] = item;
    *list->room = (jinja_room){list->items + list->count, list->room->count - 1};
    return jinja_spend(run, 1);
}

static tn_status check_key(jinja_run *run, const jinja_value *key)
{
    if (key->kind == JINJA_LIST || key->kind == JINJA_DICT || key->kind == JINJA_VIEW)
        return jinja_misused(key, "a key");
    for (size_t i = 0; key->kind == JINJA_TUPLE && i < key->list.count; i++) {
        TN_TRY(jinja_descend(run));
        TN_TRY(check_key(run, &key->list.items[i]));
        run->depth--;
    }
    return TN_OK;
}

tn_status jinja_find(jinja_run *run, jinja_list dict, const jinja_value *key, jinja_value **found)
{
    *found = NULL;
    TN_TRY(check_key(run, key));
    for (size_t i = 0; i < dict.count && !*found; i += 2) {
        bool is_equal;
        TN_TRY(jinja_equal(run, &dict.items[i], key, &is_equal));
        if (is_equal)
            *found = &dict.items[i + 1];
    }
    return TN_OK;
}

tn_status jinja_put(jinja_run *run, jinja_list *dict, jinja_value key, jinja_value value)
{
    jinja_value *found;
    TN_TRY(jinja_find(run, *dict, &key, &found));
    if (found) {
        *found = value;
        return TN_OK;
    }
    TN_TRY(jinja_push(run, dict, key));
    return jinja_push(run, dict, value);
}

bool jinja_is_true(const jinja_value *value)
{
    if (jinja_is_number(value))
        return jinja_real(value) != 0;
    if (value->kind == JINJA_STRING)
        return value->text.size > 0;
    if (value->kind >= JINJA_LIST && value->kind <= JINJA_DICT)
        return value->list.count > 0;
    return value->kind > JINJA_NONE;
}

tn_status jinja_items(jinja_run *run, const jinja_value *value, jinja_list *items)
{
    *items = (jinja_list){0};
    uint32_t code;
    switch (value->kind) {
    case JINJA_UNDEFINED:
        return TN_OK;
    case JINJA_STRING:
        for (size_t at = 0, size; at < value->text.size; at += size) {
            size = jinja_character(value->text, at, &code);
            TN_TRY(jinja_push(run, items, jinja_string(jinja_slice(value->text, at, at + size))));
        }
        return TN_OK;
    case JINJA_LIST:
    case JINJA_TUPLE:
    case JINJA_RANGE:
    case JINJA_VIEW:
        *items = value->list;
        return TN_OK;
    case JINJA_DICT:
        for (size_t i = 0; i < value->list.count; i += 2)
            TN_TRY(jinja_push(run, items, value->list.items[i]));
        return TN_OK;
    case JINJA_GENERATOR:
        *items = *value->shared;
        *value->shared = (jinja_list){0};
        return TN_OK;
    default:
        return jinja_misused(value, "iterated over");
    }
}
