/* Reading text: to a token stream, to decimal ids, or to learn a vocabulary. */
#include "tok/tok.h"

#include "common/progress.h"
#include "common/tool.h"
#include "tokenizer/batcher.h"

#include <unistd.h>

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

static tn_status print_ids(void *context, const uint32_t *ids, size_t count, unsigned flags)
{
    id_printer *printer = context;
    char text[4096];
    size_t size = 0;
    if (printer->is_pairs && !(flags & TN_RUN_GIVEN) && !printer->in_target) {
        text[size++] = '\t';
        printer->needs_space = false;
        printer->in_target = true;
    }
    for (size_t i = 0; i < count; i++) {
        if (size > sizeof text - sizeof " 4294967295\n") {
            TN_TRY(print_bytes((tn_span){text, size}));
            size = 0;
        }
        if (printer->needs_space)
            text[size++] = ' ';
        size += put_decimal(text + size, ids[i]);
        printer->needs_space = true;
    }
    if (flags & TN_RUN_ENDS_DOCUMENT) {
        text[size++] = '\n';
        printer->needs_space = printer->in_target = false;
    }
    return print_bytes((tn_span){text, size});
}

typedef struct observer {
    tn_tokenizer *tokenizer;
    bool has_started;
} observer;

static tn_status show_progress(void *context, uint64_t bytes, uint64_t total_bytes)
{
    observer *observed = context;
    if (!observed->has_started) {
        if (strcmp(tn_get(observed->tokenizer, "chat-format"), "transcript") == 0)
            note("conversations are written as transcripts (User: ..., Assistant: ...), not as "
                 "ChatML");
        progress_start("B", 0, (double)total_bytes);
        observed->has_started = true;
    }
    progress_update((double)bytes, "%sB read", abbreviated((double)bytes).text);
    return flush_output(); /* the input may be about to wait for our answer */
}

static void warn_about_documents(const settings *chosen)
{
    tn_tokenizer *tokenizer = chosen->tokenizer;
    if (*tn_get(tokenizer, "bare-cr-file"))
        warn("%s: was read as one line, since a bare CR does not end one; save it with LF or CRLF",
             tn_get(tokenizer, "bare-cr-file"));
    if (chosen->separator && tn_get_number(tokenizer, "separators") == 0 &&
        tn_get_number(tokenizer, "bytes-read") > 0)
        warn("no whole line equals the separator '%s', so each file is one document",
             chosen->separator);
    if (tn_get_number(tokenizer, "skipped-records") > 0)
        warn("bad records skipped: %s; the first was %s", tn_get(tokenizer, "skipped-records"),
             tn_get(tokenizer, "first-skipped"));
    if (*tn_get(tokenizer, "unused-keys"))
        warn("keys that were not used: %s", tn_get(tokenizer, "unused-keys"));
    if (tn_get_number(tokenizer, "unanswered") > 0)
        warn("conversations with no reply, and so nothing to learn: %s",
             tn_get(tokenizer, "unanswered"));
    if (tn_get_number(tokenizer, "one-sided") > 0)
        warn("pairs that are blank on one side: %s; check that the files line up",
             tn_get(tokenizer, "one-sided"));
}

tn_status encode_text(const settings *chosen)
{
    tn_tokenizer *tokenizer = chosen->tokenizer;
    if (!chosen->ids)
        TN_TRY(refuse_terminal_output("pipe it to shard, or use --ids"));
    TN_TRY(tn_tokenizer_open(tokenizer, chosen->vocab));
    tn_tokenizer_observe(tokenizer, show_progress, &(observer){tokenizer});
    id_printer printer = {.is_pairs = tn_get_number(tokenizer, "pairs") > 0};
    TN_TRY(chosen->ids ? tn_tokenizer_encode_files(tokenizer, chosen->operands,
                                                   chosen->operand_count, print_ids, &printer)
                       : tn_tokenizer_write_stream(tokenizer, chosen->operands,
                                                   chosen->operand_count, STDOUT_FILENO));
    warn_about_documents(chosen);
    if (tn_get_number(tokenizer, "skipped-bytes") > 0)
        warn("bytes left out because the vocabulary has no token for them: %s; --unknown error "
             "shows the first",
             tn_get(tokenizer, "skipped-bytes"));
    if (tn_get_number(tokenizer, "forced-splits") > 0)
        warn("text went on for over %d MiB with no known word boundary, and was cut; ids may "
             "differ from the original tokenizer's near each cut (%s in all)",
             TN_UNSPLIT_LIMIT >> 20, tn_get(tokenizer, "forced-splits"));
    return TN_OK;
}

tn_status train_vocab(const settings *chosen)
{
    tn_tokenizer *tokenizer = chosen->tokenizer;
    tn_tokenizer_observe(tokenizer, show_progress, &(observer){tokenizer});
    TN_TRY(tn_tokenizer_train(tokenizer, chosen->operands, chosen->operand_count));
    warn_about_documents(chosen);
    if (tn_get_number(tokenizer, "skipped-bytes") > 0)
        warn("bytes that are NUL or not UTF-8, and so have no token: %s",
             tn_get(tokenizer, "skipped-bytes"));
    double size = tn_get_number(tokenizer, "vocabulary"), asked = tn_get_number(tokenizer, "train");
    if (size < asked)
        warn("the text ran out of pairs to merge: the vocabulary has %.0f tokens, not %.0f", size,
             asked);
    progress_erase();
    return tn_tokenizer_write_json(tokenizer, STDOUT_FILENO);
}
