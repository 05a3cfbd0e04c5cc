/* Builds queue trees from text for unit tests. Each function fails the test if its result is not as named. */
#pragma once

#include "common/queues/admit.h"
#include "common/queues/load.h"
#include "common/queues/words.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define CAPACITY "yarn.scheduler.capacity."
#define DOMINANT                                                                                             \
    CAPACITY "resource-calculator=org.apache.hadoop.yarn.util.resource.DominantResourceCalculator\n"
#define ALLOCATIONS(body) "<allocations>\n" body "</allocations>"

/* Of the last tree that was read. */
extern struct problems queue_problems;

/* The tree lives until the end of the test. */
struct queue_tree *accepted(const char *settings, const char *allocations);
void refused(const char *settings, const char *allocations, const char *message);
/* `message` is part of "FILE:LINE: MESSAGE". */
void expect_problem(enum severity severity, const char *message);

const struct queue_spec *queue_at(const struct queue_tree *tree, const char *path);
struct quota quota_at(const struct queue_tree *tree, const char *path, const char *label,
                      struct resource total);

/* The path in which a submission lands, or "rejected: " and the reason. `groups` may be NULL. */
const char *placed(const struct queue_tree *tree, const char *user, const char *const *groups,
                   const char *queue);
const struct queue_spec *created(struct queue_tree *tree, const char *path);

void expect_within(const char *text, const char *part);

int queues_tear_down(void **state);
#define QUEUES_TEST(name) cmocka_unit_test_teardown(name, queues_tear_down)
