/* Runs the tests of the emulator, and prints TAP. */
#include "rules.h"

#include <cstdio>
#include <sys/wait.h>
#include <unistd.h>

struct Test {
    const char *name, *message;
    void (*body)();
};

static std::vector<Test> &tests()
{
    static std::vector<Test> all;
    return all;
}

int add_test(const char *name, const char *message, void (*body)())
{
    tests().push_back({name, message, body});
    return 0;
}

cudaStream_t stream;

/* Returns the child's wait status, and what it wrote on stderr. */
static int run_in_child(const Test &test, std::string &output)
{
    int ends[2];
    EXPECT(pipe(ends) == 0);
    if (fork() == 0) {
        dup2(ends[1], STDERR_FILENO);
        cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
        test.body();
        cudaStreamSynchronize(stream);
        _exit(0);
    }
    close(ends[1]);
    char chunk[256];
    for (ssize_t length; (length = read(ends[0], chunk, sizeof chunk)) > 0;)
        output.append(chunk, length);
    close(ends[0]);
    int status = -1;
    wait(&status);
    return status;
}

int main()
{
    printf("1..%zu\n", tests().size());
    int number = 0, failures = 0;
    for (const Test &test : tests()) {
        std::string output;
        int status = run_in_child(test, output);
        bool passed = test.message ? status != 0 && output.find(test.message) != std::string::npos
                                   : status == 0;
        printf("%s %d - %s%s\n", passed ? "ok" : "not ok", ++number, test.message ? "refuses_" : "",
               test.name);
        if (!passed)
            printf("# wait status %d: %s\n", status, output.c_str());
        failures += !passed;
    }
    return failures > 0;
}
