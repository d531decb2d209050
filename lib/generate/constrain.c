/* The engine's settings `choice`, `regex` and `schema`, and giving them to a request. */
#include "base/arguments.h"
#include "base/utf8.h"
#include "generate/constraint/compile.h"
#include "generate/engine.h"

enum {
    CHOICE_BYTE_LIMIT = TN_CONSTRAINT_TEXT_LIMIT / 2 /* so that their grammar fits its own limit */
};

void tn_constraint_settings_release(tn_constraint_settings *settings)
{
    tn_buffer_release(&settings->choices);
    tn_constraint_free(settings->compiled);
    tn_token_trie_free(settings->trie);
}

/* TN_CONSTRAINT_KINDS if there is none. */
static tn_constraint_kind kind_of(const tn_constraint_settings *settings)
{
    return settings->choice_count > 0 ? TN_CONSTRAINT_CHOICE
           : settings->regex          ? TN_CONSTRAINT_REGEX
           : settings->schema         ? TN_CONSTRAINT_SCHEMA
                                      : TN_CONSTRAINT_KINDS;
}

static tn_status expect_no_other(const tn_constraint_settings *settings, tn_constraint_kind kind)
{
    if (kind_of(settings) != kind && kind_of(settings) != TN_CONSTRAINT_KINDS)
        return api_refuse("only one of `choice`, `regex` and `schema` can be used at a time");
    return TN_OK;
}

tn_status tn_add_choice(void *engine, const char *value)
{
    tn_constraint_settings *settings = &((tn_engine *)engine)->constraint;
    tn_span text = tn_span_of(value);
    TN_TRY(expect_no_other(settings, TN_CONSTRAINT_CHOICE));
    if (text.size == 0 || utf8_valid_size(text) < text.size)
        return api_refuse("the text is %s", text.size == 0 ? "empty" : "not UTF-8");
    if (settings->choice_count == 0)
        settings->choices.size = 0;
    if (settings->choices.size + text.size >= CHOICE_BYTE_LIMIT)
        return api_refuse("the choices are past the limit of %d bytes", CHOICE_BYTE_LIMIT);
    TN_TRY(tn_buffer_append(&settings->choices, value, text.size + 1));
    settings->choice_count++;
    tn_constraint_free(TN_TAKE(settings->compiled));
    return TN_OK;
}

/* Setting the same text again keeps its cache of token masks. */
static tn_status compile(tn_constraint_settings *settings, tn_constraint_kind kind,
                         const char *value, const char **member)
{
    TN_TRY(expect_no_other(settings, kind));
    if (*member && strcmp(*member, value) == 0)
        return TN_OK;
    tn_constraint *compiled;
    TN_TRY(tn_constraint_create(kind, tn_span_of(value), &compiled));
    tn_constraint_free(settings->compiled);
    settings->compiled = compiled;
    *member = tn_buffer_span(&compiled->source).data;
    return TN_OK;
}

tn_status tn_set_regex(void *engine, const char *value)
{
    tn_constraint_settings *settings = &((tn_engine *)engine)->constraint;
    return compile(settings, TN_CONSTRAINT_REGEX, value, &settings->regex);
}

tn_status tn_set_schema(void *engine, const char *value)
{
    tn_constraint_settings *settings = &((tn_engine *)engine)->constraint;
    return compile(settings, TN_CONSTRAINT_SCHEMA, value, &settings->schema);
}

static tn_status refuse_conflicts(const tn_request_options *options)
{
    if (options->stop_count > 0)
        return api_refuse("`stop` could cut a constrained output, so they cannot be used together");
    if (options->ignore_eot)
        return api_refuse("a constrained output has to end, so `ignore-eot` cannot be used");
    if (options->beam)
        return api_refuse("`beam` cannot be used with `choice`, `regex` or `schema`");
    return TN_OK;
}

tn_status tn_constrain_request(tn_engine *engine, tn_request *request)
{
    tn_constraint_settings *settings = &engine->constraint;
    const tn_vocab *vocab = engine->lm->vocab;
    if (kind_of(settings) == TN_CONSTRAINT_KINDS)
        return TN_OK;
    TN_TRY(refuse_conflicts(&request->options));
    if (!settings->compiled)
        TN_TRY(tn_constraint_create(TN_CONSTRAINT_CHOICE, tn_buffer_span(&settings->choices),
                                    &settings->compiled));
    if (!settings->trie)
        TN_TRY(tn_token_trie_create(vocab, &settings->trie));

    tn_constraint *constraint = settings->compiled;
    const tn_chat_template *template = request->dialogue.template;
    bool has_space = template && template->spaces_reply;
    TN_TRY(tn_guide_create(constraint, settings->trie, vocab,
                           template ? template->turn_end : TN_NO_TOKEN, &request->guide));
    request->guide->drops_space = has_space;
    if (constraint->kind != TN_CONSTRAINT_CHOICE || request->options.sampling.temperature != 0)
        return TN_OK;
    tn_choice_tree **tree = &constraint->trees[has_space];
    if (!*tree)
        TN_TRY(tn_choice_tree_create(vocab, engine->encoder, tn_buffer_span(&constraint->source),
                                     has_space, tree));
    request->choices = *tree;
    return TN_OK;
}

static tn_status add_result(tn_request *request, const tn_hypothesis *result)
{
    TN_TRY(tn_request_add_hypothesis(request, result));
    tn_request_finish(request, TN_FINISH_END);
    if (request->is_complete)
        request->logprob = result->total;
    return TN_OK;
}

tn_status tn_advance_choice_search(tn_request *request)
{
    const tn_hypothesis *result;
    TN_TRY(tn_choice_search_advance(request->search, &result));
    if (!result)
        return TN_OK;
    tn_choice_search *search = TN_TAKE(request->search); /* finishing must not free the result */
    tn_status status = add_result(request, result);
    tn_choice_search_free(search);
    return status;
}
