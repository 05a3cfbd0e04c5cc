/* Aggregated log files. tests/compat holds the format against stock YARN. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>

#include "io/logfile/coding.h"
#include "io/logfile/logfile.h"
#include "tests/support/dice.h"

#include <cmocka.h>

static struct container_id container(int64_t number)
{
    return (struct container_id){{{1700000000000, 1}, 1}, number};
}

static int append(void *file, const void *bytes, size_t len, UNUSED struct error *err)
{
    buf_append(file, bytes, len);
    return 0;
}

static int file_with(const void *bytes, size_t len)
{
    int fd = memfd_create("log", 0);
    assert_int_equal(write(fd, bytes, len), len);
    return fd;
}

/* Containers 1 and 3 have the log in two pieces, and container 2 is left out. */
static struct buf write_file(bool is_compressed, const void *log, size_t len)
{
    struct buf file = {0};
    struct logfile_writer *writer;
    AUTO_CLOSE int fd = file_with(log, len);
    assert_int_equal(
        logfile_writer_new(&(struct logfile_options){append, &file, is_compressed, "ann", "bob", NULL},
                           &writer, NULL),
        0);
    for (int number = 1; number <= 3; number++) {
        struct log_piece pieces[] = {{container(number), "a\xf0\x9f\x98\x80\xff", UINT64_MAX, 0, 3},
                                     {container(number), "b", 7, 3, len - 3}};
        for (size_t i = 0; number != 2 && i < ARRAY_LEN(pieces); i++)
            assert_int_equal(logfile_add_piece(writer, &pieces[i], fd, NULL), 0);
        assert_int_equal(
            logfile_end_container(writer, container(number), number == 2 ? LOG_LEFT_OUT : LOG_CLOSED, NULL),
            0);
    }
    assert_int_equal(logfile_finish(writer, NULL), 0);
    logfile_writer_free(writer);
    return file;
}

struct seen {
    const struct buf *file;
    int64_t only_container;
    uint64_t from;
    size_t fetched;
    struct buf bytes, story;
};

static int read_at(void *context, uint64_t offset, void *bytes, size_t len, UNUSED struct error *err)
{
    struct seen *seen = context;
    assert_true(offset <= seen->file->len && len <= seen->file->len - offset);
    memcpy(bytes, seen->file->data + offset, len);
    seen->fetched += len;
    return 0;
}

static uint64_t unwanted(void *context, const struct log_piece *piece)
{
    const struct seen *seen = context;
    return seen->only_container && piece->container.number != seen->only_container
               ? UINT64_MAX
               : MAX(seen->from, piece->offset) - piece->offset;
}

static int on_bytes(void *context, const struct log_piece *part, const uint8_t *bytes,
                    UNUSED struct error *err)
{
    struct seen *seen = context;
    buf_append(&seen->bytes, bytes, part->length);
    if (part->offset <= 3)
        buf_printf(&seen->story, "%s@%d ", part->name, (int)part->offset);
    return 0;
}

static void on_fate(void *context, struct container_id id, enum log_fate fate)
{
    buf_printf(&((struct seen *)context)->story, "%d:%d ", (int)id.number, fate);
}

static int walk(struct seen *seen)
{
    buf_fini(&seen->bytes);
    buf_fini(&seen->story);
    seen->fetched = 0;
    return logfile_walk(&(struct logfile_source){read_at, seen, seen->file->len, 1},
                        &(struct logfile_visitor){unwanted, on_bytes, on_fate, seen}, NULL);
}

static void numbers_survive_at_every_boundary(void **state UNUSED)
{
    for (int shift = 0; shift < 64; shift++) {
        for (uint64_t near = 0; near < 6; near++) {
            uint64_t magnitude = (UINT64_C(1) << shift) + near % 3 - 1;
            int64_t value = (int64_t)(near < 3 ? magnitude : 0 - magnitude);
            AUTO_BUF struct buf out = {0};
            put_number(&out, value);
            struct cursor in = cursor_over((ProtobufCBinaryData){out.len, out.data});
            assert_int_equal(number_length(out.data[0]), out.len);
            assert_int_equal(take_number(&in), value);
            assert_true(!in.failed && cursor_left(&in) == 0);
        }
    }
}

static void a_reader_gets_what_it_wants_and_fetches_no_other_block(void **state UNUSED)
{
    enum { LEN = 700000 };
    static uint8_t log[LEN];
    uint64_t seed = 1;
    for (size_t i = 0; i < LEN; i++)
        log[i] = (uint8_t)dice_roll(&seed, 256);
    for (int is_compressed = 0; is_compressed < 2; is_compressed++) {
        AUTO_BUF struct buf file = write_file(is_compressed, log, LEN);
        struct seen seen = {.file = &file};
        assert_int_equal(walk(&seen), 0);
        assert_string_equal(buf_text(&seen.story), "a\xf0\x9f\x98\x80\xef\xbf\xbd@0 b@3 1:1 2:2 "
                                                   "a\xf0\x9f\x98\x80\xef\xbf\xbd@0 b@3 3:1 ");
        assert_int_equal(seen.bytes.len, 2 * LEN);
        assert_memory_equal(seen.bytes.data + LEN, log, LEN);

        seen.only_container = 3;
        seen.from = LEN - 10;
        assert_int_equal(walk(&seen), 0);
        assert_int_equal(seen.bytes.len, 10);
        assert_memory_equal(seen.bytes.data, log + seen.from, 10);
        assert_in_range(seen.fetched, LEN, LEN + 4096);
        buf_fini(&seen.bytes);
        buf_fini(&seen.story);
    }
}

/* Only compressed blocks have a checksum, so only there must a changed log be noticed. */
static void damage_everywhere(struct buf *file, bool is_compressed)
{
    struct seen seen = {.file = file};
    assert_int_equal(walk(&seen), 0);
    assert_string_equal(buf_text(&seen.bytes), "0123456789012345678901234567890123456789");
    for (size_t at = 0; at < file->len; at++) {
        static const uint8_t changes[] = {0x01, 0x40, 0x80, 0xff};
        for (size_t i = 0; i < ARRAY_LEN(changes); i++) {
            file->data[at] ^= changes[i];
            int rc = walk(&seen);
            file->data[at] ^= changes[i];
            assert_true(rc == 0 || rc == -EBADMSG || rc == -ENOTSUP);
            if (rc == 0 && is_compressed)
                assert_string_equal(buf_text(&seen.bytes), "0123456789012345678901234567890123456789");
        }
    }
    struct buf start = *file;
    seen.file = &start;
    for (start.len = 0; start.len < file->len; start.len++)
        assert_true(walk(&seen) < 0);
    buf_fini(&seen.bytes);
    buf_fini(&seen.story);
}

static void no_damage_harms_the_reader(void **state UNUSED)
{
    for (int is_compressed = 0; is_compressed < 2; is_compressed++) {
        AUTO_BUF struct buf file = write_file(is_compressed, "01234567890123456789", 20);
        damage_everywhere(&file, is_compressed);
        /* With its index under another name it is read as stock's files are. */
        *(char *)memmem(file.data, file.len, "Heddle", 6) = 'h';
        damage_everywhere(&file, is_compressed);
    }
}

static void a_log_that_shrinks_fails_the_file(void **state UNUSED)
{
    AUTO_BUF struct buf file = {0};
    AUTO_CLOSE int fd = file_with("abc", 3);
    struct logfile_writer *writer;
    assert_int_equal(
        logfile_writer_new(&(struct logfile_options){append, &file, .owner = "ann"}, &writer, NULL), 0);
    assert_int_equal(logfile_add_piece(writer, &(struct log_piece){container(1), "a", 1, 0, 4}, fd, NULL),
                     -EAGAIN);
    logfile_writer_free(writer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_survive_at_every_boundary),
        cmocka_unit_test(a_reader_gets_what_it_wants_and_fetches_no_other_block),
        cmocka_unit_test(no_damage_harms_the_reader),
        cmocka_unit_test(a_log_that_shrinks_fails_the_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
