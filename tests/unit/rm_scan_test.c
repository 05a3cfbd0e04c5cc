/* heartbeat_scan and heartbeat_decode against the full decoder. */
#include "tests/support/dice.h"
#include "tests/support/rm_rig.h"

enum { ROUNDS = 300, MUTANTS = 300 };

static uint64_t dice = 1;
#define ROLL(sides) dice_roll(&dice, sides)

static Pb__NodeHeartbeatRequest *some_heartbeat(void)
{
    Pb__NodeHeartbeatRequest *request = NEW(Pb__NodeHeartbeatRequest, node_heartbeat_request);
    struct fake_node *node = rm_node_new("host", NULL);
    Pb__NodeStatus *status = request->node_status = node->status;
    PB_SET(status, response_id, (int32_t)ROLL(INT32_MAX));
    PB_SET(status->nodehealthstatus, last_health_report_time, ROLL(1000));
    status->nodehealthstatus->health_report = "well";
    PB_SET(status, changes_only, ROLL(2) == 0);
    for (uint32_t i = status->changes_only ? 0 : ROLL(4); i > 0; i--)
        rm_node_runs(node, (struct container_id){{{5, 1}, 1}, i});
    rm_node_measures(node, (struct container_id){0}, (struct usage){0});
    request->last_known_nm_token_master_key = NEW(Pb__MasterKey, master_key);
    request->last_known_container_token_master_key = NEW(Pb__MasterKey, master_key);
    PB_SET(request->last_known_nm_token_master_key, key_id, -(int32_t)ROLL(1000));
    PB_SET(request->last_known_container_token_master_key, key_id, (int32_t)ROLL(1000));
    return request;
}

static int32_t key_id(const Pb__MasterKey *key)
{
    return key ? key->key_id : 0;
}

static void expect_agreement(const struct heartbeat_scan *scan, const Pb__NodeHeartbeatRequest *request)
{
    const Pb__NodeStatus *status = request->node_status;
    assert_int_equal(scan->nm_key_id, key_id(request->last_known_nm_token_master_key));
    assert_int_equal(scan->container_key_id, key_id(request->last_known_container_token_master_key));
    if (!status || !status->node_id || !status->node_id->host) {
        assert_int_equal(scan->host.len, 0);
        return;
    }
    assert_int_equal(scan->response_id, status->response_id);
    assert_int_equal(scan->port, status->node_id->port);
    assert_memory_equal(scan->host.data, status->node_id->host, scan->host.len);
    assert_int_equal(scan->packed_usage.len, status->packed_usage.len);
    for (size_t i = 0; i < status->n_containersstatuses; i++)
        assert_int_not_equal(status->containersstatuses[i]->state, PB__CONTAINER_STATE__C_COMPLETE);
}

/* What the core would learn from it. */
static const char *meaning(const Pb__NodeStatus *status, struct arena *arena)
{
    const Pb__NodeHealthStatus *health = status ? status->nodehealthstatus : NULL;
    if (!health)
        return "no health";
    uint64_t ids = 0;
    for (size_t i = 0; i < status->n_containersstatuses; i++)
        ids += container_id_hash(container_id_from_wire(status->containersstatuses[i]->container_id));
    return arena_printf(arena, "%d %d %s %llx", status->changes_only,
                        !health->has_is_node_healthy || health->is_node_healthy, health->health_report,
                        (unsigned long long)ids);
}

/* Returns whether the mutant would be answered without the core. */
static bool try_mutant(const Pb__NodeHeartbeatRequest *original, ProtobufCBinaryData bytes, uint64_t digest)
{
    AUTO_ARENA struct arena arena = {0};
    size_t len = ROLL(8) ? bytes.len : 1 + ROLL(bytes.len);
    AUTO_FREE uint8_t *data = malloc(len);
    memcpy(data, bytes.data, len);
    for (uint32_t i = ROLL(3); i > 0; i--)
        data[ROLL(len)] ^= (uint8_t)(ROLL(2) ? 1U << ROLL(8) : ROLL(256));
    struct heartbeat_scan scan = heartbeat_scan((ProtobufCBinaryData){len, data});
    const Pb__NodeHeartbeatRequest *decoded =
        wire_unpack(original->base.descriptor, (ProtobufCBinaryData){len, data}, &arena);
    if (!decoded || scan.has_news)
        return false;
    expect_agreement(&scan, decoded);
    if (scan.digest == digest)
        assert_string_equal(meaning(decoded->node_status, &arena), meaning(original->node_status, &arena));
    return scan.digest == digest;
}

static void a_heartbeat_that_passes_as_quiet_means_the_same_to_the_decoder(void **state UNUSED)
{
    int quiet = 0;
    for (int round = 0; round < ROUNDS; round++) {
        const Pb__NodeHeartbeatRequest *request = some_heartbeat();
        ProtobufCBinaryData bytes = wire_pack(&request->base, &rm.arena);
        struct heartbeat_scan scan = heartbeat_scan(bytes);
        assert_false(scan.has_news);
        expect_agreement(&scan, request);
        for (int i = 0; i < MUTANTS; i++)
            quiet += try_mutant(request, bytes, scan.digest);
    }
    assert_in_range(quiet, ROUNDS, ROUNDS * MUTANTS - ROUNDS);
}

/* What the core would take from the statuses, in any order. */
static uint64_t status_sum(struct container_id id, const Pb__Resource *size,
                           const Pb__ContainerStatus *status)
{
    bool has_ended = status && status->state == PB__CONTAINER_STATE__C_COMPLETE;
    uint64_t hash = hash_more(container_id_hash(id), size ? (uint64_t)size->memory + 1 : 0);
    return hash_more(hash_more(hash, has_ended ? (uint64_t)status->exit_status + 5000 : 0),
                     status && status->usage);
}

/* Takes the statuses out. */
static uint64_t statuses_sum(Pb__NodeHeartbeatRequest *request, struct sightings sightings,
                             struct arena *arena)
{
    uint64_t sum = 0;
    for (const struct sighting *seen = sightings.items; sightings.count-- > 0; seen++)
        sum += status_sum(seen->id,
                          seen->size.data ? wire_unpack(&pb__resource__descriptor, seen->size, arena) : NULL,
                          NULL);
    for (Pb__NodeStatus *node = request->node_status; node && node->n_containersstatuses > 0;) {
        const Pb__ContainerStatus *status = node->containersstatuses[--node->n_containersstatuses];
        sum += status_sum(container_id_from_wire(status->container_id), status->capability, status);
    }
    return sum;
}

/* Returns how many containers were read by hand. */
static size_t decode_both_ways(ProtobufCBinaryData bytes)
{
    AUTO_ARENA struct arena arena = {0};
    struct sightings sightings;
    Pb__NodeHeartbeatRequest *ours = heartbeat_decode(bytes, &sightings, &arena);
    Pb__NodeHeartbeatRequest *full = wire_unpack(&pb__node_heartbeat_request__descriptor, bytes, &arena);
    if (!full)
        return 0;
    assert_non_null(ours);
    assert_int_equal(statuses_sum(ours, sightings, &arena),
                     statuses_sum(full, (struct sightings){0}, &arena));
    ProtobufCBinaryData rest = wire_pack(&ours->base, &arena), expected = wire_pack(&full->base, &arena);
    assert_int_equal(rest.len, expected.len);
    assert_memory_equal(rest.data, expected.data, rest.len);
    return sightings.count;
}

static void decoding_by_hand_gives_what_the_decoder_gives(void **state UNUSED)
{
    size_t by_hand = 0;
    for (int round = 0; round < ROUNDS; round++) {
        Pb__NodeHeartbeatRequest *request = some_heartbeat();
        for (size_t i = 0; i < request->node_status->n_containersstatuses; i++) {
            Pb__ContainerStatus *status = request->node_status->containersstatuses[i];
            PB_SET(status, state, (Pb__ContainerState)(1 + ROLL(3)));
            status->capability = ROLL(4) ? rm_size(1 + ROLL(5000), 1) : NULL;
            status->usage = ROLL(4) ? NULL : NEW(Pb__ContainerUsage, container_usage);
        }
        ProtobufCBinaryData bytes = wire_pack(&request->base, &rm.arena);
        by_hand += decode_both_ways(bytes);
        for (int i = 0; i < MUTANTS / 3; i++) {
            AUTO_FREE uint8_t *data = malloc(bytes.len);
            memcpy(data, bytes.data, bytes.len);
            data[ROLL(bytes.len)] ^= (uint8_t)(ROLL(2) ? 1U << ROLL(8) : ROLL(256));
            decode_both_ways((ProtobufCBinaryData){bytes.len, data});
        }
    }
    assert_true(by_hand > ROUNDS / 10);
}

static void a_known_field_of_the_wrong_type_is_left_to_the_decoder(void **state UNUSED)
{
    uint8_t changes_only_as_bytes[] = {0x0a, 4, 0xc2, 0x3e, 1, 1};
    assert_true(heartbeat_scan((ProtobufCBinaryData){6, changes_only_as_bytes}).has_news);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RM_TEST(a_heartbeat_that_passes_as_quiet_means_the_same_to_the_decoder),
        RM_TEST(decoding_by_hand_gives_what_the_decoder_gives),
        RM_TEST(a_known_field_of_the_wrong_type_is_left_to_the_decoder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
