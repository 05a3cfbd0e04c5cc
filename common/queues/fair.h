/* The Fair policy's allocation file, as its files share it. */
#pragma once

#include "common/queues/keys.h"

#include <libxml/tree.h>

#define FAIR "yarn.scheduler.fair."

/* The settings that a <queue> may hold. */
enum fair_field {
    FAIR_MINIMUM,
    FAIR_MAXIMUM,
    FAIR_CHILD_MAXIMUM,
    FAIR_CONTAINER_MAXIMUM,
    FAIR_RUNNING_APPS,
    FAIR_AM_SHARE,
    FAIR_WEIGHT,
    FAIR_POLICY,
    FAIR_MIN_SHARE_TIMEOUT,
    FAIR_FAIR_SHARE_TIMEOUT,
    FAIR_THRESHOLD,
    FAIR_PREEMPTABLE,
    FAIR_SUBMIT_ACL,
    FAIR_ADMINISTER_ACL,
    FAIR_RESERVATION,
};

static inline bool fair_has(const struct queue_spec *queue, enum fair_field field)
{
    return queue->detail->fair.given & 1U << field;
}

struct fair_defaults {
    struct portion maximum;
    int64_t max_running_apps, am_share;
    int64_t min_share_timeout_ms, fair_share_timeout_ms, fair_share_threshold;
    enum ordering ordering;
    bool has_maximum, size_based_weight, preempts_ams;
};

/* ---- fair.c: the file as a whole ---- */

/* `allocations` is the file's root element, or NULL if there is no file. */
void fair_read(const struct reader *r, const xmlNode *allocations);

/* ---- fair_queue.c ---- */

/* Adds the queue of a <queue> or <pool> element and those inside it. With no parent it describes the root. */
void fair_read_queue(const struct reader *r, struct queue_spec *parent, const xmlNode *element);
/* Fills in what a queue inherits, or takes from the defaults, once its parent is settled. */
void fair_settle_queue(const struct reader *r, struct queue_spec *queue);

/* ---- fair_values.c. A bad value is reported, and leaves the output alone. ---- */

#define EACH_ELEMENT(child, parent)                                                                          \
    for (const xmlNode *child = xmlFirstElementChild((xmlNode *)(parent)); child; /* NOLINT */               \
         child = xmlNextElementSibling((xmlNode *)child))                         /* NOLINT */

static inline const char *element_name(const xmlNode *element)
{
    return (const char *)element->name;
}

/* Names the element, the queue that it is in and its text, and then gives the reason. */
void element_complain(const struct reader *r, enum severity severity, const xmlNode *element,
                      const char *format, ...) PRINTF_LIKE(4, 5);
#define element_error(r, element, ...) element_complain(r, SEVERITY_ERROR, element, __VA_ARGS__)
#define element_warn(r, element, ...) element_complain(r, SEVERITY_WARNING, element, __VA_ARGS__)
/* Warns that it has no effect, and suggests one of `expected`. */
void element_ignore(const struct reader *r, const xmlNode *element, const char *const *expected);

/* Trimmed, and in the tree's arena. An attribute that is missing is "". */
const char *element_attribute(const struct reader *r, const xmlNode *element, const char *name);
const char *element_text(const struct reader *r, const xmlNode *element);

void element_running_apps(const struct reader *r, const xmlNode *element, int64_t *limit);
void element_timeout(const struct reader *r, const xmlNode *element, int64_t *timeout_ms);
void element_millionths(const struct reader *r, const xmlNode *element, int64_t min, int64_t max,
                        int64_t *value);
void element_am_share(const struct reader *r, const xmlNode *element, int64_t *share);
void element_ordering(const struct reader *r, const xmlNode *element, enum ordering *ordering);
void element_acl(const struct reader *r, const xmlNode *element, struct acl *acl);
/* A type that NAME=AMOUNT pairs leave out gets `missing`. */
bool element_resources(const struct reader *r, const xmlNode *element, int64_t missing,
                       struct portion *portion);

/* ---- fair_rules.c ---- */

/* `policy` is the <queuePlacementPolicy>, or NULL. */
void fair_read_rules(const struct reader *r, const xmlNode *policy);
int fair_place(const struct queue_tree *tree, const struct placement_request *request,
               char path[QUEUE_PATH_MAX], struct error *err);
