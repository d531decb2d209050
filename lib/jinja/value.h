/* A template's values, which behave as Python's do, and the run that holds their memory.
 *
 * Values are copied freely and never freed one by one. Only a namespace can be changed, and a
 * generator used up. */
#ifndef JINJA_VALUE_H
#define JINJA_VALUE_H

#include "base/bytes.h"

/* Provenance: every byte of a string has marks, which follow it through every operation. A byte
 * of the template's own text starts with none. */
enum {
    JINJA_DATA = 1,       /* it came from outside the template */
    JINJA_GENERATED = 2,  /* it was output in a generation block */
    JINJA_ITEM_START = 4, /* it began the output of an iteration that marks_of_item marked */
    JINJA_FIRST_FREE_MARK = 8,
};

/* Strings and lists grow as Go's slices do: one that ends where its allocation's spare room begins
 * is extended in place. Other values see only their own part, and `a = a + b` takes linear time. */
typedef struct jinja_room {
    const void *next;
    size_t count;
} jinja_room;

/* Starts as {0}. */
typedef struct jinja_text {
    const char *data;
    uint8_t *marks; /* NULL if no byte has any */
    size_t size;
    jinja_room *room;
} jinja_text;

/* Starts as {0}. A dictionary's has keys and values in turn. */
typedef struct jinja_list {
    struct jinja_value *items;
    size_t count;
    jinja_room *room;
} jinja_list;

typedef enum jinja_kind {
    JINJA_ABSENT, /* no value: an argument that was left out, or a variable that is not set */
    JINJA_UNDEFINED,
    JINJA_NONE,
    JINJA_BOOLEAN,
    JINJA_INTEGER,
    JINJA_FLOAT,
    JINJA_STRING,
    JINJA_LIST,
    JINJA_TUPLE,
    JINJA_RANGE,
    JINJA_VIEW, /* a dictionary's keys(), values() or items() */
    JINJA_DICT,
    JINJA_GENERATOR,
    JINJA_NAMESPACE,
    JINJA_LOOP,
    JINJA_MACRO,
    JINJA_FUNCTION,
} jinja_kind;

typedef struct jinja_value {
    jinja_kind kind;
    bool is_safe;    /* a string that has been through the filter `safe` */
    bool is_rounded; /* a float that stands for an integer beyond 64 bits */
    union {
        int64_t integer; /* also a boolean */
        double real;
        jinja_text text;    /* also the name of what is undefined */
        jinja_list list;    /* from JINJA_LIST to JINJA_DICT */
        jinja_list *shared; /* a namespace's dictionary, or what a generator has left */
        struct jinja_loop *loop;
        struct {
            const struct jinja_node *node;
            struct jinja_scope *scope;
        } macro;
        struct {
            const struct jinja_builtin *builtin; /* NULL if it is not supported */
            const struct jinja_value *subject;   /* a method's */
            tn_span name;
        } function;
    };
} jinja_value;

/* The limits of a run. All but the depth grow with the data that the run is given. */
enum {
    JINJA_DEPTH_LIMIT = 500,
    JINJA_STEP_LIMIT = 50 * 1000 * 1000,
    JINJA_MEMORY_LIMIT = 128 << 20,
    JINJA_OUTPUT_LIMIT = 8 << 20, /* bytes in any one string */
    JINJA_STEPS_PER_BYTE = 64,
    JINJA_MEMORY_PER_BYTE = 64,
    JINJA_OUTPUT_PER_BYTE = 8,
};

/* One rendering. Starts as {0}. */
typedef struct jinja_run {
    struct jinja_block *blocks;
    size_t data_size, steps, memory, depth;
    size_t failed_line;
    /* If present, gives marks to the output of a loop's iteration over an item. */
    uint8_t (*marks_of_item)(const jinja_value *item);
} jinja_run;

/* Ends all of its values. The run can then be used again. */
void jinja_run_release(jinja_run *run);

/* Points `pointer` at `count` elements, which are not zeroed. Yields a status. */
#define JINJA_ALLOC(run, pointer, count)                                                           \
    (((pointer) = jinja_alloc(run, count, sizeof *(pointer))) ? TN_OK : TN_ERROR_DATA)
void *jinja_alloc(jinja_run *run, size_t count, size_t element_size);

tn_status jinja_spend(jinja_run *run, size_t steps) TN_CHECKED;

/* Spends a step and goes a level deeper. On success the caller must decrement run->depth; after a
 * failure the depth no longer matters. */
tn_status jinja_descend(jinja_run *run) TN_CHECKED;

/* For a template that Jinja would reject too, and for one that needs more than is here. */
#define jinja_fail(...) tn_fail(TN_ERROR_DATA, __VA_ARGS__)
#define jinja_refuse(format, ...)                                                                  \
    tn_fail(TN_ERROR_UNSUPPORTED, format " is not supported", ##__VA_ARGS__)

/* The arguments of "%.*s". */
#define JINJA_SHOWN(span) (int)((span).size < 60 ? (span).size : 60), (span).size ? (span).data : ""

/* Fails, saying that the value cannot be `used`, as in "iterated over". */
#define jinja_misused(value, used) (jinja_describe_misuse(value, used), TN_ERROR_DATA)
void jinja_describe_misuse(const jinja_value *value, const char *used);
const char *jinja_kind_name(jinja_kind kind);

static inline jinja_value jinja_boolean(bool truth)
{
    return (jinja_value){JINJA_BOOLEAN, .integer = truth};
}

static inline jinja_value jinja_integer(int64_t integer)
{
    return (jinja_value){JINJA_INTEGER, .integer = integer};
}

static inline jinja_value jinja_float(double real)
{
    return (jinja_value){JINJA_FLOAT, .real = real};
}

static inline jinja_value jinja_string(jinja_text text)
{
    return (jinja_value){JINJA_STRING, .text = text};
}

/* Borrows the bytes, as the template's own text. */
static inline jinja_text jinja_own(tn_span span)
{
    return (jinja_text){span.data, NULL, span.size};
}

static inline jinja_value jinja_word(const char *word)
{
    return jinja_string(jinja_own(tn_span_of(word)));
}

static inline jinja_value jinja_undefined(tn_span name)
{
    return (jinja_value){JINJA_UNDEFINED, .text = jinja_own(name)};
}

static inline tn_span jinja_span(jinja_text text)
{
    return (tn_span){text.size ? text.data : "", text.size};
}

static inline uint8_t jinja_marks_at(jinja_text text, size_t at)
{
    return text.marks ? text.marks[at] : 0;
}

static inline jinja_text jinja_slice(jinja_text text, size_t start, size_t end)
{
    if (start == end)
        return (jinja_text){0};
    return (jinja_text){text.data + start, text.marks ? text.marks + start : NULL, end - start,
                        text.room};
}

static inline bool jinja_is_integer(const jinja_value *value)
{
    return value->kind == JINJA_INTEGER || value->kind == JINJA_BOOLEAN;
}

static inline bool jinja_is_number(const jinja_value *value)
{
    return jinja_is_integer(value) || value->kind == JINJA_FLOAT;
}

static inline double jinja_real(const jinja_value *number)
{
    return number->kind == JINJA_FLOAT ? number->real : (double)number->integer;
}

static inline bool jinja_is_array(const jinja_value *value)
{
    return value->kind >= JINJA_LIST && value->kind <= JINJA_RANGE;
}

static inline bool jinja_says(const jinja_value *value, const char *word)
{
    return value->kind == JINJA_STRING && tn_span_equal(jinja_span(value->text), tn_span_of(word));
}

tn_status jinja_append(jinja_run *run, jinja_text *text, jinja_text more) TN_CHECKED;
tn_status jinja_append_marked(jinja_run *run, jinja_text *text, tn_span more,
                              uint8_t marks) TN_CHECKED;
tn_status jinja_append_word(jinja_run *run, jinja_text *text, const char *word) TN_CHECKED;

/* The size of the character at `at`. A byte that is not UTF-8 is a character, read as U+FFFD. */
size_t jinja_character(jinja_text text, size_t at, uint32_t *code);

tn_status jinja_push(jinja_run *run, jinja_list *list, jinja_value item) TN_CHECKED;

/* Sets *found to NULL if the dictionary lacks the key. */
tn_status jinja_find(jinja_run *run, jinja_list dict, const jinja_value *key,
                     jinja_value **found) TN_CHECKED;
/* Changes the dictionary in place, so it must be a new one or a namespace's. */
tn_status jinja_put(jinja_run *run, jinja_list *dict, jinja_value key,
                    jinja_value value) TN_CHECKED;

bool jinja_is_true(const jinja_value *value);

/* What a loop over the value would yield. That uses up a generator. */
tn_status jinja_items(jinja_run *run, const jinja_value *value, jinja_list *items) TN_CHECKED;

#endif
