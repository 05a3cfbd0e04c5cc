#include <errno.h>
#include <sys/socket.h>

#include "common/table.h"
#include "proto/convert.h"
#include "tests/support/io_service.h"

struct outcome {
    int count, status;
    char text[256]; /* The response's key, or the failure. */
    struct rpc_client *to_free, *to_call_again;
};

static void start(struct rpc_client *client, const char *method, const char *key, struct outcome *outcome);

static void note(void *context, const struct rpc_result *result)
{
    struct outcome *outcome = context;
    struct rpc_client *again = outcome->to_call_again;
    outcome->count++;
    outcome->status = result->status;
    outcome->to_call_again = NULL;
    rpc_client_free(outcome->to_free);
    if (again)
        start(again, "echo", "again", outcome);
    snprintf(outcome->text, sizeof(outcome->text), "%s",
             result->status < 0 ? result->message : key_of(*result));
}

static void start(struct rpc_client *client, const char *method, const char *key, struct outcome *outcome)
{
    Pb__StringBytesMap request = pair_of(key, BYTES(""));
    assert_int_equal(rpc_client_call(client, method, &request.base, request.base.descriptor, note, outcome),
                     0);
}

static struct rpc_client *open_client(int64_t timeout_ms)
{
    struct rpc_client_options options = client_options(OPEN_PROTOCOL);
    options.timeout_ms = timeout_ms;
    return rpc_client_new(rig.loop, &options);
}

static void replies_find_their_calls_in_any_order(void **state UNUSED)
{
    struct rpc_client *client = open_client(0);
    struct outcome outcomes[3] = {0};
    const char *keys[] = {"a", "b", "c"};
    for (int i = 0; i < 3; i++)
        start(client, "hold", keys[i], &outcomes[i]);
    TURN_UNTIL(service.held_count == 3);
    for (int i = 2; i >= 0; i--) {
        rpc_reply(service.held[i], service.held[i]->request);
        TURN_UNTIL(outcomes[i].count == 1);
        assert_string_equal(outcomes[i].text, keys[i]);
    }
    rpc_client_free(client);
}

static void messages_of_every_size_arrive_whole(void **state UNUSED)
{
    enum { LARGEST = 20 << 20 };
    AUTO_FREE uint8_t *bytes = malloc(LARGEST);
    for (size_t i = 0; i < LARGEST; i++)
        bytes[i] = (uint8_t)hash_u64(i);
    struct rpc_client *client = open_client(0);
    static const size_t sizes[] = {0, 122, 123, 124, 4040, 4096, 16377, 16378, 16379, 70000, LARGEST};
    for (size_t i = 0; i < ARRAY_LEN(sizes); i++) {
        AUTO_ARENA struct arena arena = {0};
        Pb__StringBytesMap request = pair_of("", (ProtobufCBinaryData){sizes[i], bytes});
        struct rpc_result result;
        assert_int_equal(
            rpc_client_call_wait(client, "echo", &request.base, request.base.descriptor, &arena, &result), 0);
        ProtobufCBinaryData value = ((Pb__StringBytesMap *)result.response)->value;
        assert_int_equal(value.len, sizes[i]);
        assert_true(value.len == 0 || memcmp(value.data, bytes, value.len) == 0);
    }
    rpc_client_free(client);
}

static void exceptions_leave_the_connection_usable(void **state UNUSED)
{
    struct rpc_client *client = open_client(0);
    struct rpc_result result =
        call_with(client, "fail", "caf\xc3\xa9 \xf0\x9f\xa7\xb5 \xff \xc0\xaf \xed\xa0\x80 \xe2\x82");
    assert_true(result.status == -EREMOTE && result.exception == EXCEPTION_APP_NOT_FOUND);
    assert_string_equal(result.message, "caf\xc3\xa9 \xf0\x9f\xa7\xb5 ? ?? ??? ??");
    result = call_with(client, "levitate", "");
    assert_true(result.status == -EREMOTE && result.exception == EXCEPTION_YARN);
    assert_contains(result.message, "Unknown method levitate");
    assert_string_equal(key_of(call_with(client, "who", "")), "ada");
    rpc_client_free(client);

    result = call_once(client_options("test.Missing"), "echo");
    assert_true(result.status == -EREMOTE && result.exception == EXCEPTION_YARN);
    assert_contains(result.message, "Unknown protocol test.Missing");
}

static void a_host_name_is_looked_up_and_the_client_may_go_meanwhile(void **state UNUSED)
{
    struct rpc_client_options options = client_options(OPEN_PROTOCOL);
    struct outcome outcome = {0};
    endpoint_set(&options.server, "localhost", service.endpoint.port);
    struct rpc_client *client = rpc_client_new(rig.loop, &options);
    start(client, "echo", "dropped", &outcome);
    loop_turn(rig.loop, 0);
    rpc_client_free(client);
    assert_string_equal(key_of(call_once(options, "echo")), "once");
    assert_int_equal(outcome.count, 0);
}

static void a_refused_connection_names_the_address_and_a_later_call_succeeds(void **state UNUSED)
{
    struct rpc_server_options options = service_options();
    struct rpc_client *client = open_client(0);
    service_stop();
    struct rpc_result result = call_with(client, "echo", "");
    assert_int_equal(result.status, -ECONNREFUSED);
    assert_contains(result.message, endpoint_text(&service.endpoint).text);
    service_restart("127.0.0.1", &options);
    assert_string_equal(key_of(call_with(client, "echo", "back")), "back");
    rpc_client_free(client);
}

static void a_call_after_the_server_closed_goes_on_a_new_connection(void **state UNUSED)
{
    struct rpc_server_options options = service_options();
    struct rpc_client *client = open_client(0);
    assert_string_equal(key_of(call_with(client, "echo", "first")), "first");
    service_restart("127.0.0.1", &options);
    assert_string_equal(key_of(call_with(client, "echo", "second")), "second");
    assert_int_equal(service.calls_run, 2);
    rpc_client_free(client);
}

static void a_call_that_was_written_is_never_repeated(void **state UNUSED)
{
    struct rpc_server_options options = service_options();
    struct rpc_client *client = open_client(0);
    struct outcome lost = {0}, renewed = {.to_call_again = client};
    start(client, "hold", "", &renewed);
    start(client, "hold", "", &lost);
    TURN_UNTIL(service.held_count == 2);
    service_restart("127.0.0.1", &options);
    TURN_UNTIL(renewed.count == 2);
    assert_true(lost.count == 1 && lost.status == -ECONNRESET);
    assert_string_equal(renewed.text, "again");
    assert_int_equal(service.calls_run, 3);
    rpc_client_free(client);
}

static void unanswered_calls_time_out_once_each(void **state UNUSED)
{
    struct rpc_client *client = open_client(20);
    struct outcome outcomes[30] = {0};
    for (int i = 0; i < 30; i++) {
        start(client, "hold", "", &outcomes[i]);
        loop_turn(rig.loop, 3);
    }
    TURN_UNTIL(outcomes[29].count > 0);
    rig_settle();
    for (int i = 0; i < 30; i++) {
        assert_true(outcomes[i].count == 1 && outcomes[i].status == -ETIMEDOUT);
        assert_contains(outcomes[i].text, "within 20 ms");
    }
    rpc_client_free(client);
}

static void a_callback_may_free_the_client(void **state UNUSED)
{
    enum { ANSWERED, TIMED_OUT, REFUSED };
    for (int end = ANSWERED; end <= REFUSED; end++) {
        struct rpc_client *client = open_client(end == TIMED_OUT ? 1 : 0);
        struct outcome first = {.to_free = client}, second = {0};
        if (end == REFUSED)
            service_stop();
        start(client, end == TIMED_OUT ? "hold" : "echo", "first", &first);
        start(client, "hold", "second", &second);
        TURN_UNTIL(first.count == 1);
        rig_settle();
        assert_int_equal(first.status, end == ANSWERED ? 0 : end == TIMED_OUT ? -ETIMEDOUT : -ECONNREFUSED);
        assert_int_equal(second.count, 0);
    }
}

static void nonsense_from_the_server_fails_the_call(void **state UNUSED)
{
    const struct {
        ProtobufCBinaryData reply;
        int status;
    } cases[] = {
        {BYTES("HTTP/1.1 400 Bad Request\r\n"), -EPROTO},
        {BYTES("\0\0\0\3\2\x08\0"), -EPROTO},               /* No status. */
        {BYTES("\0\0\0\5\4\x08\0\x10\0"), -EPROTO},         /* No response. */
        {BYTES("\0\0\0\7\4\x08\0\x10\0\1\xff"), -EBADMSG},  /* Not a message. */
        {BYTES("\0\0\0\5\4\x08\0\x10\1"), -EREMOTE},        /* An exception with no class or text. */
        {BYTES("\0\0\0\6\4\x08\x09\x10\0\0"), -ECONNRESET}, /* Somebody else's reply. */
        {BYTES("\0\0\0\6\4\x08"), -ECONNRESET},
    };
    rpc_server_free(service.server);
    service.server = NULL;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct rpc_client *client = open_client(0);
        struct outcome outcome = {0};
        AUTO_BUF struct buf heard = {0};
        AUTO_CLOSE int fd = -1;
        start(client, "echo", "marker", &outcome);
        TURN_UNTIL((fd = accept4(service.listen_fd, NULL, NULL, SOCK_NONBLOCK)) >= 0);
        while (heard.len == 0 || !memmem(heard.data, heard.len, "marker", 6))
            assert_true(rig_receive(fd, &heard));
        rig_send(fd, cases[i].reply.data, cases[i].reply.len);
        shutdown(fd, SHUT_WR);
        TURN_UNTIL(outcome.count == 1);
        assert_int_equal(outcome.status, cases[i].status);
        rpc_client_free(client);
    }
}

static void hundreds_of_clients_share_a_loop(void **state UNUSED)
{
    enum { CLIENTS = 400, CALLS = 5 };
    static struct rpc_client *clients[CLIENTS];
    AUTO_FREE struct outcome *outcomes = calloc(CLIENTS, sizeof(*outcomes));
    int before = rig_open_descriptors();
    for (int i = 0; i < CLIENTS; i++) {
        char key[16];
        snprintf(key, sizeof(key), "%d", i);
        clients[i] = open_client(0);
        for (int call = 0; call < CALLS; call++)
            start(clients[i], "echo", key, &outcomes[i]);
    }
    for (int i = 0; i < CLIENTS; i++) {
        TURN_UNTIL(outcomes[i].count == CALLS);
        assert_true(outcomes[i].status == 0 && strtol(outcomes[i].text, NULL, 10) == i);
        rpc_client_free(clients[i]);
    }
    assert_int_equal(service.calls_run, CLIENTS * CALLS);
    TURN_UNTIL(rig_open_descriptors() == before);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SERVICE_TEST(replies_find_their_calls_in_any_order),
        SERVICE_TEST(messages_of_every_size_arrive_whole),
        SERVICE_TEST(exceptions_leave_the_connection_usable),
        SERVICE_TEST(a_host_name_is_looked_up_and_the_client_may_go_meanwhile),
        SERVICE_TEST(a_refused_connection_names_the_address_and_a_later_call_succeeds),
        SERVICE_TEST(a_call_after_the_server_closed_goes_on_a_new_connection),
        SERVICE_TEST(a_call_that_was_written_is_never_repeated),
        SERVICE_TEST(unanswered_calls_time_out_once_each),
        SERVICE_TEST(a_callback_may_free_the_client),
        SERVICE_TEST(nonsense_from_the_server_fails_the_call),
        SERVICE_TEST(hundreds_of_clients_share_a_loop),
    };
    return rig_run(tests, ARRAY_LEN(tests));
}
