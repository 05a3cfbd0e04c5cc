/* What the topology script is given. */
#include <sys/stat.h>

#include "common/clock.h"
#include "common/log.h"
#include "rm/world/topology.h"
#include "tests/support/rm_rig.h"

static void a_host_name_reaches_the_script_as_text(void **state UNUSED)
{
    static const char text[] = "printf '/%s/%s' \"$#\" \"$1\"\n";
    char path[] = "/tmp/heddle-racks-XXXXXX";
    int fd = mkstemp(path);
    assert_int_equal(write(fd, text, strlen(text)), strlen(text));
    assert_int_equal(fchmod(fd, 0700), 0);
    close(fd);
    struct config *config = config_new();
    struct topology *topology;
    AUTO_ARENA struct arena arena = {0};
    log_threshold = LOG_LEVEL_ERROR;
    assert_int_equal(config_set(config, "net.topology.script.file.name", path, "test", NULL), 0);
    assert_int_equal(topology_new(config, NULL, &topology, NULL), 0);

    int64_t now_ms = clock_monotonic_ms();
    assert_string_equal(topology_rack(topology, "a;$(id)`id`'*", NULL, now_ms, &arena), "/1/a;$(id)`id`'*");
    assert_string_equal(topology_rack(topology, "a", "127.0.0.7", now_ms, &arena), "/1/127.0.0.7");
    assert_string_equal(topology_rack(topology, "--help", NULL, now_ms, &arena), DEFAULT_RACK);
    unlink(path);
    assert_string_equal(topology_rack(topology, "a", NULL, now_ms, &arena), DEFAULT_RACK);
    topology_free(topology);
    config_free(config);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_host_name_reaches_the_script_as_text)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
