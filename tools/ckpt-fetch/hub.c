/* The two requests that the hub is asked:
 *
 *     ENDPOINT/api/models/ORG/NAME/tree/main[/FOLDER]
 *         [{"type": "file", "path": ..., "size": ..., "oid": SHA-1, "lfs": {"oid": SHA-256}}, ...]
 *         in pages, each of which names the next in a Link header
 *     ENDPOINT/ORG/NAME/resolve/main/PATH
 *         the file, or a redirect to it */
#include "ckpt-fetch/hub.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    PAGE_LIMIT = 20, /* of 1,000 files each */
    PAGE_BYTES_LIMIT = 4 << 20,
    TRIES = 4,
    FIRST_PAUSE_MICROSECONDS = 100000,
};

bool is_plain_path(const char *path)
{
    static const char *const refused[] = {"",   "[./]*",     "*/[./]*",
                                          "*/", "*.partial", "*[\1-\37\177]*"};
    for (size_t i = 0; i < TN_COUNT(refused); i++)
        if (fnmatch(refused[i], path, 0) == 0)
            return false;
    return true;
}

static tn_status append_url_path(tn_buffer *url, tn_span path)
{
    for (size_t i = 0; i < path.size; i++) {
        unsigned char byte = (unsigned char)path.data[i];
        TN_TRY(isalnum(byte) || strchr("/-._~", byte) ? tn_buffer_append(url, &byte, 1)
                                                      : tn_buffer_print(url, "%%%02X", byte));
    }
    return TN_OK;
}

static tn_status read_environment(repository *hub)
{
    const char *endpoint = getenv("HF_ENDPOINT");
    if (!endpoint || !*endpoint)
        endpoint = "https://huggingface.co";
    if (fnmatch("https://[!/]*", endpoint, 0) != 0 && fnmatch("http://[!/]*", endpoint, 0) != 0)
        return tn_fail(TN_ERROR_ARGUMENT, "HF_ENDPOINT must begin with https:// or http://");
    size_t size = strlen(endpoint);
    while (endpoint[size - 1] == '/')
        size--;
    TN_TRY(tn_buffer_append(&hub->endpoint, endpoint, size));

    const char *token = getenv("HF_TOKEN");
    if (!token)
        return TN_OK;
    static const char spaces[] = " \t\r\n";
    token += strspn(token, spaces);
    size = strcspn(token, spaces);
    if (token[size + strspn(token + size, spaces)])
        return tn_fail(TN_ERROR_ARGUMENT, "HF_TOKEN must be one word");
    return size ? tn_buffer_append(&hub->token, token, size) : TN_OK;
}

/* The hub answers 401 for a model that does not exist, so as not to reveal private ones. */
static tn_status explain(const repository *hub, const http_reply *reply)
{
    const char *endpoint = hub->endpoint.data;
    bool has_token = hub->token.data;
    if (strcmp(reply->error_code, "GatedRepo") == 0)
        return tn_fail(TN_ERROR_SYSTEM, "the model is gated; accept its terms at %s/%s, %s",
                       endpoint, hub->name,
                       has_token ? "with the account that HF_TOKEN belongs to"
                                 : "and set HF_TOKEN to your access token");
    if (strcmp(reply->error_code, "EntryNotFound") == 0)
        return tn_fail(TN_ERROR_SYSTEM, "no such file; see %s/%s/tree/main", endpoint, hub->name);
    if (reply->status == 401 || reply->status == 404)
        return tn_fail(TN_ERROR_SYSTEM, "not found at %s (HTTP %d); check the name, %s", endpoint,
                       reply->status,
                       has_token ? "and that HF_TOKEN is valid and may read it"
                                 : "or set HF_TOKEN if the model is private");
    if (reply->status == 403)
        return tn_fail(TN_ERROR_SYSTEM, "%s refuses access (HTTP 403); %s", endpoint,
                       has_token ? "check that HF_TOKEN may read it" : "it may need HF_TOKEN");
    if (reply->status == 429)
        return tn_fail(TN_ERROR_SYSTEM, "%s has had too many requests (HTTP 429); try again later",
                       endpoint);
    if (reply->status >= 400 || !*reply->cause)
        return tn_fail(TN_ERROR_SYSTEM, "%s answered HTTP %d", endpoint, reply->status);
    return tn_fail(TN_ERROR_SYSTEM, "cannot download from %s: %s", endpoint, reply->cause);
}

tn_status repository_retry(const repository *hub, const http_reply *reply, unsigned *failures)
{
    if (!reply->may_pass || ++*failures == TRIES)
        return explain(hub, reply);
    usleep(FIRST_PAUSE_MICROSECONDS * *failures * *failures);
    return TN_OK;
}

static tn_status receive_page(void *context, tn_span block)
{
    tn_buffer *page = context;
    if (page->size + block.size > PAGE_BYTES_LIMIT)
        return tn_fail(TN_ERROR_DATA, "the list of files is too long");
    return tn_buffer_append(page, block.data, block.size);
}

static tn_status add_page(repository *hub, const char *url, http_reply *reply)
{
    TN_SCOPED(tn_buffer) page = {0};
    http_request request = {url, hub->token.data, .receive = receive_page, .context = &page};
    for (unsigned failures = 0;; page.size = 0) {
        TN_TRY(http_get(&request, reply));
        if (reply->is_whole)
            break;
        TN_TRY(repository_retry(hub, reply, &failures));
    }
    TN_OWNED(tn_json) *entries = NULL;
    if (tn_json_parse(tn_buffer_span(&page), NULL, &entries) != TN_OK || !json_is_array(entries))
        return tn_fail(TN_ERROR_DATA, "%s did not answer with a list of files", hub->endpoint.data);
    for (size_t i = 0; i < json_array_size(entries); i++) {
        tn_json *entry = json_array_get(entries, i);
        if (json_says(entry, "type", "file"))
            TN_TRY(
                tn_json_set(hub->files, json_span_at(entry, "path").data, json_object_get(entry)));
    }
    return TN_OK;
}

/* Of the next page's address only the query is taken, so the token stays with the endpoint. */
static tn_span next_query(const char *link)
{
    const char *end = strstr(link, ">; rel=\"next\"");
    const char *query = end ? memrchr(link, '?', (size_t)(end - link)) : NULL;
    return query ? (tn_span){query, (size_t)(end - query)} : (tn_span){0};
}

tn_status repository_open(repository *hub, const char *name, tn_span folder)
{
    *hub = (repository){.name = name, .files = json_object_new_object()};
    if (!hub->files)
        return tn_fail_memory();
    TN_TRY(read_environment(hub));
    TN_SCOPED(tn_buffer) url = {0};
    TN_TRY(tn_buffer_print(&url, "%s/api/models/%s/tree/main%s", hub->endpoint.data, name,
                           folder.size ? "/" : ""));
    TN_TRY(append_url_path(&url, folder));
    size_t bare_size = url.size;
    for (int page = 0; page < PAGE_LIMIT; page++) {
        http_reply reply;
        TN_TRY(add_page(hub, url.data, &reply));
        tn_span query = next_query(reply.link);
        if (!query.size)
            return TN_OK;
        url.size = bare_size;
        TN_TRY(tn_buffer_append(&url, query.data, query.size));
    }
    return tn_fail(TN_ERROR_DATA, "the list of files is too long");
}

void repository_release(repository *hub)
{
    tn_buffer_release(&hub->endpoint);
    tn_buffer_release(&hub->token);
    tn_json_free(hub->files);
}

bool repository_has(const repository *hub, const char *path)
{
    return json_has(hub->files, path);
}

tn_status repository_find(const repository *hub, const char *path, hub_file *file)
{
    const tn_json *entry = json_at(hub->files, path);
    const tn_json *lfs = json_at(entry, "lfs");
    const tn_json *size = json_at(entry, "size");
    *file = (hub_file){path, (uint64_t)json_integer_value(size),
                       json_string_value(json_at(lfs ? lfs : entry, "oid")), lfs != NULL};
    if (!is_plain_path(path))
        return tn_fail(TN_ERROR_DATA, "will not store a file under this name");
    if (!entry)
        return explain(hub, &(http_reply){.error_code = "EntryNotFound"});
    if (!file->sum || !json_is_integer(size) || json_integer_value(size) < 0)
        return tn_fail(TN_ERROR_DATA, "%s lists no size and checksum for it", hub->endpoint.data);
    return TN_OK;
}

tn_status repository_url(const repository *hub, const char *path, tn_buffer *url)
{
    TN_TRY(tn_buffer_print(url, "%s/%s/resolve/main/", hub->endpoint.data, hub->name));
    return append_url_path(url, tn_span_of(path));
}
