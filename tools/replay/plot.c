/* Draws a column for each configuration, on shared axes: memory by queue and waiting containers over time,
 * and how the waits are distributed. */
#include <errno.h>
#include <math.h>
#include <string.h>

#include "tools/check/draw.h"
#include "tools/cli/text.h"
#include "tools/replay/report.h"

enum { COLUMN_WIDTH = 640, LEFT = 70, WIDTH = 540, TOP = 70, ROW_HEIGHT = 220, HEIGHT = 150, ROWS = 3 };
enum {
    POINTS = 270,
    NAMED_QUEUES = 6,
    TITLE_BYTES = 50,
    LEGEND_BYTES = 22,
    LEGEND_ACROSS = 3,
    LEGEND_HEIGHT = 40
};

static const char *const colours[NAMED_QUEUES + 1] = {"#0072b2", "#e69f00", "#009e73", "#cc79a7",
                                                      "#56b4e9", "#d55e00", "#b0b0b0"};

struct plot {
    struct buf svg;
    double end_ms, most_waiting, longest_wait_ms;
    const struct tenant *named[NAMED_QUEUES]; /* The busiest, of either outcome. */
    size_t named_count;
    bool has_others;
    int x, y; /* The top left corner of the chart that is being drawn. */
};

/* Keeps the end of a long name, which tells paths apart. */
static void put_name(struct buf *svg, const char *name, size_t most_bytes)
{
    size_t len = strlen(name);
    AUTO_BUF struct buf safe = {0};
    if (len > most_bytes) {
        buf_puts(&safe, "...");
        for (name += len - most_bytes; (*name & 0xc0) == 0x80;)
            name++;
    }
    text_escape(&safe, name);
    svg->failed |= safe.failed;
    for (const char *at = buf_text(&safe); *at; at++) {
        if (strchr("<>&", *at))
            buf_printf(svg, "&#%d;", *at);
        else
            buf_append(svg, at, 1);
    }
}

static void open_chart(struct plot *p, const char *title)
{
    buf_printf(&p->svg, "<text x='%d' y='%d' font-weight='bold'>%s</text>\n", p->x, p->y - 10, title);
}

static void draw_level(struct plot *p, double fraction, const char *label)
{
    double y = p->y + HEIGHT * (1 - fraction);
    buf_printf(&p->svg,
               "<path d='M%d %.1fh%d' stroke='#000' stroke-opacity='.15'/>"
               "<text x='%d' y='%.1f' text-anchor='end'>%s</text>\n",
               p->x, y, WIDTH, p->x - 6, y + 4, label);
}

static void draw_percentages(struct plot *p)
{
    static const char *const labels[] = {"0%", "25%", "50%", "75%", "100%"};
    for (size_t i = 0; i < ARRAY_LEN(labels); i++)
        draw_level(p, (double)i / 4, labels[i]);
}

static void draw_tick(struct plot *p, double fraction, int64_t ms)
{
    static const struct {
        int64_t ms;
        const char *name;
    } units[] = {{86400000, "d"}, {3600000, "h"}, {60000, "min"}, {1000, "s"}, {1, "ms"}};
    size_t unit = 0;
    while (ms % units[unit].ms != 0)
        unit++;
    double x = p->x + WIDTH * fraction;
    buf_printf(
        &p->svg,
        "<path d='M%.1f %dv5' stroke='#555'/><text x='%.1f' y='%d' text-anchor='middle'>%lld %s</text>\n", x,
        p->y + HEIGHT, x, p->y + HEIGHT + 18, (long long)(ms / units[unit].ms), ms ? units[unit].name : "");
}

/* The least of 1, 2 or 5 times a power of ten that is at least `value`. */
static double round_up(double value)
{
    double power = pow(10, floor(log10(MAX(value, 1))));
    return power * (value <= power ? 1 : value <= 2 * power ? 2 : value <= 5 * power ? 5 : 10);
}

static void draw_time_axis(struct plot *p)
{
    double least_ms = p->end_ms / 8;
    double unit_ms = least_ms > 36e6 ? 864e5 : least_ms > 12e5 ? 36e5 : least_ms > 2e4 ? 6e4 : 1;
    int64_t step_ms = (int64_t)(unit_ms * round_up(least_ms / unit_ms));
    for (int64_t ms = 0; (double)ms <= p->end_ms; ms += step_ms)
        draw_tick(p, (double)ms / p->end_ms, ms);
}

static void add_means(const struct plot *p, const struct series *series, double *levels)
{
    for (int i = 0; i < POINTS; i++)
        levels[i] += series_mean(series, p->end_ms * i / POINTS, p->end_ms * (i + 1) / POINTS);
}

static void draw_area(struct plot *p, const double *levels, double whole, const char *colour)
{
    buf_printf(&p->svg, "<path fill='%s' d='M%d %d", colour, p->x, p->y + HEIGHT);
    for (int i = 0; i < POINTS; i++)
        buf_printf(&p->svg, "V%.1fh%d", p->y + HEIGHT * (1 - MIN(levels[i] / whole, 1)), WIDTH / POINTS);
    buf_printf(&p->svg, "V%dz'/>\n", p->y + HEIGHT);
}

static size_t colour_of(const struct plot *p, const struct tenant *queue)
{
    for (size_t i = 0; i < p->named_count; i++)
        if (strcmp(p->named[i]->name, queue->name) == 0)
            return i;
    return NAMED_QUEUES;
}

/* Each area is the sum up to its queue, so they are painted from the top down. */
static void draw_memory(struct plot *p, const struct outcome *outcome)
{
    open_chart(p, "Memory allocated, by queue");
    for (size_t colour = NAMED_QUEUES + 1; colour-- > 0;) {
        double levels[POINTS] = {0};
        bool is_used = false;
        for (const struct tenant *queue = outcome->queues.first; queue; queue = queue->next) {
            is_used |= colour_of(p, queue) == colour;
            if (colour_of(p, queue) <= colour)
                add_means(p, &queue->memory_mb, levels);
        }
        if (is_used)
            draw_area(p, levels, (double)outcome->capacity.amount[RESOURCE_MEMORY], colours[colour]);
        p->has_others |= is_used && colour == NAMED_QUEUES;
    }
    draw_percentages(p);
    draw_time_axis(p);
}

static void draw_waiting(struct plot *p, const struct outcome *outcome)
{
    double levels[POINTS] = {0};
    open_chart(p, "Containers waiting");
    add_means(p, &outcome->waiting, levels);
    draw_area(p, levels, p->most_waiting, "#556");
    for (int i = 0; i <= 2; i++) {
        char label[32];
        snprintf(label, sizeof(label), "%.10g", p->most_waiting * i / 2);
        draw_level(p, i / 2.0, label);
    }
    draw_time_axis(p);
}

/* The axis is logarithmic, from a tenth of a second. */
static double wait_position(const struct plot *p, double ms)
{
    return log(MAX(ms, 100) / 100) / log(p->longest_wait_ms / 100);
}

static void draw_waits(struct plot *p, const struct outcome *outcome)
{
    static const int64_t ticks_ms[] = {100,     1000,     10000,    60000,    600000,
                                       3600000, 21600000, 86400000, 864000000};
    open_chart(p, "Containers granted within a time, by queue");
    draw_percentages(p);
    for (size_t i = 0; i < ARRAY_LEN(ticks_ms) && (double)ticks_ms[i] <= p->longest_wait_ms; i++)
        draw_tick(p, wait_position(p, (double)ticks_ms[i]), ticks_ms[i]);
    for (const struct tenant *queue = outcome->queues.first; queue; queue = queue->next) {
        if (colour_of(p, queue) == NAMED_QUEUES || queue->waits_ms.count == 0)
            continue;
        buf_printf(&p->svg, "<path fill='none' stroke-width='2' stroke='%s' d='M%d %d",
                   colours[colour_of(p, queue)], p->x, p->y + HEIGHT);
        for (int i = 1; i <= HEIGHT; i++)
            buf_printf(&p->svg, "H%.1fv-1",
                       p->x + WIDTH * MIN(wait_position(p, (double)histogram_quantile(&queue->waits_ms,
                                                                                      (double)i / HEIGHT)),
                                          1));
        buf_printf(&p->svg, "H%d'/>\n", p->x + WIDTH);
    }
}

static void draw_legend(struct plot *p)
{
    for (size_t i = 0; i < p->named_count + p->has_others; i++) {
        size_t x = LEFT + i % LEGEND_ACROSS * (WIDTH / LEGEND_ACROSS),
               y = TOP + ROWS * ROW_HEIGHT - 30 + i / LEGEND_ACROSS * 20;
        buf_printf(&p->svg, "<rect x='%zu' y='%zu' width='12' height='12' fill='%s'/><text x='%zu' y='%zu'>",
                   x, y, colours[i], x + 18, y + 10);
        put_name(&p->svg, i < p->named_count ? p->named[i]->name : "other queues", LEGEND_BYTES);
        buf_puts(&p->svg, "</text>\n");
    }
}

static const struct tenant *busiest_unnamed(const struct plot *p, const struct comparison *comparison)
{
    const struct tenant *best = NULL;
    for (size_t i = 0; i < comparison->count; i++)
        for (const struct tenant *queue = comparison->outcomes[i].queues.first; queue; queue = queue->next)
            if (colour_of(p, queue) == NAMED_QUEUES &&
                (!best || series_area(&queue->memory_mb) > series_area(&best->memory_mb)))
                best = queue;
    return best;
}

static void choose_scales(struct plot *p, const struct comparison *comparison)
{
    for (size_t i = 0; i < comparison->count; i++) {
        p->end_ms = MAX(p->end_ms, (double)comparison->outcomes[i].end_ms);
        p->longest_wait_ms = MAX(p->longest_wait_ms, (double)comparison->outcomes[i].all.waits_ms.max);
    }
    for (size_t i = 0; i < comparison->count; i++) {
        double levels[POINTS] = {0};
        add_means(p, &comparison->outcomes[i].waiting, levels);
        for (int point = 0; point < POINTS; point++)
            p->most_waiting = MAX(p->most_waiting, round_up(levels[point]));
    }
    for (const struct tenant *next; p->named_count < NAMED_QUEUES && (next = busiest_unnamed(p, comparison));)
        p->named[p->named_count++] = next;
}

static void draw(struct plot *p, const struct comparison *comparison)
{
    void (*const charts[ROWS])(struct plot *, const struct outcome *) = {draw_memory, draw_waiting,
                                                                         draw_waits};
    int width = COLUMN_WIDTH * (int)comparison->count, height = TOP + ROWS * ROW_HEIGHT + LEGEND_HEIGHT;
    buf_printf(&p->svg,
               "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d' "
               "font-family='sans-serif' font-size='12'>\n<rect width='100%%' height='100%%' fill='#fff'/>\n",
               width, height, width, height);
    for (size_t i = 0; i < comparison->count; i++) {
        const struct outcome *outcome = &comparison->outcomes[i];
        p->x = LEFT + COLUMN_WIDTH * (int)i;
        buf_printf(&p->svg, "<text x='%d' y='28' font-size='15'>%s", p->x,
                   comparison->count == 1 ? ""
                   : i                    ? "B: "
                                          : "A: ");
        put_name(&p->svg, outcome->name, TITLE_BYTES);
        buf_printf(&p->svg, " (%s)</text>\n", policy_name(outcome->policy));
        for (int row = 0; row < ROWS; row++) {
            p->y = TOP + ROW_HEIGHT * row;
            charts[row](p, outcome);
        }
    }
    draw_legend(p);
    buf_puts(&p->svg, "</svg>\n");
}

int replay_write_plot(const struct comparison *comparison, const char *path, struct error *err)
{
    struct plot plot = {.end_ms = 1, .most_waiting = 2, .longest_wait_ms = 1000};
    choose_scales(&plot, comparison);
    draw(&plot, comparison);
    AUTO_FREE char *text = buf_take(&plot.svg);
    if (!text)
        return error_sys(err, -ENOMEM, "drawing %s", path);
    AUTO_FCLOSE FILE *file = fopen(path, "we");
    return file && fputs(text, file) >= 0 && fflush(file) == 0 ? 0 : error_sys(err, -errno, "write %s", path);
}
