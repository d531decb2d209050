/* Files for a test to work with. */
#include "unit/scratch.h"

#include "base/file.h"
#include "unit/unit.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

static char folder[] = "/tmp/lmpipe-unit-XXXXXX";

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *place)
{
    (void)about, (void)kind, (void)place;
    return remove(path);
}

static void remove_folder(void)
{
    nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

const char *scratch_path(const char *name)
{
    static char paths[8][PATH_MAX];
    static size_t calls;
    if (calls == 0) {
        assert_non_null(mkdtemp(folder));
        atexit(remove_folder);
    }
    char *path = paths[calls++ % TN_COUNT(paths)];
    snprintf(path, PATH_MAX, "%s/%s", folder, name);
    return path;
}

const char *scratch_file(const char *name, tn_span contents)
{
    const char *path = scratch_path(name);
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    assert_int_equal(fwrite(contents.data, 1, contents.size, file), contents.size);
    assert_int_equal(fclose(file), 0);
    return path;
}

tn_buffer file_contents(const char *path)
{
    TN_SCOPED(tn_mapping) file = {0};
    tn_buffer contents = {0};
    assert_ok(tn_mapping_open(&file, path));
    assert_ok(tn_buffer_append(&contents, file.data, file.size));
    return contents;
}
