/* The effects of statements: output, assignment, loops and macros. */
#include "jinja/evaluate.h"

#include "jinja/print.h"

typedef struct frame {
    jinja_run *run;
    jinja_scope *scope;
    jinja_text *out;
    const jinja_node *jump; /* a break or a continue that is on its way to its loop */
} frame;

/* A loop's condition is tested as late as possible, since the body may change its answer. */
typedef struct jinja_loop {
    const jinja_node *node;
    jinja_scope *condition_scope;
    jinja_list untested, items;
    size_t index;
} jinja_loop;

static tn_status execute(frame *f, const jinja_node *first);

/* A scope is the run's, since a macro may outlive the one that it was defined in. */
static tn_status new_scope(jinja_run *run, const jinja_scope *parent, jinja_scope **scope)
{
    TN_TRY(JINJA_ALLOC(run, *scope, 1));
    **scope = (jinja_scope){parent};
    return TN_OK;
}

static tn_status assign(jinja_run *run, jinja_scope *scope, const jinja_node *target,
                        jinja_value value)
{
    if (target->kind == NODE_NAME)
        return jinja_put(run, &scope->variables, target->value, value);
    if (target->kind == NODE_ATTRIBUTE) {
        jinja_value owner;
        TN_TRY(jinja_evaluate(run, scope, target->a, &owner));
        if (owner.kind != JINJA_NAMESPACE)
            return jinja_misused(&owner, "given an attribute, as a namespace can");
        return jinja_put(run, owner.shared, target->value, value);
    }
    if (target->kind != NODE_TUPLE)
        return jinja_fail("only names and a namespace's attributes can be set");
    jinja_list items;
    size_t count = 0;
    TN_TRY(jinja_items(run, &value, &items));
    for (const jinja_node *part = target->a; part; part = part->next, count++)
        if (count < items.count)
            TN_TRY(assign(run, scope, part, items.items[count]));
    return count == items.count
               ? TN_OK
               : jinja_fail("%zu values cannot be unpacked into %zu names", items.count, count);
}

/* Marks what has been output since `start`. */
static tn_status mark_output(const frame *f, size_t start, uint8_t marks, uint8_t first_marks)
{
    for (size_t at = start; at < f->out->size; at++)
        f->out->marks[at] |= marks | (at == start ? first_marks : 0);
    return jinja_spend(f->run, (f->out->size - start) / 16);
}

/* Tests items until the loop has `count` of them, or all. */
static tn_status fill(jinja_run *run, jinja_loop *loop, size_t count)
{
    while (loop->items.count < count && loop->untested.count > 0) {
        jinja_value item = *loop->untested.items++, is_kept;
        loop->untested.count--;
        TN_TRY(assign(run, loop->condition_scope, loop->node->target, item));
        TN_TRY(jinja_evaluate(run, loop->condition_scope, loop->node->condition, &is_kept));
        if (jinja_is_true(&is_kept))
            TN_TRY(jinja_push(run, &loop->items, item));
    }
    return TN_OK;
}

tn_status jinja_loop_attribute(jinja_run *run, jinja_loop *loop, const jinja_value *name,
                               jinja_value *result)
{
    size_t index = loop->index;
    *result = jinja_undefined(jinja_span(name->text));
    if (jinja_says(name, "index0") || jinja_says(name, "index")) {
        *result = jinja_integer((int64_t)index + jinja_says(name, "index"));
    } else if (jinja_says(name, "first")) {
        *result = jinja_boolean(index == 0);
    } else if (jinja_says(name, "previtem")) {
        *result = index > 0 ? loop->items.items[index - 1] : *result;
    } else if (jinja_says(name, "last")) {
        TN_TRY(fill(run, loop, index + 2));
        *result = jinja_boolean(index + 1 >= loop->items.count);
    } else if (jinja_says(name, "nextitem")) {
        TN_TRY(fill(run, loop, index + 2));
        *result = index + 1 < loop->items.count ? loop->items.items[index + 1] : *result;
    } else if (jinja_says(name, "length")) {
        TN_TRY(fill(run, loop, SIZE_MAX));
        *result = jinja_integer((int64_t)loop->items.count);
    } else if (jinja_says(name, "revindex") || jinja_says(name, "revindex0")) {
        TN_TRY(fill(run, loop, SIZE_MAX));
        *result =
            jinja_integer((int64_t)(loop->items.count - index) - jinja_says(name, "revindex0"));
    } else {
        return jinja_refuse("'loop.%.*s'", JINJA_SHOWN(name->text));
    }
    return TN_OK;
}

/* A loop over indices is at the first item with marks that its body has set a variable to. */
static uint8_t marks_of_iteration(const frame *body, const jinja_value *item)
{
    const jinja_list *variables = &body->scope->variables;
    uint8_t marks = body->run->marks_of_item(item);
    for (size_t i = 1; item->kind == JINJA_INTEGER && !marks && i < variables->count; i += 2)
        marks = body->run->marks_of_item(&variables->items[i]);
    return marks;
}

/* An iteration does not see what the one before it set. */
static tn_status iterate(frame *body, jinja_loop *loop)
{
    jinja_list *variables = &body->scope->variables;
    for (size_t i = 1; i < variables->count; i += 2)
        variables->items[i].kind = JINJA_ABSENT;
    TN_TRY(jinja_spend(body->run, 1 + variables->count / 16));
    jinja_value item = loop->items.items[loop->index];
    size_t start = body->out->size;
    body->jump = NULL;
    TN_TRY(jinja_put(body->run, variables, jinja_word("loop"),
                     (jinja_value){JINJA_LOOP, .loop = loop}));
    TN_TRY(assign(body->run, body->scope, loop->node->target, item));
    TN_TRY(execute(body, loop->node->b));
    uint8_t marks = body->run->marks_of_item ? marks_of_iteration(body, &item) : 0;
    return marks ? mark_output(body, start, marks, JINJA_ITEM_START) : TN_OK;
}

/* As in Jinja, the `else` runs unless some iteration reached the end of the body. */
static tn_status execute_for(frame *f, const jinja_node *node)
{
    jinja_value subject;
    jinja_loop *loop;
    frame body = {f->run, .out = f->out};
    TN_TRY(jinja_evaluate(f->run, f->scope, node->a, &subject));
    TN_TRY(JINJA_ALLOC(f->run, loop, 1));
    *loop = (jinja_loop){node};
    TN_TRY(jinja_items(f->run, &subject, node->condition ? &loop->untested : &loop->items));
    TN_TRY(new_scope(f->run, f->scope, &loop->condition_scope));
    TN_TRY(new_scope(f->run, f->scope, &body.scope));
    bool has_finished_one = false;
    for (size_t index = 0; !body.jump || body.jump->kind != NODE_BREAK; index++) {
        TN_TRY(fill(f->run, loop, index + 1));
        if (index == loop->items.count)
            break;
        loop->index = index;
        TN_TRY(iterate(&body, loop));
        has_finished_one |= !body.jump;
    }
    if (subject.kind == JINJA_GENERATOR && body.jump && body.jump->kind == NODE_BREAK)
        *subject.shared = node->condition ? loop->untested
                                          : (jinja_list){loop->items.items + loop->index + 1,
                                                         loop->items.count - loop->index - 1};
    if (has_finished_one || !node->c)
        return TN_OK;
    body.jump = NULL;
    TN_TRY(new_scope(f->run, f->scope, &body.scope));
    TN_TRY(execute(&body, node->c));
    f->jump = body.jump;
    return TN_OK;
}

static tn_status execute_one(frame *f, const jinja_node *node)
{
    jinja_value value;
    size_t start = f->out->size;
    TN_TRY(jinja_descend(f->run));
    switch (node->kind) {
    case NODE_OUTPUT:
        TN_TRY(jinja_evaluate(f->run, f->scope, node->a, &value));
        return jinja_print(f->run, f->out, &value);
    case NODE_IF:
        TN_TRY(jinja_evaluate(f->run, f->scope, node->a, &value));
        return execute(f, jinja_is_true(&value) ? node->b : node->c);
    case NODE_FOR:
        return execute_for(f, node);
    case NODE_SET:
        TN_TRY(jinja_evaluate(f->run, f->scope, node->a, &value));
        return assign(f->run, f->scope, node->target, value);
    case NODE_MACRO:
        value = (jinja_value){JINJA_MACRO, .macro = {node, f->scope}};
        return jinja_put(f->run, &f->scope->variables, node->value, value);
    case NODE_GENERATION:
        TN_TRY(jinja_execute_block(f->run, f->scope, node->a, f->out));
        return mark_output(f, start, JINJA_GENERATED, 0);
    default:
        f->jump = node;
        return TN_OK;
    }
}

static tn_status execute(frame *f, const jinja_node *first)
{
    for (const jinja_node *node = first; node && !f->jump; node = node->next)
        TN_TRY(jinja_ascend(f->run, node, execute_one(f, node)));
    return TN_OK;
}

tn_status jinja_execute_block(jinja_run *run, const jinja_scope *parent, const jinja_node *first,
                              jinja_text *out)
{
    frame block = {run, .out = out};
    TN_TRY(new_scope(run, parent, &block.scope));
    return execute(&block, first);
}

tn_status jinja_call_macro(jinja_run *run, const jinja_value *macro, jinja_arguments arguments,
                           jinja_value *result)
{
    const jinja_node *node = macro->macro.node;
    frame body = {run, .out = &result->text};
    TN_TRY(new_scope(run, macro->macro.scope, &body.scope));
    size_t used = 0;
    for (const jinja_node *parameter = node->a; parameter; parameter = parameter->next) {
        jinja_value value = jinja_undefined(jinja_span(parameter->value.text)), *given;
        if (used < arguments.positional.count)
            given = &arguments.positional.items[used];
        else
            TN_TRY(jinja_find(run, arguments.keywords, &parameter->value, &given));
        used += given != NULL;
        if (!given && parameter->a)
            TN_TRY(jinja_evaluate(run, body.scope, parameter->a, &value));
        TN_TRY(jinja_put(run, &body.scope->variables, parameter->value, given ? *given : value));
    }
    if (used < arguments.positional.count + arguments.keywords.count / 2)
        return jinja_fail("the macro '%.*s' has an argument that it does not take",
                          JINJA_SHOWN(node->value.text));
    *result = jinja_string((jinja_text){0});
    return execute(&body, node->b);
}
