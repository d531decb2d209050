/* The public tokenizer handle: its settings, opening it, and texts in memory. */
#include "lm/tokenizer.h"

#include "base/file.h"
#include "base/host.h"
#include "base/memory.h"
#include "checkpoint/adapter.h"
#include "checkpoint/advice.h"
#include "checkpoint/gguf_read.h"
#include "tokenizer/files.h"
#include "tokenizer/vocab_trainer.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const unknown_names[] = {"skip", "error", NULL};
static const char *const split_names[] = {"file", "line", "blank", NULL}; /* as tn_layout */

static tn_status set_train(void *handle, const char *value)
{
    static const tn_field size =
        TN_COUNT_FIELD("train", tn_tokenizer, train_size, TN_LEAST_BPE_SIZE, TN_VOCAB_LIMIT);
    if (strcmp(value, "chars") == 0)
        ((tn_tokenizer *)handle)->train_size = 0;
    else if (tn_field_parse(&size, value, handle) != TN_OK)
        return tn_fail(TN_ERROR_ARGUMENT,
                       "'%s' is neither 'chars' nor a number of tokens from %d to %d", value,
                       TN_LEAST_BPE_SIZE, TN_VOCAB_LIMIT);
    return TN_OK;
}

static tn_status set_template(void *handle, const char *value)
{
    return tn_chat_choose(&((tn_tokenizer *)handle)->template, value);
}

static tn_status add_template_variable(void *handle, const char *value)
{
    return tn_chat_set_variable(&((tn_tokenizer *)handle)->template, value);
}

#define LAYOUT TN_ANY_TIME, .marks = 1
#define COUNTER(name, member) TN_COUNT_FIELD(name, tn_tokenizer, member, 0, 0), TN_READ_ONLY

static const tn_setting settings[] = {
    {TN_FLAG_FIELD("special", tn_tokenizer, special), TN_ANY_TIME},
    {TN_CHOICE_FIELD("unknown", tn_tokenizer, unknown, unknown_names), TN_ANY_TIME},
    {TN_COUNT_FIELD("threads", tn_tokenizer, threads, 1, TN_THREAD_LIMIT), TN_ANY_TIME},
    {TN_FLAG_FIELD("raw", tn_tokenizer, raw), TN_ANY_TIME},
    {TN_COUNT_FIELD("train", tn_tokenizer, train_size, 0, 0), .set = set_train},

    {TN_CHOICE_FIELD("split", tn_tokenizer, split, split_names), LAYOUT},
    {TN_TEXT_FIELD("separator", tn_tokenizer, separator), LAYOUT},
    {TN_TEXT_FIELD("jsonl", tn_tokenizer, field), LAYOUT},
    {TN_TEXT_FIELD("csv", tn_tokenizer, column), LAYOUT},
    {TN_FLAG_FIELD("chat", tn_tokenizer, chat), LAYOUT},
    {TN_FLAG_FIELD("preferences", tn_tokenizer, preferences), LAYOUT},
    {TN_FLAG_FIELD("pairs", tn_tokenizer, pairs), LAYOUT},

    {TN_CHOICE_FIELD("records", tn_tokenizer, syntax, tn_record_syntax_names), TN_ANY_TIME},
    {TN_CHOICE_FIELD("bad-records", tn_tokenizer, bad_records, tn_bad_record_policy_names),
     TN_ANY_TIME},
    {TN_TEXT_FIELD("system", tn_tokenizer, formats[TN_SYSTEM]), TN_ANY_TIME},
    {TN_TEXT_FIELD("user", tn_tokenizer, formats[TN_USER]), TN_ANY_TIME},
    {TN_TEXT_FIELD("assistant", tn_tokenizer, formats[TN_ASSISTANT]), TN_ANY_TIME},
    {TN_CHOICE_FIELD("template", tn_tokenizer, template.format, tn_chat_format_names), TN_ANY_TIME,
     set_template},
    {TN_COUNT_FIELD("template-var", tn_tokenizer, template.variable_count, 0, 0), TN_ANY_TIME,
     add_template_variable},

    {COUNTER("vocabulary", size)},
    {COUNTER("begin-of-text", special_ids[TN_BEGIN_TEXT])},
    {COUNTER("end-of-text", special_ids[TN_END_OF_TEXT])},
    {COUNTER("turn-start", special_ids[TN_TURN_START])},
    {COUNTER("turn-end", special_ids[TN_TURN_END])},

    {COUNTER("bytes-read", corpus.bytes)},
    {COUNTER("skipped-bytes", totals.skipped_bytes)},
    {COUNTER("forced-splits", totals.forced_splits)},
    {COUNTER("separators", corpus.reader.separators)},
    {COUNTER("unanswered", corpus.reader.unanswered)},
    {COUNTER("one-sided", corpus.reader.one_sided)},
    {COUNTER("skipped-records", corpus.reader.records.skipped)},
    {TN_TEXT_FIELD("first-skipped", tn_tokenizer, first_skipped), TN_READ_ONLY},
    {TN_TEXT_FIELD("unused-keys", tn_tokenizer, corpus.reader.talk.unused_names.data),
     TN_READ_ONLY},
    {TN_TEXT_FIELD("bare-cr-file", tn_tokenizer, corpus.reader.bare_cr_file), TN_READ_ONLY},
    {TN_CHOICE_FIELD("content", tn_tokenizer, content, tn_content_names), TN_READ_ONLY},
    {TN_CHOICE_FIELD("chat-format", tn_tokenizer, chat_format, tn_chat_format_names), TN_READ_ONLY},
};

/* Setting one layout cancels the others. */
static void keep_one_layout(void *handle, const tn_setting *latest)
{
    static const size_t sizes[] = {[TN_FIELD_FLAG] = sizeof(bool),
                                   [TN_FIELD_CHOICE] = sizeof(tn_layout),
                                   [TN_FIELD_TEXT] = sizeof(char *)};
    for (const tn_setting *row = settings; row < settings + TN_COUNT(settings); row++)
        if (latest->marks && row->marks && row != latest)
            memset((char *)handle + row->field.offset, 0, sizes[row->field.type]);
}

static const tn_class tokenizer_class = {"tokenizer", settings, TN_COUNT(settings),
                                         keep_one_layout};

tn_status tn_tokenizer_create(tn_tokenizer **tokenizer)
{
    if (!tokenizer)
        return tn_fail(TN_ERROR_ARGUMENT, "the place for the tokenizer is NULL");
    TN_TRY(TN_ALLOC(*tokenizer, 1));
    (*tokenizer)->handle.class = &tokenizer_class;
    return TN_OK;
}

void tn_tokenizer_free(tn_tokenizer *tokenizer)
{
    if (!tokenizer || tokenizer->belongs_to_model)
        return;
    for (size_t i = 0; i < 4; i++)
        tn_encoder_free(tokenizer->encoders[i / 2][i % 2]);
    tn_ids_release(&tokenizer->ids);
    tn_buffer_release(&tokenizer->text);
    tn_corpus_release(&tokenizer->corpus);
    tn_chat_choice_release(&tokenizer->template);
    tn_vocab_free(tokenizer->own_vocab);
    free(tokenizer->path);
    tn_handle_release(&tokenizer->handle);
    free(tokenizer);
}

/* The first bytes of a regular file. A pipe is not opened, since that would use it up. */
static bool peek(const char *path, char *start, size_t size)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    TN_CLOSED int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && read(fd, start, size) == (ssize_t)size;
}

static tn_status load_from_gguf(const char *path, tn_vocab **vocab)
{
    TN_SCOPED(tn_mapping) mapping = {0};
    TN_SCOPED(gguf_file) file = {0};
    TN_TRY(tn_mapping_open(&mapping, path));
    TN_TRY_AT(gguf_parse((tn_span){mapping.data, mapping.size}, &file), "%s", path);
    TN_TRY_AT(gguf_get_tokenizer(&file, vocab), "%s", path);
    return TN_OK;
}

tn_status tn_vocab_load(const char *path, tn_vocab **vocab)
{
    if (!path)
        return tn_vocab_of_bytes(vocab);
    if (peft_recognises(path) && !tn_vocab_files_are_in(path))
        return tn_fail(TN_ERROR_DATA, "%s: is a LoRA adapter with no tokenizer; name its base",
                       path);
    TN_TRY(refuse_hub_name(path));
    if (tn_is_folder(path) && !tn_vocab_files_are_in(path))
        TN_TRY(explain_missing_part(path, PART_TOKENIZER));
    char start[9];
    bool has_start = peek(path, start, sizeof start);
    if (has_start && gguf_recognises((tn_span){start, sizeof start}))
        return load_from_gguf(path, vocab);
    /* A safetensors file starts with the 64-bit size of its header, and then the header's brace. */
    if (!has_start || tn_load_u64(start) > UINT32_MAX || start[8] != '{')
        return tn_vocab_read_files(path, vocab);
    TN_OWNED(tn_checkpoint) *checkpoint = NULL;
    TN_TRY(tn_checkpoint_open(path, &checkpoint));
    return tn_vocab_parse(tn_vocab_blob(tn_checkpoint_vocab(checkpoint)), vocab);
}

void tn_tokenizer_attach(tn_tokenizer *tokenizer, const tn_vocab *vocab)
{
    tokenizer->vocab = vocab;
    tokenizer->size = tn_vocab_size(vocab);
    for (tn_special kind = 0; kind < TN_SPECIAL_KINDS; kind++)
        tokenizer->special_ids[kind] = tn_vocab_special(vocab, kind);
    tokenizer->handle.is_open = true;
}

tn_status tn_tokenizer_expect_openable(const tn_tokenizer *tokenizer)
{
    if (tokenizer && tokenizer->belongs_to_model)
        return tn_fail(TN_ERROR_ARGUMENT, "a model's tokenizer is opened with the model");
    return tn_expect_unopened(tokenizer);
}

tn_status tn_tokenizer_open(tn_tokenizer *tokenizer, const char *path)
{
    TN_TRY(tn_tokenizer_expect_openable(tokenizer));
    TN_OWNED(tn_vocab) *vocab = NULL;
    TN_TRY(tn_vocab_load(path, &vocab));
    if (path)
        TN_TRY(tn_format(&tokenizer->path, "%s", path));
    tokenizer->own_vocab = TN_TAKE(vocab);
    tn_tokenizer_attach(tokenizer, tokenizer->own_vocab);
    return TN_OK;
}

tn_status tn_tokenizer_encode(tn_tokenizer *tokenizer, const char *text, size_t size,
                              const uint32_t **ids, size_t *count)
{
    TN_TRY(tn_expect_open(tokenizer));
    if ((!text && size > 0) || !ids || !count)
        return tn_fail(TN_ERROR_ARGUMENT, "the text, or the place for its ids, is NULL");
    tn_encoder **encoder = &tokenizer->encoders[tokenizer->special][tokenizer->unknown];
    if (!*encoder)
        TN_TRY(tn_encoder_create(tokenizer->vocab,
                                 tokenizer->special ? TN_SPECIALS_ARE_TOKENS : TN_SPECIALS_ARE_TEXT,
                                 encoder));
    if (tokenizer->unknown == TN_UNKNOWN_SKIP)
        tn_encoder_skip_unknown(*encoder);
    uint64_t skipped = tn_encoder_skipped(*encoder);
    tokenizer->ids.count = 0;
    TN_TRY(TN_RESERVE(tokenizer->ids.data, tokenizer->ids.capacity, 1)); /* so never NULL */
    TN_TRY(tn_encode(*encoder, (tn_span){text, size}, &tokenizer->ids));
    tokenizer->totals.skipped_bytes = tn_encoder_skipped(*encoder) - skipped;
    *ids = tokenizer->ids.data;
    *count = tokenizer->ids.count;
    return TN_OK;
}

const char *tn_tokenizer_piece(const tn_tokenizer *tokenizer, uint32_t id, size_t *size)
{
    tn_span piece = {0};
    if (tokenizer && id < tokenizer->size)
        piece = tn_vocab_piece(tokenizer->vocab, id);
    if (size)
        *size = piece.size;
    return piece.data;
}

tn_status tn_tokenizer_decode(tn_tokenizer *tokenizer, const uint32_t *ids, size_t count,
                              const char **text, size_t *size)
{
    TN_TRY(tn_expect_open(tokenizer));
    if ((!ids && count > 0) || !text || !size)
        return tn_fail(TN_ERROR_ARGUMENT, "the ids, or the place for their text, is NULL");
    tokenizer->text.size = 0;
    TN_TRY(tn_buffer_append(&tokenizer->text, "", 0));
    for (size_t i = 0; i < count; i++) {
        if (ids[i] >= tokenizer->size)
            return tn_fail(TN_ERROR_ARGUMENT, "id %" PRIu32 " is past the vocabulary's last, %zu",
                           ids[i], tokenizer->size - 1);
        tn_span piece = (i > 0 ? tn_vocab_piece : tn_vocab_first_piece)(tokenizer->vocab, ids[i]);
        TN_TRY(tn_buffer_append(&tokenizer->text, piece.data, piece.size));
    }
    *text = tokenizer->text.data;
    *size = tokenizer->text.size;
    return TN_OK;
}
