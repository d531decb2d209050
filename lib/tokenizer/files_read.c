/* Finding and opening a tokenizer's files. GPT-2's pair is recast as a tokenizer.json. */
#include "base/text_file.h"
#include "tokenizer/files.h"
#include "tokenizer/files_internal.h"

#include "base/file.h"
#include "base/memory.h"
#include "tokenizer/encoder.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

typedef struct file_path {
    char text[PATH_MAX];
} file_path;

static const char *const file_pairs[][2] = {{"vocab.json", "merges.txt"},
                                            {"encoder.json", "vocab.bpe"}};

/* Looks for FOLDER/NAME, and then FOLDER/NAME.gz. */
static bool find_file(const char *folder, const char *name, file_path *path)
{
    for (int gzipped = 0; gzipped < 2; gzipped++) {
        int size = snprintf(path->text, PATH_MAX, "%s/%s%s", folder, name, gzipped ? ".gz" : "");
        if (size < PATH_MAX && tn_file_exists(path->text))
            return true;
    }
    return false;
}

static bool find_pair(const char *folder, file_path *vocab, file_path *merges)
{
    for (size_t i = 0; i < TN_COUNT(file_pairs); i++)
        if (find_file(folder, file_pairs[i][0], vocab) &&
            find_file(folder, file_pairs[i][1], merges))
            return true;
    return false;
}

bool tn_vocab_files_are_in(const char *folder)
{
    file_path first, second;
    return find_file(folder, "tokenizer.json", &first) || find_pair(folder, &first, &second);
}

static tn_status made(bool success)
{
    return success ? TN_OK : tn_fail_memory();
}

static tn_status read_merges(const char *path, json_t *merges)
{
    TN_OWNED(tn_input) *input = NULL;
    TN_TRY(text_file_open(path, &input));
    for (;;) {
        tn_span line;
        TN_TRY(tn_input_line(input, &line));
        uint64_t number = tn_input_line_number(input);
        if (!line.data)
            return TN_OK;
        if (line.size == 0 || (number == 1 && tn_span_starts_with(line, tn_span_of("#version"))))
            continue;
        if (!memchr(line.data, ' ', line.size) || number > TN_VOCAB_LIMIT ||
            json_array_append_new(merges, json_stringn(line.data, line.size)) != 0)
            return tn_fail(TN_ERROR_DATA, "%s:%" PRIu64 ": not a merge of two tokens", path,
                           number);
    }
}

/* Lists the added tokens that the configuration has, as {"ID": {"content": ...}}. */
static tn_status list_configured(const json_t *config, json_t *added)
{
    json_t *listed = json_object_get(config, "added_tokens_decoder");
    for (void *at = json_object_iter(listed); at; at = json_object_iter_next(listed, at)) {
        json_t *token = json_object_iter_value(at);
        json_object_set_new(token, "id", json_integer(strtoll(json_object_iter_key(at), NULL, 10)));
        TN_TRY(made(json_array_append(added, token) == 0));
    }
    return TN_OK;
}

/* GPT-2's files do not mark special tokens; they are those spelled <|like this|>. */
static tn_status list_specials(json_t *ids, bool list_others, json_t *added)
{
    for (void *at = json_object_iter(ids); at; at = json_object_iter_next(ids, at)) {
        const char *name = json_object_iter_key(at);
        size_t size = strlen(name);
        bool is_special = size > 4 && !strncmp(name, "<|", 2) && !strcmp(name + size - 2, "|>");
        if (!is_special && !list_others)
            continue;
        json_t *token = json_pack("{sO ss sb}", "id", json_object_iter_value(at), "content", name,
                                  "special", is_special);
        TN_TRY(made(json_array_append_new(added, token) == 0));
    }
    return TN_OK;
}

static tn_status recast_pair(const char *folder, const json_t *config, json_t **root)
{
    file_path vocab_path, merges_path, added_path;
    if (!find_pair(folder, &vocab_path, &merges_path))
        return tn_fail(TN_ERROR_DATA,
                       "%s: has no tokenizer.json, nor vocab.json and merges.txt, nor encoder.json "
                       "and vocab.bpe",
                       folder);
    tn_span class = json_span_at(config, "tokenizer_class");
    if (class.size > 0 && !tn_span_starts_with(class, tn_span_of("GPT2Tokenizer")))
        return tn_fail(
            TN_ERROR_UNSUPPORTED,
            "%s: the tokenizer class '%.60s' is not implemented without a tokenizer.json", folder,
            class.data);
    json_auto_t *vocab = NULL, *extra = NULL, *merges = json_array(), *added = json_array();
    TN_TRY(made(merges && added));
    TN_TRY(text_file_json(vocab_path.text, &vocab));
    TN_TRY(read_merges(merges_path.text, merges));
    if (find_file(folder, "added_tokens.json", &added_path))
        TN_TRY(text_file_json(added_path.text, &extra));
    TN_TRY(list_specials(vocab, false, added));
    TN_TRY(list_specials(extra, true, added));
    TN_TRY(list_configured(config, added));
    *root = json_pack("{sO s{ss} s{sO sO}}", "added_tokens", added, "pre_tokenizer", "type",
                      "ByteLevel", "model", "vocab", vocab, "merges", merges);
    return made(*root);
}

/* A token is named by its spelling, or by an object that has it. */
static tn_status copy_token_name(const json_t *config, const char *key, tn_buffer *spelling)
{
    const json_t *token = json_object_get(config, key);
    tn_span name = json_is_object(token) ? json_span_at(token, "content") : json_span(token);
    return tn_buffer_append(spelling, name.data, name.size);
}

static tn_status read_chat_template(const char *folder, const json_t *config, tn_buffer *text)
{
    file_path path;
    if (find_file(folder, "chat_template.jinja", &path))
        return text_file_read(path.text, text);
    const json_t *listed = json_object_get(config, "chat_template");
    tn_span source = json_span(listed);
    for (size_t i = 0; i < json_array_size(listed); i++)
        if (json_says(json_array_get(listed, i), "name", "default"))
            source = json_span_at(json_array_get(listed, i), "template");
    return tn_buffer_append(text, source.data, source.size);
}

static tn_status apply_config(const json_t *config, tn_vocab_builder *builder)
{
    if (json_true_at(config, "add_prefix_space"))
        return tn_fail(TN_ERROR_UNSUPPORTED,
                       "the option 'add_prefix_space' in tokenizer_config.json is not implemented");
    if (json_true_at(config, "add_bos_token") && builder->begin_text.size == 0)
        TN_TRY(copy_token_name(config, "bos_token", &builder->begin_text));
    return copy_token_name(config, "eos_token", &builder->stop);
}

static tn_status make_vocab(const json_t *root, const json_t *config, tn_vocab_builder *builder,
                            tn_vocab **result)
{
    TN_OWNED(tn_vocab) *vocab = NULL;
    TN_TRY(tokenizer_build(root, builder));
    TN_TRY(apply_config(config, builder));
    TN_TRY(tn_vocab_builder_finish(builder, &vocab));
    TN_OWNED(tn_encoder) *trial = NULL; /* making one checks the patterns */
    TN_TRY(tn_encoder_create(vocab, TN_SPECIALS_ARE_TEXT, &trial));
    *result = TN_TAKE(vocab);
    return TN_OK;
}

/* Either may be NULL: the tokenizer.json, or the folder that has the other files. */
static tn_status read_files(const char *file, const char *folder, tn_vocab **vocab)
{
    json_auto_t *root = NULL, *config = NULL;
    TN_SCOPED(tn_vocab_builder) builder = {0};
    file_path path;
    if (folder && find_file(folder, "tokenizer_config.json", &path))
        TN_TRY(text_file_json(path.text, &config));
    if (folder)
        TN_TRY(read_chat_template(folder, config, &builder.chat_template));
    TN_TRY(file ? text_file_json(file, &root) : recast_pair(folder, config, &root));
    TN_TRY_AT(make_vocab(root, config, &builder, vocab), "%s", file ? file : folder);
    return TN_OK;
}

tn_status tn_vocab_read_files(const char *path, tn_vocab **vocab)
{
    file_path file;
    if (tn_is_folder(path))
        return read_files(find_file(path, "tokenizer.json", &file) ? file.text : NULL, path, vocab);
    const char *name = basename(path);
    if (strcmp(name, "tokenizer.json") != 0 && strcmp(name, "tokenizer.json.gz") != 0)
        return read_files(path, NULL, vocab);
    TN_FREED char *folder = NULL;
    TN_TRY(tn_format(&folder, "%.*s.", (int)(name - path), path));
    return read_files(path, folder, vocab);
}
