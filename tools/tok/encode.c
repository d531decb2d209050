/* Text to a token stream, or to decimal ids. */
#include "tok/corpus.h"

#include "chat/chat.h"
#include "common/tool.h"
#include "data/stream.h"
#include "lm/tokenizer.h"
#include "tokenizer/bulk.h"

#include <inttypes.h>
#include <unistd.h>

static tn_status write_run(void *writer, const tn_encoded *encoded)
{
    tn_role role = encoded->is_given ? TN_ROLE_GIVEN : TN_ROLE_TARGET;
    return tn_stream_write(writer,
                           &(tn_run){encoded->ids, encoded->count, role, encoded->ends_document});
}

typedef struct id_printer {
    bool is_pairs;
    bool needs_space, in_target;
} id_printer;

/* By hand, since printf would take several times as long as the encoding. */
static size_t put_decimal(char *to, uint32_t number)
{
    size_t size = 1;
    for (uint32_t rest = number; rest >= 10; rest /= 10)
        size++;
    for (size_t at = size; at-- > 0; number /= 10)
        to[at] = (char)('0' + number % 10);
    return size;
}

static tn_status print_ids(void *context, const tn_encoded *encoded)
{
    id_printer *printer = context;
    char text[4096];
    size_t size = 0;
    if (printer->is_pairs && !encoded->is_given && !printer->in_target) {
        text[size++] = '\t';
        printer->needs_space = false;
        printer->in_target = true;
    }
    for (size_t i = 0; i < encoded->count; i++) {
        if (size > sizeof text - sizeof " 4294967295\n") {
            TN_TRY(print_bytes((tn_span){text, size}));
            size = 0;
        }
        if (printer->needs_space)
            text[size++] = ' ';
        size += put_decimal(text + size, encoded->ids[i]);
        printer->needs_space = true;
    }
    if (encoded->ends_document) {
        text[size++] = '\n';
        printer->needs_space = printer->in_target = false;
    }
    return print_bytes((tn_span){text, size});
}

static tn_status encode_corpus(corpus *text, const tn_vocab *vocab,
                               tn_status (*take)(void *, const tn_encoded *), void *context)
{
    const settings *chosen = text->chosen;
    tn_bulk_options options = {
        .specials = chosen->special ? TN_SPECIALS_ARE_TOKENS : TN_SPECIALS_ARE_TEXT,
        .skip_unknown = chosen->unknown == UNKNOWN_SKIP,
        .threads = (int)chosen->threads,
        .take = take,
        .context = context,
    };
    TN_OWNED(tn_bulk) *bulk = NULL;
    tn_bulk_totals totals;
    TN_TRY(tn_bulk_create(vocab, &options, &bulk));
    TN_TRY(corpus_read(text, tn_bulk_sink(bulk)));
    TN_TRY(tn_bulk_finish(bulk, &totals));
    if (totals.skipped_bytes > 0)
        warn("bytes left out because the vocabulary has no token for them: %" PRIu64
             "; --unknown error shows the first",
             totals.skipped_bytes);
    if (totals.forced_cuts > 0)
        warn(
            "text went on for over %d MiB with no known word boundary, and was cut; ids may differ "
            "from the original tokenizer's near each cut (%" PRIu64 " in all)",
            TN_STRETCH_LIMIT >> 20, totals.forced_cuts);
    return TN_OK;
}

tn_status encode_text(const settings *chosen)
{
    TN_OWNED(tn_vocab) *vocab = NULL;
    TN_SCOPED(corpus) text = {0};
    if (!chosen->ids)
        TN_TRY(refuse_terminal_output("pipe it to shard, or use --ids"));
    TN_TRY(tn_vocab_load(chosen->vocab, &vocab));
    if (chosen->chat)
        TN_TRY_AT(tn_chat_adopt_template(&vocab), "--chat");
    TN_TRY(corpus_open(&text, chosen, vocab));
    if (chosen->ids)
        return encode_corpus(&text, vocab, print_ids, &(id_printer){chosen->pairs});

    tn_content content = chosen->chat    ? TN_CONTENT_CHAT
                         : chosen->pairs ? TN_CONTENT_PAIRS
                                         : TN_CONTENT_TEXT;
    TN_OWNED(tn_stream_writer) *writer = NULL;
    TN_TRY(tn_stream_writer_create(STDOUT_FILENO, "stdout", vocab, content, &writer));
    TN_TRY(encode_corpus(&text, vocab, write_run, writer));
    return tn_stream_finish(writer);
}
