/* What the ResourceManager's threads share. Most telling under SANITIZE=thread. */
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#include "rm/mailbox.h"
#include "rm/server/lane.h"

enum { ITEMS = 20000, BEATS = 20000, FRONTS = 2 };

static struct item {
    struct list link;
    int value;
} items[ITEMS];
static struct lane lane;
static pthread_barrier_t barrier;
static int received, reclaimed;

static void on_lent(void *context UNUSED)
{
    for (struct list *link; (link = lane_receive(&lane)); lane_return(&lane, link))
        CONTAINER_OF(link, struct item, link)->value += received++;
}

static void on_returned(void *context UNUSED)
{
    for (struct list *link; (link = lane_reclaim(&lane)); reclaimed++)
        assert_int_equal(CONTAINER_OF(link, struct item, link)->value, 2 * reclaimed);
}

static void *receive(void *sender)
{
    struct loop *loop;
    if (loop_new(LOOP_AUTO, &loop, NULL) < 0 || lane_init(&lane, sender, loop) < 0)
        abort();
    loop_on_wake(loop, on_lent, NULL);
    pthread_barrier_wait(&barrier);
    while (received < ITEMS)
        loop_turn(loop, -1);
    pthread_barrier_wait(&barrier);
    lane_fini(&lane);
    loop_free(loop);
    return NULL;
}

static void a_lane_returns_more_items_than_it_holds_in_order(void **state UNUSED)
{
    struct loop *loop;
    pthread_t thread;
    assert_int_equal(loop_new(LOOP_AUTO, &loop, NULL), 0);
    loop_on_wake(loop, on_returned, NULL);
    pthread_barrier_init(&barrier, NULL, 2);
    pthread_create(&thread, NULL, receive, loop);
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < ITEMS; i++) {
        items[i].value = i;
        lane_send(&lane, &items[i].link);
    }
    assert_true(lane_is_full(&lane));
    loop_turn(loop, 0);
    while (reclaimed < ITEMS)
        loop_turn(loop, -1);
    assert_null(lane_drain(&lane));
    pthread_barrier_wait(&barrier);
    pthread_join(thread, NULL);
    loop_free(loop);
}

static struct mailbox mailbox;
static struct bulletin bulletin;
static _Atomic int answers[BEATS];

static void *answer(void *unused UNUSED)
{
    for (int32_t id; (id = mailbox_response_id(&mailbox)) < BEATS;) {
        if (mailbox_answer(&mailbox, &bulletin, &(struct heartbeat_scan){.response_id = id}, id))
            answers[id]++;
    }
    return NULL;
}

static void each_heartbeat_is_answered_once_by_one_of_several_threads(void **state UNUSED)
{
    pthread_t threads[FRONTS];
    mailbox_reset(&mailbox, 0);
    for (int i = 0; i < FRONTS; i++)
        pthread_create(&threads[i], NULL, answer, NULL);
    for (int32_t id; (id = mailbox_response_id(&mailbox)) < BEATS;) {
        if (mailbox_take(&mailbox, id, &(struct heartbeat_scan){0}, id)) {
            answers[id]++;
            assert_int_equal(mailbox_response_id(&mailbox), id + 1);
        }
        mailbox_open(&mailbox);
    }
    for (int i = 0; i < FRONTS; i++)
        pthread_join(threads[i], NULL);
    for (int id = 0; id < BEATS; id++)
        assert_int_equal(answers[id], 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lane_returns_more_items_than_it_holds_in_order),
        cmocka_unit_test(each_heartbeat_is_answered_once_by_one_of_several_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
