/* An HTTP server on 127.0.0.1 that serves the current folder. It prints its port, and then a line
 * "HOST PATH OFFSET AUTHORIZATION" for each request.
 *
 * Beside a file PATH, which need not exist, these change the answer:
 *
 *     PATH.head     the status line and headers to send, with no body unless PATH exists
 *     PATH.cut      a number: each connection is closed after that many bytes of the body
 *     PATH.hold     the second half of the body is kept back while this exists
 *     PATH.whole    the Range header is ignored */
#include <arpa/inet.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    LINE = 1024,
    LIFETIME_SECONDS = 60, /* so that none outlives a test that was killed */
};

typedef struct request {
    char path[LINE], host[LINE], authorization[LINE];
    long offset;
} request;

static request read_request(FILE *client)
{
    request asked = {.authorization = "-"};
    char line[LINE];
    while (fgets(line, sizeof line, client) && *line != '\r') {
        sscanf(line, "GET /%1023s", asked.path);
        sscanf(line, "Host: %1023[^:\r]", asked.host);
        sscanf(line, "Authorization: %1023[^\r]", asked.authorization);
        if (strncmp(line, "Range: bytes=", 13) == 0)
            asked.offset = strtol(line + 13, NULL, 10);
    }
    return asked;
}

/* Reads PATH.SUFFIX, if it exists. */
static bool rule(const request *asked, const char *suffix, char text[LINE])
{
    char path[2 * LINE];
    snprintf(path, sizeof path, "%s.%s", asked->path, suffix);
    FILE *file = fopen(path, "r");
    if (!file)
        return false;
    text[fread(text, 1, LINE - 1, file)] = '\0';
    fclose(file);
    return true;
}

static void answer(const request *asked, FILE *client)
{
    char text[LINE];
    struct stat about;
    bool exists = stat(asked->path, &about) == 0 && S_ISREG(about.st_mode);
    long size = exists ? about.st_size : 0;
    long offset = !exists || rule(asked, "whole", text) ? 0 : asked->offset;
    if (rule(asked, "head", text))
        fprintf(client, "HTTP/1.1 %s", text);
    else if (offset > 0)
        fprintf(client, "HTTP/1.1 206\r\nContent-Range: bytes %ld-%ld/%ld\r\n", offset, size - 1,
                size);
    else
        fprintf(client, "HTTP/1.1 %d\r\n", exists ? 200 : 404);
    fprintf(client, "Connection: close\r\nContent-Length: %ld\r\n\r\n", size - offset);

    FILE *body = exists ? fopen(asked->path, "r") : NULL;
    if (!body)
        return;
    long end = rule(asked, "cut", text) ? offset + strtol(text, NULL, 10) : size;
    fseek(body, offset, SEEK_SET);
    for (long at = offset; at < end && at < size; at++) {
        while (at == size / 2 && fflush(client) == 0 && rule(asked, "hold", text))
            usleep(10000);
        putc(getc(body), client);
    }
    fclose(body);
}

static void serve(int connection)
{
    alarm(LIFETIME_SECONDS);
    FILE *from = fdopen(connection, "r");
    FILE *to = fdopen(dup(connection), "w");
    request asked = read_request(from);
    dprintf(STDOUT_FILENO, "%s %s %ld %s\n", asked.host, asked.path, asked.offset,
            asked.authorization);
    answer(&asked, to);
    fclose(to);
    fclose(from);
}

int main(void)
{
    alarm(LIFETIME_SECONDS);
    signal(SIGCHLD, SIG_IGN);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int server = socket(AF_INET, SOCK_STREAM, 0);
    if (server < 0 || bind(server, (struct sockaddr *)&address, size) != 0 ||
        listen(server, 16) != 0 || getsockname(server, (struct sockaddr *)&address, &size) != 0) {
        perror("mock-hub");
        return 1;
    }
    dprintf(STDOUT_FILENO, "%d\n", ntohs(address.sin_port));
    for (int connection; (connection = accept(server, NULL, NULL)) >= 0; close(connection)) {
        if (fork() == 0) {
            close(server);
            serve(connection);
            _exit(0);
        }
    }
    return 1;
}
