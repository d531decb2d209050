/* The public tokenizer handle's work on files: encoding a corpus, training a vocabulary on one, and
 * reading a token stream. */
#include "lm/tokenizer.h"

#include "base/file.h"
#include "base/host.h"
#include "tokenizer/bulk.h"
#include "tokenizer/files.h"
#include "tokenizer/vocab_trainer.h"

#include <unistd.h>

void tn_tokenizer_observe(tn_tokenizer *tokenizer, tn_tokenizer_observer *observer, void *state)
{
    if (!tokenizer)
        return;
    tokenizer->observer = observer;
    tokenizer->observer_state = state;
}

static int threads_of(const tn_tokenizer *tokenizer)
{
    return tokenizer->threads ? (int)tokenizer->threads : tn_default_threads();
}

static bool reads_conversations(const tn_tokenizer *tokenizer)
{
    return tokenizer->chat || tokenizer->preferences;
}

/* A conversation's text is never a special token. */
static tn_spelled_specials specials_of(const tn_tokenizer *tokenizer)
{
    return tokenizer->special && !reads_conversations(tokenizer) ? TN_SPECIALS_ARE_TOKENS
                                                                 : TN_SPECIALS_ARE_TEXT;
}

static const char *field_of(const tn_tokenizer *tokenizer)
{
    return tokenizer->field ? tokenizer->field : tokenizer->column;
}

static tn_layout layout_of(const tn_tokenizer *tokenizer)
{
    return tokenizer->chat          ? TN_LAYOUT_CHAT
           : tokenizer->preferences ? TN_LAYOUT_PREFERENCES
           : tokenizer->pairs       ? TN_LAYOUT_PAIRS
           : field_of(tokenizer)    ? TN_LAYOUT_FIELD
           : tokenizer->separator   ? TN_LAYOUT_SEPARATOR
                                    : tokenizer->split;
}

static tn_status parse_format(const char *source, tn_record_format *format)
{
    return source && *source ? tn_record_format_parse(source, format) : TN_OK;
}

static tn_status prepare_conversations(const tn_tokenizer *tokenizer, tn_document_reader *reader)
{
    tn_record_format *formats = reader->formats;
    TN_TRY_AT(parse_format(tokenizer->formats[TN_SYSTEM], &formats[TN_SYSTEM]), "`system`");
    TN_TRY_AT(parse_format(tokenizer->formats[TN_USER], &formats[TN_USER]), "`user`");
    TN_TRY_AT(parse_format(tokenizer->formats[TN_ASSISTANT], &formats[TN_ASSISTANT]),
              "`assistant`");
    if (tokenizer->preferences && formats[TN_ASSISTANT].texts)
        return tn_fail_usage("`assistant` and `preferences` cannot be used together");
    if (tokenizer->chat && !formats[TN_USER].texts != !formats[TN_ASSISTANT].texts)
        return tn_fail_usage("`user` and `assistant` each need the other");
    if (tokenizer->chat && !formats[TN_USER].texts)
        reader->records.is_list_item = conversation_is_message;
    const tn_json *names = formats[TN_SYSTEM].names;
    if (formats[TN_ASSISTANT].texts && json_array_size(formats[TN_USER].names) == 0 &&
        json_array_size(formats[TN_ASSISTANT].names) == 0 && json_array_size(names) == 0)
        return tn_fail_usage("`user` and `assistant` name no field; write one as {name}");
    for (size_t i = 0; i < json_array_size(names); i++)
        TN_TRY(conversation_excuse(&reader->talk, json_span(json_array_get(names, i)).data));
    return TN_OK;
}

static const char *name_of_output(int fd)
{
    return fd == STDOUT_FILENO ? "stdout" : "the output";
}

/* Replaces the latest corpus, and its counts. `vocab` says how conversations are written. */
static tn_status find_corpus(tn_tokenizer *tokenizer, const tn_vocab *vocab,
                             const char *const *paths, size_t count, int output_fd)
{
    tn_corpus *corpus = &tokenizer->corpus;
    tn_corpus_release(corpus);
    *corpus = (tn_corpus){
        .reader = {.layout = layout_of(tokenizer),
                   .mode = tokenizer->raw ? TN_INPUT_RAW : TN_INPUT_TEXT,
                   .key = field_of(tokenizer) ? field_of(tokenizer) : tokenizer->separator,
                   .records = {tokenizer->syntax, tokenizer->bad_records}},
        .progress = tokenizer->observer,
        .progress_context = tokenizer->observer_state,
    };
    tokenizer->totals = (tn_bulk_totals){0};
    tokenizer->chat_format = TN_CHAT_AUTO;
    tokenizer->content = tokenizer->chat          ? TN_CONTENT_CHAT
                         : tokenizer->preferences ? TN_CONTENT_PREFERENCES
                         : tokenizer->pairs       ? TN_CONTENT_PAIRS
                                                  : TN_CONTENT_TEXT;
    tokenizer->first_skipped = corpus->reader.records.first_skipped;
    TN_TRY(tn_choose_record_syntax(tokenizer->field, tokenizer->column,
                                   &corpus->reader.records.syntax));
    if (reads_conversations(tokenizer)) {
        TN_TRY(prepare_conversations(tokenizer, &corpus->reader));
        TN_TRY_AT(tn_chat_template_create(vocab, &tokenizer->template, &corpus->reader.template),
                  "`%s`", tn_content_name(tokenizer->content));
        corpus->reader.talk.template = corpus->reader.template;
        tokenizer->chat_format = corpus->reader.template->format;
    }
    return tn_corpus_find(corpus, paths, count, output_fd);
}

static tn_status encode_corpus(tn_tokenizer *tokenizer, tn_token_writer *writer, void *state)
{
    tn_bulk_options options = {
        .specials = specials_of(tokenizer),
        .skip_unknown = tokenizer->unknown == TN_UNKNOWN_SKIP,
        .threads = threads_of(tokenizer),
        .writer = writer,
        .state = state,
    };
    TN_OWNED(tn_bulk) *bulk = NULL;
    TN_TRY(tn_bulk_create(tokenizer->vocab, &options, &bulk));
    TN_TRY(tn_corpus_read(&tokenizer->corpus, tn_bulk_sink(bulk)));
    return tn_bulk_finish(bulk, &tokenizer->totals);
}

tn_status tn_tokenizer_encode_files(tn_tokenizer *tokenizer, const char *const *paths, size_t count,
                                    tn_token_writer *writer, void *state)
{
    TN_TRY(tn_expect_open(tokenizer));
    if (!writer)
        return tn_fail(TN_ERROR_ARGUMENT, "the writer is NULL");
    TN_TRY(find_corpus(tokenizer, tokenizer->vocab, paths, count, STDOUT_FILENO));
    return encode_corpus(tokenizer, writer, state);
}

static tn_status write_run(void *stream, const uint32_t *ids, size_t count, unsigned flags)
{
    tn_role role = flags & TN_RUN_GIVEN ? TN_ROLE_GIVEN : TN_ROLE_TARGET;
    return tn_stream_write(stream, &(tn_run){ids, count, role, flags & TN_RUN_ENDS_DOCUMENT});
}

tn_status tn_tokenizer_write_stream(tn_tokenizer *tokenizer, const char *const *paths, size_t count,
                                    int fd)
{
    TN_TRY(tn_expect_open(tokenizer));
    TN_TRY(find_corpus(tokenizer, tokenizer->vocab, paths, count, fd));
    TN_OWNED(tn_vocab) *with_template = NULL;
    if (reads_conversations(tokenizer))
        TN_TRY(tn_chat_adopt_template(tokenizer->corpus.reader.template, &with_template));
    TN_OWNED(tn_stream_writer) *stream = NULL;
    TN_TRY(tn_stream_writer_create(fd, name_of_output(fd),
                                   with_template ? with_template : tokenizer->vocab,
                                   tokenizer->content, &stream));
    TN_TRY(encode_corpus(tokenizer, write_run, stream));
    return tn_stream_finish(stream);
}

typedef struct observed_input {
    const tn_tokenizer *tokenizer;
    const tn_input *input;
} observed_input;

static tn_status tell_observer(void *context)
{
    const observed_input *observed = context;
    const tn_tokenizer *tokenizer = observed->tokenizer;
    if (!tokenizer->observer)
        return TN_OK;
    return tokenizer->observer(tokenizer->observer_state, tn_input_offset(observed->input), 0);
}

tn_status tn_tokenizer_read_stream(tn_tokenizer *tokenizer, const char *path,
                                   tn_token_writer *writer, void *state)
{
    if (!tokenizer || !path || !writer)
        return tn_fail(TN_ERROR_ARGUMENT, "the tokenizer, the path or the writer is NULL");
    TN_OWNED(tn_input) *input = NULL;
    TN_OWNED(tn_stream_reader) *stream = NULL;
    TN_TRY(tn_input_open(path, TN_INPUT_TEXT, &input));
    observed_input observed = {tokenizer, input};
    tn_input_before_waiting(input, tell_observer, &observed);
    TN_TRY(tn_stream_reader_create(input, &stream));
    if (!tokenizer->handle.is_open) {
        TN_TRY(tn_tokenizer_expect_openable(tokenizer));
        tokenizer->own_vocab = tn_stream_take_vocab(stream);
        tn_tokenizer_attach(tokenizer, tokenizer->own_vocab);
    } else if (!tn_vocab_equal(tokenizer->vocab, tn_stream_vocab(stream))) {
        return tn_fail(TN_ERROR_ARGUMENT, "%s: the stream has another tokenizer than %s",
                       tn_input_name(input), tokenizer->path ? tokenizer->path : "this one");
    }
    tokenizer->content = tn_stream_content(stream);
    for (;;) {
        tn_run run;
        bool ended;
        TN_TRY(tn_stream_read(stream, &run, &ended));
        if (ended)
            return TN_OK;
        TN_TRY(writer(state, run.ids, run.count,
                      (run.role == TN_ROLE_GIVEN ? TN_RUN_GIVEN : 0) |
                          (run.ends_document ? TN_RUN_ENDS_DOCUMENT : 0)));
    }
}

tn_status tn_tokenizer_train(tn_tokenizer *tokenizer, const char *const *paths, size_t count)
{
    TN_TRY(tn_tokenizer_expect_openable(tokenizer));
    if (!tn_was_set(&tokenizer->handle, "train"))
        return tn_fail(TN_ERROR_ARGUMENT, "set `train` to a number of tokens, or to 'chars'");
    TN_OWNED(tn_vocab) *bytes = NULL;
    TN_OWNED(tn_vocab_trainer) *trainer = NULL;
    TN_TRY(tn_vocab_of_bytes(&bytes));
    TN_TRY(find_corpus(tokenizer, bytes, paths, count, STDOUT_FILENO));
    TN_TRY(tn_vocab_trainer_create(specials_of(tokenizer), threads_of(tokenizer), &trainer));
    TN_TRY(tn_corpus_read(&tokenizer->corpus, tn_vocab_trainer_sink(trainer)));
    tn_vocab **vocab = &tokenizer->own_vocab;
    TN_TRY(tokenizer->train_size
               ? tn_train_bpe(trainer, tokenizer->train_size, vocab)
               : tn_train_characters(trainer, vocab, &tokenizer->totals.skipped_bytes));
    tn_tokenizer_attach(tokenizer, *vocab);
    return TN_OK;
}

tn_status tn_tokenizer_write_json(const tn_tokenizer *tokenizer, int fd)
{
    TN_TRY(tn_expect_open(tokenizer));
    TN_SCOPED(tn_buffer) json = {0};
    TN_TRY(tn_vocab_json(tokenizer->vocab, &json));
    return tn_write_fully(fd, name_of_output(fd), json.data, json.size);
}
