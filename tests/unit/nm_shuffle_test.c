/* Reading a fetcher's request. */
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "common/buf.h"

#include <cmocka.h>

#include "nm/shuffle/request.h"
#include "tests/support/dice.h"

#define TARGET "/mapOutput?job=job_1_0001&reduce=12&map=a,b%2cc&map=d&keepAlive=true"
#define HEADERS "name: mapreduce\r\nversion: 1.0.0\r\n"

static const char usual[] = "GET " TARGET " HTTP/1.1\r\nurlhash:\t abc= \r\n" HEADERS "\r\n";
static struct shuffle_request request;

static enum http_status status_of(const char *text)
{
    assert_int_equal(shuffle_request_parse((const uint8_t *)text, strlen(text), &request), strlen(text));
    return request.status;
}

static void a_request_is_read_once_it_is_whole(UNUSED void **state)
{
    AUTO_BUF struct buf two = {0};
    buf_printf(&two, "%s%s", usual, usual);
    for (size_t len = 0; len <= two.len; len++)
        assert_int_equal(shuffle_request_parse(two.data, len, &request),
                         len < strlen(usual) ? 0 : strlen(usual));
    assert_int_equal(request.status, HTTP_OK);
    assert_int_equal(request.target.len, strlen(TARGET));
    assert_memory_equal(request.target.at, TARGET, strlen(TARGET));
    assert_int_equal(request.hash.len, 4);
    assert_memory_equal(request.hash.at, "abc=", 4);
    assert_string_equal(request.job, "job_1_0001");
    assert_int_equal(request.reduce, 12);
    assert_true(request.keep_alive);
    assert_int_equal(request.maps_len, 8);
    assert_memory_equal(request.maps, "a\0b\0c\0d", 8);
}

static void what_could_be_read_in_two_ways_is_refused(UNUSED void **state)
{
    assert_int_equal(status_of("\r\nGET " TARGET " HTTP/1.0\n" HEADERS "Content-Length: 0\n\n"), HTTP_OK);
    static const char *const refused[] = {
        "GET " TARGET " HTTP/1.1\r\n" HEADERS "Content-Length: 5\r\n\r\n",
        "GET " TARGET " HTTP/1.1\r\n" HEADERS "Transfer-Encoding: chunked\r\n\r\n",
        "GET " TARGET " x HTTP/1.1\r\n" HEADERS "\r\n",
        "GET " TARGET "&job=job_1_0002 HTTP/1.1\r\n" HEADERS "\r\n",
        "GET /?job=a,b&reduce=0&map=a HTTP/1.1\r\n" HEADERS "\r\n",
        "GET /?job=a&reduce=-1&map=a HTTP/1.1\r\n" HEADERS "\r\n",
        "GET /?job=a&reduce&map=a HTTP/1.1\r\n" HEADERS "\r\n",
        "GET /?job=a&reduce=0&map=a%4 HTTP/1.1\r\n" HEADERS "\r\n",
        "GET / HTTP/1.1\r\n" HEADERS "\r\n",
        "GET\r\n\r\n",
    };
    for (size_t i = 0; i < ARRAY_LEN(refused); i++)
        assert_int_equal(status_of(refused[i]), HTTP_BAD_REQUEST);
}

static void the_longest_request_fits_and_a_longer_one_is_refused(UNUSED void **state)
{
    static const char end[] = " HTTP/1.1\r\n" HEADERS "\r\n";
    for (size_t extra = 0; extra < 2; extra++) {
        AUTO_BUF struct buf text = {0};
        buf_puts(&text, "GET /?job=a&reduce=0&map=a");
        for (size_t left; (left = SHUFFLE_REQUEST_MAX_BYTES + extra - strlen(end) - text.len) > 0;)
            buf_puts(&text, left > 1 ? ",a" : "a");
        buf_puts(&text, end);
        assert_int_equal(status_of(buf_text(&text)), extra ? HTTP_BAD_REQUEST : HTTP_OK);
    }
}

static void no_damage_yields_a_name_that_leads_elsewhere(UNUSED void **state)
{
    static const char likely[] = "%2e/.,&=? :\r\n0f";
    uint64_t dice = 1;
    int accepted = 0;
    for (int round = 0; round < 200000; round++) {
        AUTO_FREE uint8_t *bytes = malloc(sizeof(usual) - 1); /* Exact, for the sanitiser. */
        assert_non_null(bytes);
        memcpy(bytes, usual, sizeof(usual) - 1);
        for (uint32_t left = 1 + dice_roll(&dice, 4); left > 0; left--)
            bytes[dice_roll(&dice, sizeof(usual) - 1)] =
                (uint8_t)(round % 2 ? dice_roll(&dice, 256)
                                    : (uint8_t)likely[dice_roll(&dice, sizeof(likely))]);
        if (shuffle_request_parse(bytes, sizeof(usual) - 1, &request) == 0 || request.status != HTTP_OK)
            continue;
        accepted++;
        assert_null(strpbrk(request.job, "./"));
        for (const char *map = request.maps; map < request.maps + request.maps_len; map += strlen(map) + 1)
            assert_true(*map && !strpbrk(map, "./"));
    }
    assert_true(accepted > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_is_read_once_it_is_whole),
        cmocka_unit_test(what_could_be_read_in_two_ways_is_refused),
        cmocka_unit_test(the_longest_request_fits_and_a_longer_one_is_refused),
        cmocka_unit_test(no_damage_yields_a_name_that_leads_elsewhere),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
