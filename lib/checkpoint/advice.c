/* The usual mistakes in naming a model, each known by a file that it leaves in sight. */
#include "checkpoint/advice.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/size.h"

#include <dirent.h>
#include <fnmatch.h>

static bool matches(const char *pattern, const char *name)
{
    return fnmatch(pattern, name, FNM_EXTMATCH | FNM_PATHNAME | FNM_PERIOD) == 0;
}

tn_status refuse_hub_name(const char *path)
{
    if (!matches("+([[:alnum:]_-])/+([[:alnum:]._-])", path) ||
        matches("*/*.@(safetensors|gguf|bin|json|gz)", path))
        return TN_OK;
    TN_FREED char *owner = NULL;
    TN_TRY(tn_format(&owner, "%.*s", (int)strcspn(path, "/"), path));
    if (tn_name_exists(owner))
        return TN_OK;
    return tn_fail(TN_ERROR_SYSTEM,
                   "%s: No such file or directory; for a model on the Hugging Face hub, give "
                   "\"$(ckpt-fetch %s)\"",
                   path, path);
}

/* The first that applies is given. */
static const struct {
    unsigned missing;
    const char *pattern, *advice;
} clues[] = {
    {PART_CONFIG | PART_TOKENIZER, "log.tsv",
     "it is a run's folder, so name a checkpoint in it, such as best.safetensors"},
    {PART_CONFIG | PART_TOKENIZER, "snapshots",
     "it is huggingface_hub's cache of a model, so name the folder in its snapshots/"},
    {PART_CONFIG | PART_WEIGHTS | PART_TOKENIZER, "*.gguf", "name one of its GGUF files"},
    {PART_CONFIG | PART_WEIGHTS | PART_TOKENIZER, "*.partial",
     "it is unfinished, so repeat the command that began it"},
    {PART_WEIGHTS, "model-*-of-*.safetensors",
     "its shards need the model.safetensors.index.json that lists them"},
    {PART_WEIGHTS, "*.@(bin|pt|pth)",
     "pickles such as pytorch_model.bin are never read, so save the "
     "model again with transformers"},
    {PART_TOKENIZER, "tokenizer.model",
     "SentencePiece's tokenizer.model is not read, so save the tokenizer "
     "again with transformers"},
};

tn_status explain_missing_part(const char *folder, model_part part)
{
    static const char *const names[] = {[PART_CONFIG] = "config.json",
                                        [PART_WEIGHTS] = "model.safetensors",
                                        [PART_TOKENIZER] = "tokenizer.json"};
    DIR *listing = opendir(folder);
    if (!listing)
        return tn_fail_errno("%s", folder);
    size_t first = TN_COUNT(clues);
    for (const struct dirent *entry; (entry = readdir(listing));)
        for (size_t i = 0; i < first; i++)
            if ((clues[i].missing & part) && matches(clues[i].pattern, entry->d_name))
                first = i;
    closedir(listing);
    if (first == TN_COUNT(clues))
        return TN_OK;
    return tn_fail(TN_ERROR_DATA, "%s: has no %s; %s", folder, names[part], clues[first].advice);
}
