/* Finding and opening a tokenizer's files. GPT-2's pair is recast as a tokenizer.json. */
#include "base/text_file.h"
#include "tokenizer/files.h"
#include "tokenizer/files_internal.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/utf8.h"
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
        if (size < PATH_MAX && tn_name_exists(path->text))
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

static tn_status read_merges(const char *path, tn_json *merges)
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
            utf8_valid_size(line) < line.size)
            return tn_fail(TN_ERROR_DATA, "%s:%" PRIu64 ": not a merge of two tokens", path,
                           number);
        TN_TRY(tn_json_append(merges, json_string_of(line)));
    }
}

/* GPT-2's files do not mark special tokens; they are those spelled <|like this|>. */
static tn_status list_specials(tn_json *ids, bool list_others, tn_json *added)
{
    for (json_member id = json_members(ids); json_next(&id);) {
        const char *name = id.key;
        size_t size = strlen(name);
        bool is_special = size > 4 && !strncmp(name, "<|", 2) && !strcmp(name + size - 2, "|>");
        if (!is_special && !list_others)
            continue;
        tn_json *token = json_object_new_object();
        TN_TRY(tn_json_append(added, token));
        if (id.value)
            TN_TRY(tn_json_set(token, "id", json_object_get(id.value)));
        TN_TRY(tn_json_set(token, "content", json_object_new_string(name)));
        TN_TRY(tn_json_set(token, "special", json_object_new_boolean(is_special)));
    }
    return TN_OK;
}

static tn_status recast_pair(const char *folder, const folder_configs *configs, tn_json **root)
{
    file_path vocab_path, merges_path;
    if (!find_pair(folder, &vocab_path, &merges_path))
        return tn_fail(TN_ERROR_DATA,
                       "%s: has no tokenizer.json, nor vocab.json and merges.txt, nor encoder.json "
                       "and vocab.bpe",
                       folder);
    tn_span class = json_span_at(configs->tokenizer, "tokenizer_class");
    if (class.size > 0 && !tn_span_starts_with(class, tn_span_of("GPT2Tokenizer")))
        return tn_fail(
            TN_ERROR_UNSUPPORTED,
            "%s: the tokenizer class '%.60s' is not implemented without a tokenizer.json", folder,
            class.data);
    static const char outline[] = "{\"added_tokens\": [], \"model\": {\"merges\": []},"
                                  " \"pre_tokenizer\": {\"type\": \"ByteLevel\"}}";
    TN_TRY(tn_json_parse(tn_span_of(outline), NULL, root));
    tn_json *model = json_at(*root, "model"), *added = json_at(*root, "added_tokens");
    TN_OWNED(tn_json) *vocab = NULL;
    TN_TRY(text_file_json(vocab_path.text, &vocab));
    TN_TRY(read_merges(merges_path.text, json_at(model, "merges")));
    TN_TRY(list_specials(vocab, false, added));
    TN_TRY(list_specials(configs->added_tokens, true, added));
    return tn_json_set(model, "vocab", TN_TAKE(vocab));
}

static tn_status read_optional(const char *folder, const char *name, tn_json **json)
{
    file_path path;
    return find_file(folder, name, &path) ? text_file_json(path.text, json) : TN_OK;
}

static tn_status read_configs(const char *folder, folder_configs *configs)
{
    TN_TRY(read_optional(folder, "tokenizer_config.json", &configs->tokenizer));
    TN_TRY(read_optional(folder, "special_tokens_map.json", &configs->special_tokens));
    TN_TRY(read_optional(folder, "added_tokens.json", &configs->added_tokens));
    TN_TRY(read_optional(folder, "config.json", &configs->model));
    return read_optional(folder, "generation_config.json", &configs->generation);
}

static tn_status read_chat_template(const char *folder, const tn_json *config, tn_buffer *text)
{
    file_path path;
    if (find_file(folder, "chat_template.jinja", &path))
        return text_file_read(path.text, text);
    TN_OWNED(tn_json) *separate = NULL;
    const tn_json *listed = json_at(config, "chat_template");
    if (!listed) {
        TN_TRY(read_optional(folder, "chat_template.json", &separate));
        listed = json_at(separate, "chat_template");
    }
    tn_span source = json_span(listed);
    for (size_t i = 0; i < json_array_size(listed); i++)
        if (json_says(json_array_get(listed, i), "name", "default"))
            source = json_span_at(json_array_get(listed, i), "template");
    return tn_buffer_append(text, source.data, source.size);
}

/* transformers minds add_bos_token and add_eos_token only where there is no tokenizer.json. */
static tn_status apply_options(const tn_json *config, bool is_recast, tn_vocab_builder *builder)
{
    const char *refused =
        is_recast && json_true_at(config, "add_eos_token") ? "add_eos_token" : NULL;
    if (json_true_at(config, "add_prefix_space") && !(builder->flags & TN_VOCAB_CHARACTERS))
        refused = "add_prefix_space";
    if (refused)
        return tn_fail(TN_ERROR_UNSUPPORTED,
                       "the option '%s' in tokenizer_config.json is not implemented", refused);
    if (is_recast && json_true_at(config, "add_bos_token"))
        builder->begin_text = builder->names[TN_BOS_TOKEN];
    return TN_OK;
}

static tn_status make_vocab(tn_json *root, const folder_configs *configs, bool is_recast,
                            tn_vocab_builder *builder, tn_vocab **result)
{
    TN_OWNED(tn_vocab) *vocab = NULL;
    TN_TRY(tokenizer_add_configured(root, configs));
    TN_TRY(tokenizer_build(root, builder));
    TN_TRY(tokenizer_read_names(root, configs, builder));
    TN_TRY(apply_options(configs->tokenizer, is_recast, builder));
    TN_TRY(tn_vocab_builder_finish(builder, &vocab));
    TN_OWNED(tn_encoder) *trial = NULL; /* making one checks the patterns */
    TN_TRY(tn_encoder_create(vocab, TN_SPECIALS_ARE_TEXT, &trial));
    *result = TN_TAKE(vocab);
    return TN_OK;
}

/* Either may be NULL: the tokenizer.json, or the folder that has the other files. */
static tn_status read_files(const char *file, const char *folder, tn_vocab **vocab)
{
    TN_OWNED(tn_json) *root = NULL;
    TN_SCOPED(folder_configs) configs = {0};
    TN_SCOPED(tn_vocab_builder) builder = {0};
    if (folder) {
        TN_TRY(read_configs(folder, &configs));
        TN_TRY(read_chat_template(folder, configs.tokenizer, &builder.chat_template));
    }
    TN_TRY(file ? text_file_json(file, &root) : recast_pair(folder, &configs, &root));
    TN_TRY_AT(make_vocab(root, &configs, !file, &builder, vocab), "%s", file ? file : folder);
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
