/* Running curl. The body comes through a pipe, so the caller can count, hash and bound it.
 *
 * The token is a header that curl reads from its stdin, where ps cannot see it. curl drops such a
 * header when a redirect leaves the host, and --disable keeps a ~/.curlrc from changing that. */
#include "ckpt-fetch/curl.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    HEADER_BYTES_LIMIT = 1 << 16
};

/* curl's exit statuses. */
enum {
    CURL_HTTP2 = 16,
    CURL_PARTIAL_FILE = 18,
    CURL_TIMED_OUT = 28,
    CURL_NO_RANGES = 33,
    CURL_EMPTY_REPLY = 52,
    CURL_RECEIVE_FAILED = 56,
    CURL_HTTP2_STREAM = 92,
};

/* `streams` become its stdin, stdout and stderr, and the file for the reply's headers. */
static tn_status start(const http_request *request, const int streams[4], pid_t *child)
{
    char offset[24];
    snprintf(offset, sizeof offset, "%" PRIu64, request->offset);
    const char *patience = getenv("HF_HUB_DOWNLOAD_TIMEOUT");
    if (!patience || !*patience)
        patience = "60";
    const char *protocols = strncmp(request->url, "http:", 5) == 0 ? "=http,https" : "=https";
    /* clang-format off */
    const char *arguments[] = {
        "curl", "--disable", "--silent", "--show-error", "--fail", "--globoff",
        "--location", "--max-redirs", "10", "--proto", protocols,
        "--connect-timeout", patience, "--speed-limit", "1", "--speed-time", patience,
        "--user-agent", "lmpipe/" TN_VERSION, /* NOLINT(bugprone-suspicious-missing-comma) */
        "--header", "@-",
        "--continue-at", offset,
        "--dump-header", "/dev/fd/3", "--suppress-connect-headers",
        "--url", request->url, NULL};
    /* clang-format on */
    signal(SIGCHLD, SIG_DFL); /* if our parent ignores it, there is no exit status to collect */
    posix_spawn_file_actions_t actions;
    int error = posix_spawn_file_actions_init(&actions);
    if (error == 0) {
        for (int i = 0; i < 4 && error == 0; i++)
            error = posix_spawn_file_actions_adddup2(&actions, streams[i], i);
        if (error == 0)
            error = posix_spawnp(child, "curl", &actions, NULL, (char **)arguments, environ);
        posix_spawn_file_actions_destroy(&actions);
    }
    if (error == ENOENT)
        return tn_fail(TN_ERROR_SYSTEM, "curl is not on PATH; install it");
    errno = error;
    return error ? tn_fail_errno("cannot run curl") : TN_OK;
}

static tn_status pass_body(int body, const http_request *request)
{
    char block[1 << 16];
    for (ssize_t got; (got = read(body, block, sizeof block)) != 0;) {
        if (got > 0)
            TN_TRY(request->receive(request->context, (tn_span){block, (size_t)got}));
        else if (errno != EINTR)
            return tn_fail_errno("cannot read from curl");
    }
    return TN_OK;
}

static void copy_line(char *to, size_t capacity, const char *from)
{
    from += strspn(from, " \t");
    snprintf(to, capacity, "%.*s", (int)strcspn(from, "\r\n"), from);
}

/* Each redirect has its own block of headers, and the last counts. */
static tn_status read_headers(int fd, http_reply *reply)
{
    char text[HEADER_BYTES_LIMIT] = "";
    size_t size;
    TN_TRY(tn_read_fully(fd, "curl", text, sizeof text - 1, &size));
    char *rest = text;
    for (const char *line; (line = strsep(&rest, "\n"));) {
        const char *value = line + strcspn(line, " :");
        if (fnmatch("HTTP/* *", line, 0) == 0)
            *reply = (http_reply){.status = (int)strtol(value, NULL, 10)};
        else if (fnmatch("X-Error-Code:*", line, FNM_CASEFOLD) == 0)
            copy_line(reply->error_code, sizeof reply->error_code, value + 1);
        else if (fnmatch("Link:*", line, FNM_CASEFOLD) == 0)
            copy_line(reply->link, sizeof reply->link, value + 1);
    }
    return TN_OK;
}

static tn_status read_outcome(int messages, int exit_status, http_reply *reply)
{
    char complaint[sizeof reply->cause] = "";
    size_t size;
    lseek(messages, 0, SEEK_SET);
    TN_TRY(tn_read_fully(messages, "curl", complaint, sizeof complaint - 1, &size));
    copy_line(reply->cause, sizeof reply->cause, complaint);
    reply->is_whole = exit_status == 0 && reply->status / 100 == 2;
    reply->refused_offset = exit_status == CURL_NO_RANGES || reply->status == 416;
    static const int passing[] = {CURL_HTTP2,       CURL_PARTIAL_FILE,   CURL_TIMED_OUT,
                                  CURL_EMPTY_REPLY, CURL_RECEIVE_FAILED, CURL_HTTP2_STREAM};
    reply->may_pass = reply->status >= 500;
    for (size_t i = 0; i < TN_COUNT(passing); i++)
        reply->may_pass |= exit_status == passing[i] && reply->status < 400;
    return TN_OK;
}

tn_status http_get(const http_request *request, http_reply *reply)
{
    *reply = (http_reply){0};
    TN_CLOSED int headers = memfd_create("headers", MFD_CLOEXEC);
    TN_CLOSED int messages = memfd_create("messages", MFD_CLOEXEC);
    TN_CLOSED int reply_headers = memfd_create("reply", MFD_CLOEXEC);
    int ends[2];
    if (headers < 0 || messages < 0 || reply_headers < 0 || pipe2(ends, O_CLOEXEC) != 0)
        return tn_fail_errno("cannot run curl");
    TN_CLOSED int body = ends[0];
    pid_t child = 0;
    {
        TN_CLOSED int its_output = ends[1];
        if (request->token && dprintf(headers, "Authorization: Bearer %s\n", request->token) < 0)
            return tn_fail_errno("cannot run curl");
        lseek(headers, 0, SEEK_SET);
        TN_TRY(start(request, (int[]){headers, its_output, messages, reply_headers}, &child));
    }
    tn_status status = pass_body(body, request);
    if (status != TN_OK)
        kill(child, SIGKILL);
    int wait_status;
    if (waitpid(child, &wait_status, 0) != child)
        return tn_fail_errno("cannot wait for curl");
    TN_TRY(status);
    if (WIFSIGNALED(wait_status))
        return tn_fail(TN_ERROR_SYSTEM, "curl: %s", strsignal(WTERMSIG(wait_status)));
    TN_TRY(read_headers(reply_headers, reply));
    return read_outcome(messages, WEXITSTATUS(wait_status), reply);
}
