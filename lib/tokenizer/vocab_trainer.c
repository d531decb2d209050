/* Counting a corpus's words on several threads, and training a vocabulary on the counts. */
#include "tokenizer/vocab_trainer.h"

#include "base/memory.h"
#include "tokenizer/bpe_train.h"
#include "tokenizer/pretokenizer.h"

typedef struct counting_thread {
    word_counts words;
    pretokenizer splitter;
} counting_thread;

struct tn_vocab_trainer {
    tn_vocab *start; /* with no merges; only its pre-tokenizer is used */
    tn_spelled_specials specials;
    text_batcher *batcher;
    counting_thread threads[TN_TEXT_THREAD_LIMIT];
};

static tn_status count_word(void *words, tn_span word)
{
    return word_counts_add(words, word, 1);
}

static tn_status ignore_token(void *words, uint32_t id)
{
    (void)words;
    (void)id;
    return TN_OK;
}

static tn_status count_job(void *context, text_job job)
{
    tn_vocab_trainer *trainer = context;
    counting_thread *thread = &trainer->threads[job.thread];
    word_sink sink = {count_word, ignore_token, &thread->words};
    if (!thread->splitter.vocab)
        TN_TRY(pretokenizer_init(&thread->splitter, trainer->start, trainer->specials));
    for (size_t i = 0; i < job.count; i++)
        TN_TRY(pretokenize(&thread->splitter, job.chunks[i].text, &sink));
    return TN_OK;
}

static tn_status start_bpe_vocab(tn_vocab_builder *builder)
{
    TN_TRY(tn_vocab_builder_add_bytes(builder));
    TN_TRY(tn_vocab_builder_add_specials(builder));
    return tn_vocab_builder_add_step(builder, (tn_step){TN_STEP_GPT2});
}

tn_status tn_vocab_trainer_create(tn_spelled_specials specials, int threads,
                                  tn_vocab_trainer **result)
{
    TN_OWNED(tn_vocab_trainer) *trainer = NULL;
    TN_SCOPED(tn_vocab_builder) builder = {0};
    TN_TRY(TN_ALLOC(trainer, 1));
    trainer->specials = specials;
    TN_TRY(start_bpe_vocab(&builder));
    TN_TRY(tn_vocab_builder_finish(&builder, &trainer->start));
    TN_TRY(text_batcher_create(trainer->start, specials, threads,
                               (job_handler){count_job, NULL, trainer}, &trainer->batcher));
    *result = TN_TAKE(trainer);
    return TN_OK;
}

void tn_vocab_trainer_free(tn_vocab_trainer *trainer)
{
    if (!trainer)
        return;
    for (size_t i = 0; i < TN_TEXT_THREAD_LIMIT; i++) {
        word_counts_release(&trainer->threads[i].words);
        pretokenizer_release(&trainer->threads[i].splitter);
    }
    text_batcher_free(trainer->batcher);
    tn_vocab_free(trainer->start);
    free(trainer);
}

tn_chunk_sink tn_vocab_trainer_sink(tn_vocab_trainer *trainer)
{
    return text_batcher_sink(trainer->batcher);
}

/* Leaves all the words with the first thread. */
static tn_status gather_words(tn_vocab_trainer *trainer)
{
    TN_TRY(text_batcher_flush(trainer->batcher));
    for (size_t i = 1; i < TN_TEXT_THREAD_LIMIT; i++)
        TN_TRY(word_counts_absorb(&trainer->threads[0].words, &trainer->threads[i].words));
    if (trainer->threads[0].words.word_count == 0)
        return tn_fail(TN_ERROR_DATA, "the input has no text to learn a vocabulary from");
    return TN_OK;
}

tn_status tn_train_bpe(tn_vocab_trainer *trainer, size_t size, tn_vocab **vocab)
{
    TN_SCOPED(tn_vocab_builder) builder = {0};
    TN_TRY(gather_words(trainer));
    TN_TRY(start_bpe_vocab(&builder));
    TN_TRY(bpe_train(&trainer->threads[0].words, size, &builder));
    return tn_vocab_builder_finish(&builder, vocab);
}

tn_status tn_train_characters(tn_vocab_trainer *trainer, tn_vocab **vocab, uint64_t *left_out)
{
    TN_TRY(gather_words(trainer));
    const word_counts *words = &trainer->threads[0].words;
    TN_FREED tn_span *seen = NULL;
    TN_TRY(TN_ALLOC(seen, UTF8_CODE_POINTS));
    *left_out = 0;
    for (size_t i = 0; i < words->slot_count; i++) {
        tn_span word = word_counts_text(words, &words->slots[i]);
        uint32_t code;
        for (size_t at = 0, size; at < word.size; at += tn_max(size, 1)) {
            size = utf8_decode(word, at, &code);
            if (size > 0 && code > 0)
                seen[code] = (tn_span){word.data + at, size};
            else
                *left_out += words->slots[i].count;
        }
    }
    TN_SCOPED(tn_vocab_builder) builder = {TN_VOCAB_CHARACTERS};
    for (size_t code = 0; code < UTF8_CODE_POINTS; code++)
        if (seen[code].data)
            TN_TRY(tn_vocab_builder_add_token(&builder, seen[code], 0));
    TN_TRY(tn_vocab_builder_add_specials(&builder));
    return tn_vocab_builder_finish(&builder, vocab);
}
