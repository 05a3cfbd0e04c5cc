/* The expected bytes were recorded from a stock 3.4.2 NodeManager that ran one container. */
#include "perf/load/heartbeat.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#include "proto/convert.h"

static void expect_bytes(const struct buf *actual, const char *expected_hex)
{
    AUTO_BUF struct buf hex = {0};
    for (size_t i = 0; i < actual->len; i++)
        buf_printf(&hex, "%02x", actual->data[i]);
    assert_string_equal(buf_text(&hex), expected_hex);
}

static const struct heartbeat recorded_node = {
    .host = "localhost",
    .port = 41231,
    .health_checked_ms = 1798199841966,
};

/* Adds the recorded node's keys and its container. */
static void put_heartbeat(struct buf *out, struct heartbeat heartbeat, int32_t exit_status)
{
    AUTO_BUF struct buf statuses = {0};
    struct container_status status = {
        .id = {{{1798199837593, 1}, 1}, 1},
        .size = resource_of(4096, 1),
        .exit_status = exit_status,
        .host = "vm",
        .ip = "127.0.0.1",
    };
    heartbeat_put_status(&statuses, &status);
    Pb__MasterKey container_key = PB__MASTER_KEY__INIT, nm_key = PB__MASTER_KEY__INIT;
    PB_SET(&container_key, key_id, -1916887807);
    PB_SET(&container_key, bytes, ((ProtobufCBinaryData){8, (uint8_t *)"\x85\xc1\x61\x26\xb2\x64\x7b\xc0"}));
    PB_SET(&nm_key, key_id, -1229389201);
    PB_SET(&nm_key, bytes, ((ProtobufCBinaryData){8, (uint8_t *)"\x64\x86\xe3\xee\x0b\xf1\xb6\x1b"}));
    heartbeat.statuses = (ProtobufCBinaryData){statuses.len, statuses.data};
    heartbeat.container_key = &container_key;
    heartbeat.nm_key = &nm_key;
    heartbeat.token_sequence = 1;
    heartbeat_put(out, &heartbeat);
}

static void registration_is_as_stock_sends_it(UNUSED void **state)
{
    AUTO_BUF struct buf out = {0};
    struct heartbeat status = recorded_node;
    status.of_node = (struct utilization){719, 719, -1};
    heartbeat_put_registration(&out, &status,
                               &(struct registration){34315, resource_of(8192, 8), resource_of(24102, 2)});
    expect_bytes(
        &out,
        "0a0f0a096c6f63616c686f7374108fc202188b8c02222b08804010081a140a096d656d6f72792d6d621080401a024d69"
        "20001a0e0a0676636f72657310081a0020002a05332e342e324a2d08a6bc0110021a150a096d656d6f72792d6d6210a6"
        "bc011a024d6920001a0e0a0676636f72657310021a002000625a0a0f0a096c6f63616c686f7374108fc2021000220b08"
        "01120018aea9c0e8aa343209080010001d000000003a1f08cf0510cf051d000080bf22120a0b7961726e2e696f2f6770"
        "7515000000004a0c080010001800200028003800");
}

static void running_container_is_as_stock_sends_it(UNUSED void **state)
{
    AUTO_BUF struct buf out = {0};
    struct heartbeat heartbeat = recorded_node;
    heartbeat.response_id = 8;
    heartbeat.of_node = (struct utilization){909, 909, 0x1.5c0b42p-2F};
    put_heartbeat(&out, heartbeat, CONTAINER_EXIT_NONE);
    expect_bytes(
        &out,
        "0acd010a0f0a096c6f63616c686f7374108fc20210081a710a11120d0a090801109987c0e8aa341001180110021a0020"
        "98f8ffffffffffffff012a2b08802010011a140a096d656d6f72792d6d621080201a024d6920001a0e0a0676636f7265"
        "7310011a00200030013a0a0a04484f53541202766d3a100a0349505312093132372e302e302e314002220b0801120018"
        "aea9c0e8aa343209080010001d000000003a1f088d07108d071da105ae3e22120a0b7961726e2e696f2f677075150000"
        "00004a0c08001000180020002800380012150881bafaedf8ffffffff01120885c16126b2647bc01a1508ef84e4b5fbff"
        "ffffff0112086486e3ee0bf1b61b4001");
}

static void exit_is_as_stock_sends_it(UNUSED void **state)
{
    AUTO_BUF struct buf out = {0};
    struct heartbeat heartbeat = recorded_node;
    heartbeat.response_id = 13;
    heartbeat.of_containers = (struct utilization){1, 2, 0};
    heartbeat.of_node = (struct utilization){885, 885, 0x1.2c2c58p-5F};
    put_heartbeat(&out, heartbeat, 0);
    expect_bytes(
        &out,
        "0ac4010a0f0a096c6f63616c686f7374108fc202100d1a680a11120d0a090801109987c0e8aa341001180110031a0020"
        "002a2b08802010011a140a096d656d6f72792d6d621080201a024d6920001a0e0a0676636f72657310011a0020003001"
        "3a0a0a04484f53541202766d3a100a0349505312093132372e302e302e314005220b0801120018aea9c0e8aa34320908"
        "0110021d000000003a1f08f50610f5061d2c16163d22120a0b7961726e2e696f2f67707515000000004a0c0800100018"
        "0020002800380012150881bafaedf8ffffffff01120885c16126b2647bc01a1508ef84e4b5fbffffffff0112086486e3"
        "ee0bf1b61b4001");
}

static void short_form_carries_the_usage(UNUSED void **state)
{
    AUTO_BUF struct buf out = {0};
    AUTO_ARENA struct arena arena = {0};
    struct heartbeat heartbeat = recorded_node;
    heartbeat.changes_only = true;
    heartbeat.packed_usage = (ProtobufCBinaryData){5, (uint8_t *)"usage"};
    put_heartbeat(&out, heartbeat, 0);
    const Pb__NodeHeartbeatRequest *request = wire_unpack(&pb__node_heartbeat_request__descriptor,
                                                          (ProtobufCBinaryData){out.len, out.data}, &arena);
    assert_non_null(request);
    assert_true(request->node_status->changes_only);
    assert_int_equal(request->node_status->packed_usage.len, 5);
    assert_memory_equal(request->node_status->packed_usage.data, "usage", 5);
    assert_int_equal(request->node_status->n_containersstatuses, 1);
    assert_int_equal(request->tokensequenceno, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(registration_is_as_stock_sends_it),
        cmocka_unit_test(running_container_is_as_stock_sends_it),
        cmocka_unit_test(exit_is_as_stock_sends_it),
        cmocka_unit_test(short_form_carries_the_usage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
