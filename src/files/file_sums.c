#include "files/file_sums.h"

#include <sys/stat.h>

#include "files/checksum.h"

orthic_status file_checksum(const char *path, uint64_t *sum, orthic_error *error) {
    char block[1 << 16];
    FILE *file = fopen(path, "rbe");
    if (!file)
        return IO_FAILURE(error, "read", path);
    *sum = 0;
    for (size_t count = sizeof block; count == sizeof block;) {
        count = fread(block, 1, sizeof block, file);
        *sum = checksum(*sum, block, (int64_t)count);
    }
    const orthic_status status = ferror(file) ? IO_FAILURE(error, "read", path) : ORTHIC_OK;
    fclose(file);
    return status;
}

orthic_status files_compare(const char *path, const char *other, bool *is_same,
                            orthic_error *error) {
    struct stat first, second;
    uint64_t sums[2] = {0};
    *is_same = false;
    if (lstat(path, &first) != 0 || lstat(other, &second) != 0 || !S_ISREG(first.st_mode) ||
        !S_ISREG(second.st_mode) || first.st_size != second.st_size)
        return ORTHIC_OK;
    TRY(file_checksum(path, &sums[0], error));
    TRY(file_checksum(other, &sums[1], error));
    *is_same = sums[0] == sums[1];
    return ORTHIC_OK;
}
