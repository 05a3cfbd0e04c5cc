#include "nm/logs/upload/filter.h"

#include <errno.h>

int log_filter_init(struct log_filter *filter, const struct manifest *manifest, struct buf *remarks)
{
    *filter = (struct log_filter){.match = pcre2_match_data_create(1, NULL)};
    for (size_t i = 0; i < PATTERNS; i++) {
        const char *text = manifest->patterns[i];
        int code;
        PCRE2_SIZE offset;
        PCRE2_UCHAR reason[128];
        if (!*text ||
            (filter->patterns[i] = pcre2_compile((PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED,
                                                 PCRE2_UTF | PCRE2_MATCH_INVALID_UTF, &code, &offset, NULL)))
            continue;
        pcre2_get_error_message(code, reason, sizeof(reason));
        buf_printf(remarks, "The pattern \"%.200s\" is not applied: %s. ", text, reason);
    }
    return filter->match ? 0 : -ENOMEM;
}

void log_filter_fini(struct log_filter *filter)
{
    for (size_t i = 0; i < PATTERNS; i++)
        pcre2_code_free(filter->patterns[i]);
    pcre2_match_data_free(filter->match);
}

/* `in_doubt` is the answer without a pattern, or with one that is too costly to match. */
static bool finds(const struct log_filter *filter, enum log_pattern which, const char *name, bool in_doubt)
{
    if (!filter->patterns[which])
        return in_doubt;
    int rc = pcre2_match(filter->patterns[which], (PCRE2_SPTR)name, PCRE2_ZERO_TERMINATED, 0, 0,
                         filter->match, NULL);
    return rc >= 0 || (rc != PCRE2_ERROR_NOMATCH && in_doubt);
}

bool log_filter_keeps(const struct log_filter *filter, const char *name)
{
    return finds(filter, PATTERN_INCLUDE, name, true) && !finds(filter, PATTERN_EXCLUDE, name, false);
}

bool log_filter_rolls(const struct log_filter *filter, const char *name)
{
    return finds(filter, PATTERN_ROLLED_INCLUDE, name, false) &&
           !finds(filter, PATTERN_ROLLED_EXCLUDE, name, false);
}
