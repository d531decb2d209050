/* ckpt-fetch: a model from the Hugging Face hub, into a cache.
 *
 * CACHE/ORG/NAME has the repository's files under their own names, a .lock, and, once the model is
 * whole, .complete, with a line "SIZE PATH" for each of its files. */
#include "base/file.h"
#include "base/input.h"
#include "base/memory.h"
#include "checkpoint/convert.h"
#include "ckpt-fetch/download.h"
#include "common/options.h"
#include "common/progress.h"
#include "common/tool.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

typedef struct settings {
    const char *cache;
} settings;

static const option_spec options[] = {
    {TN_TEXT_FIELD("cache", settings, cache), 0, "FOLDER",
     "download cache (default: ~/.cache/lmpipe)"},
};

static const command_spec command = {
    .summary =
        "Download a model from the Hugging Face hub, unless it is cached, and print its path.",
    .usages = (const char *const[]){"[--cache FOLDER] ORG/NAME [FILE]", NULL},
    .example = "ckpt-fetch HuggingFaceTB/SmolLM2-360M-Instruct | xargs -o chat",
    .options = options,
    .option_count = TN_COUNT(options),
};

enum {
    INDEX_BYTES_LIMIT = 32 << 20
};

#define WEIGHTS "model.safetensors"
#define WEIGHTS_INDEX WEIGHTS ".index.json"
#define ADAPTER_CONFIG "adapter_config.json"
#define ADAPTER_WEIGHTS "adapter_model.safetensors"

/* What the library reads of a folder, besides its configuration and its weights. */
static const struct {
    const char *path, *unless;
} model_files[] = {
    {"generation_config.json"},
    {"tokenizer.json"},
    {"vocab.json", .unless = "tokenizer.json"},
    {"merges.txt", .unless = "tokenizer.json"},
    {"tokenizer_config.json"},
    {"special_tokens_map.json"},
    {"added_tokens.json"},
    {"chat_template.jinja"},
    {"chat_template.json", .unless = "chat_template.jinja"},
};

/* Or -1. */
static int64_t size_in(const char *folder, const char *name)
{
    char path[PATH_MAX];
    struct stat about;
    bool is_there = snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX &&
                    stat(path, &about) == 0 && S_ISREG(about.st_mode);
    return is_there ? about.st_size : -1;
}

static bool is_cached(const char *folder, const char *file)
{
    if (file)
        return size_in(folder, file) >= 0;
    char line[PATH_MAX];
    FILE *list =
        snprintf(line, sizeof line, "%s/.complete", folder) < PATH_MAX ? fopen(line, "re") : NULL;
    if (!list)
        return false;
    bool is_whole = false;
    while (fgets(line, sizeof line, list)) {
        line[strcspn(line, "\n")] = '\0';
        char *rest;
        int64_t size = strtoll(line, &rest, 10);
        is_whole = *rest == ' ' && size_in(folder, rest + 1) == size;
        if (!is_whole)
            break;
    }
    fclose(list);
    return is_whole;
}

static bool has_weights(const repository *hub)
{
    return repository_has(hub, WEIGHTS) || repository_has(hub, WEIGHTS_INDEX);
}

/* A repository that also has a whole model is taken as that. */
static bool is_adapter(const repository *hub)
{
    return !has_weights(hub) && repository_has(hub, ADAPTER_CONFIG) &&
           repository_has(hub, ADAPTER_WEIGHTS);
}

/* Fails unless the repository is a model or an adapter in safetensors, and says what else it has.
 */
static tn_status check_is_model(const repository *hub)
{
    if (is_adapter(hub) || (has_weights(hub) && repository_has(hub, "config.json")))
        return TN_OK;
    const char *example = NULL;
    for (json_member file = json_members(hub->files); json_next(&file);) {
        if (fnmatch("*.gguf", file.key, FNM_CASEFOLD) != 0 || !is_plain_path(file.key))
            continue;
        note("%6sB  %s", abbreviated(json_number_value(json_at(file.value, "size"))).text,
             file.key);
        if (!example || strcasestr(file.key, "q8_0"))
            example = file.key;
    }
    if (example)
        return tn_fail(TN_ERROR_ARGUMENT, "has GGUF files; name one as FILE, such as %s", example);
    if (has_weights(hub))
        return tn_fail(TN_ERROR_DATA, "has no config.json");
    bool has_pickle =
        repository_has(hub, "pytorch_model.bin") || repository_has(hub, "adapter_model.bin");
    return tn_fail(TN_ERROR_DATA, "has no " WEIGHTS " and no GGUF file%s",
                   has_pickle ? "; pickles are never read" : "");
}

/* The files that the index names, once each, as the keys of `shards`. */
static tn_status list_shards(const char *folder, tn_json *shards)
{
    TN_FREED char *path = NULL;
    TN_OWNED(tn_input) *input = NULL;
    TN_SCOPED(tn_buffer) text = {0};
    TN_OWNED(tn_json) *index = NULL;
    TN_TRY(tn_format(&path, "%s/" WEIGHTS_INDEX, folder));
    TN_TRY(tn_input_open(path, TN_INPUT_RAW, &input));
    TN_TRY(tn_input_rest(input, INDEX_BYTES_LIMIT, &text));
    TN_TRY_AT(tn_json_parse(tn_buffer_span(&text), NULL, &index), WEIGHTS_INDEX);
    for (json_member tensor = json_members(json_at(index, "weight_map")); json_next(&tensor);)
        TN_TRY(tn_json_set(shards, json_span(tensor.value).data, json_object_new_boolean(true)));
    return json_member_count(shards) ? TN_OK
                                     : tn_fail(TN_ERROR_DATA, WEIGHTS_INDEX ": names no files");
}

static tn_status add_file(const repository *hub, const char *folder, const char *path,
                          tn_buffer *list)
{
    TN_TRY(download(hub, folder, path));
    return tn_buffer_print(list, "%" PRId64 " %s\n", size_in(folder, path), path);
}

/* Only a warning: the tokenizer may still serve, and so may the weights, to another program. */
static tn_status warn_if_unsupported(const char *folder)
{
    TN_FREED char *path = NULL;
    TN_TRY(tn_format(&path, "%s/config.json", folder));
    if (tn_source_check_config(path) != TN_OK)
        warn("lmpipe cannot run this model: %s", tn_error_message());
    return TN_OK;
}

static tn_status add_weights(const repository *hub, const char *folder, tn_buffer *list)
{
    if (is_adapter(hub)) {
        note("this is a LoRA adapter: fetch its base too, and name that with --base");
        return add_file(hub, folder, ADAPTER_WEIGHTS, list);
    }
    if (repository_has(hub, WEIGHTS))
        return add_file(hub, folder, WEIGHTS, list);
    TN_OWNED(tn_json) *shards = json_object_new_object();
    TN_TRY(add_file(hub, folder, WEIGHTS_INDEX, list));
    TN_TRY(list_shards(folder, shards));
    for (json_member shard = json_members(shards); json_next(&shard);)
        TN_TRY(add_file(hub, folder, shard.key, list));
    return TN_OK;
}

static tn_status download_model(const repository *hub, const char *folder)
{
    TN_SCOPED(tn_buffer) list = {0};
    TN_TRY(add_file(hub, folder, is_adapter(hub) ? ADAPTER_CONFIG : "config.json", &list));
    if (!is_adapter(hub))
        TN_TRY(warn_if_unsupported(folder));
    for (size_t i = 0; i < TN_COUNT(model_files); i++) {
        const char *unless = model_files[i].unless;
        if (repository_has(hub, model_files[i].path) && !(unless && repository_has(hub, unless)))
            TN_TRY(add_file(hub, folder, model_files[i].path, &list));
    }
    TN_TRY(add_weights(hub, folder, &list));
    TN_FREED char *path = NULL;
    TN_TRY(tn_format(&path, "%s/.complete", folder));
    return tn_write_file(path, list.data, list.size);
}

/* Where the file system has no locks, the folder is ours. */
static tn_status lock_folder(const char *folder, int *lock)
{
    TN_FREED char *path = NULL;
    TN_TRY(tn_make_folders(folder));
    TN_TRY(tn_format(&path, "%s/.lock", folder));
    *lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (*lock < 0)
        return tn_fail_errno("%s", path);
    if (flock(*lock, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
        return TN_OK;
    note("waiting for another download into %s", folder);
    return flock(*lock, LOCK_EX) == 0 ? TN_OK : tn_fail_errno("%s", path);
}

static tn_status fetch(const char *name, const char *file, const char *folder)
{
    const char *slash = file ? strrchr(file, '/') : NULL;
    TN_SCOPED(repository) hub = {0};
    TN_TRY(repository_open(&hub, name, (tn_span){file, slash ? (size_t)(slash - file) : 0}));
    if (!file)
        TN_TRY(check_is_model(&hub));
    TN_CLOSED int lock = -1;
    TN_TRY(lock_folder(folder, &lock));
    if (is_cached(folder, file))
        return TN_OK;
    return file ? download(&hub, folder, file) : download_model(&hub, folder);
}

static bool is_repository_name(const char *name)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./";
    return !name[strspn(name, allowed)] && is_plain_path(name) &&
           fnmatch("*/*", name, FNM_PATHNAME) == 0;
}

static tn_status find_folder(const char *cache, const char *name, char **folder)
{
    const char *caches = getenv("XDG_CACHE_HOME");
    const char *home = getenv("HOME");
    if (cache && *cache)
        return tn_format(folder, "%s/%s", cache, name);
    if (caches && *caches == '/')
        return tn_format(folder, "%s/lmpipe/%s", caches, name);
    if (home && *home)
        return tn_format(folder, "%s/.cache/lmpipe/%s", home, name);
    return usage_error("HOME is not set, so name a folder with --cache");
}

static tn_status run(int argc, char **argv)
{
    settings chosen = {0};
    command_line line = {&command, &chosen};
    TN_TRY(parse_command_line(&line, argc, argv));
    if (line.operand_count < 1 || line.operand_count > 2)
        return usage_error("name one model, and at most one of its files");
    const char *name = line.operands[0];
    const char *file = line.operand_count == 2 ? line.operands[1] : NULL;
    if (!is_repository_name(name))
        return usage_error("expected ORG/NAME, such as openai-community/gpt2, not '%s'", name);
    if (file && !is_plain_path(file))
        return usage_error("'%s' is not the name of a model's file", file);

    TN_FREED char *folder = NULL;
    TN_TRY(find_folder(chosen.cache, name, &folder));
    if (!is_cached(folder, file))
        TN_TRY_AT(fetch(name, file, folder), "%s", name);
    return file ? print("%s/%s\n", folder, file) : print("%s\n", folder);
}

int main(int argc, char **argv)
{
    return tool_main(argc, argv, run);
}
