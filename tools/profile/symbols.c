#include "tools/profile/symbols.h"

#include <fcntl.h>
#include <gelf.h>
#include <inttypes.h>
#include <string.h>

#include "common/arena.h"
#include "common/buf.h"

struct span {
    uint64_t start, end;
    const char *name;
};

struct symbols {
    struct arena names;
    struct buf functions, files; /* Of struct span, by start. */
};

/* Executable memory that a process has from a file. */
struct mapping {
    uint64_t start, end, offset;
    const char *path;
};

static void add_span(struct symbols *symbols, struct buf *spans, uint64_t start, uint64_t end,
                     const char *name)
{
    /* The compiler's copies of a function, such as name.isra.0 and name.cold, count as the function. */
    int len = (int)(spans == &symbols->functions ? strcspn(name, ".\t\n") : strlen(name));
    struct span span = {start, end, arena_printf(&symbols->names, "%.*s", len, name)};
    buf_append(spans, &span, sizeof(span));
}

/* Of several names for one address the last counts, so that is made the plainest. */
static int by_start(const void *a, const void *b)
{
    const struct span *x = a, *y = b;
    if (x->start != y->start)
        return x->start < y->start ? -1 : 1;
    int order = (int)strspn(y->name, "_") - (int)strspn(x->name, "_");
    return order != 0 ? order : strcmp(y->name, x->name);
}

static struct symbols *finish(struct symbols *symbols)
{
    if (symbols->names.failed || symbols->functions.failed || symbols->files.failed) {
        symbols_free(symbols);
        return NULL;
    }
    if (symbols->functions.len > 0)
        qsort(symbols->functions.data, symbols->functions.len / sizeof(struct span), sizeof(struct span),
              by_start);
    return symbols;
}

struct symbols *symbols_of_kernel(void)
{
    struct symbols *symbols = calloc(1, sizeof(*symbols));
    if (!symbols)
        return NULL;
    AUTO_FCLOSE FILE *list = fopen("/proc/kallsyms", "re");
    AUTO_FREE char *line = NULL;
    for (size_t size = 0; list && getline(&line, &size, list) > 0;) {
        char *rest;
        uint64_t address = strtoull(line, &rest, 16); /* Zero if it is hidden. */
        if (address != 0 && strlen(rest) > 3 && strchr("tTwW", rest[1]))
            add_span(symbols, &symbols->functions, address, UINT64_MAX, rest + 3);
    }
    add_span(symbols, &symbols->files, 0, UINT64_MAX, "[kernel]");
    return finish(symbols);
}

/* What is added to an address in the file to give the address in the process. */
static bool find_bias(Elf *elf, const struct mapping *mapping, uint64_t *bias)
{
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
        if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X) ||
            segment.p_offset + segment.p_filesz <= mapping->offset ||
            segment.p_offset >= mapping->offset + (mapping->end - mapping->start))
            continue;
        *bias = mapping->start - mapping->offset + segment.p_offset - segment.p_vaddr;
        return true;
    }
    return false;
}

static void add_functions(struct symbols *symbols, Elf *elf, const struct mapping *mapping, uint64_t bias)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) || (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
            continue;
        Elf_Data *data = elf_getdata(section, NULL);
        GElf_Sym symbol;
        for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
            const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);
            uint64_t start = symbol.st_value + bias;
            if (name && GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_size > 0 &&
                start >= mapping->start && start < mapping->end)
                add_span(symbols, &symbols->functions, start, start + symbol.st_size, name);
        }
    }
}

/* map_files has the very file that is mapped, even if it is deleted or is in another mount namespace. */
static void add_mapping(struct symbols *symbols, pid_t pid, const struct mapping *mapping)
{
    const char *base = strrchr(mapping->path, '/');
    char text[320];
    snprintf(text, sizeof(text), base ? "[%s]" : "%s", base ? base + 1 : mapping->path);
    add_span(symbols, &symbols->files, mapping->start, mapping->end, *text ? text : "[anonymous]");

    snprintf(text, sizeof(text), "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, mapping->start,
             mapping->end);
    AUTO_CLOSE int fd = open(text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    Elf *elf = fd >= 0 ? elf_begin(fd, ELF_C_READ, NULL) : NULL;
    uint64_t bias;
    if (elf && find_bias(elf, mapping, &bias))
        add_functions(symbols, elf, mapping, bias);
    elf_end(elf);
}

/* START-END PERMISSIONS OFFSET DEVICE INODE PATH. False unless it is executable. */
static bool parse_mapping(char *line, struct mapping *mapping)
{
    const char *fields[5];
    for (size_t i = 0; i < ARRAY_LEN(fields); i++)
        fields[i] = strsep(&line, " ");
    if (!line || !strchr(fields[1], 'x'))
        return false;
    char *end;
    mapping->start = strtoull(fields[0], &end, 16);
    mapping->end = strtoull(end + (*end == '-'), NULL, 16);
    mapping->offset = strtoull(fields[2], NULL, 16);
    line[strcspn(line, "\n")] = '\0';
    mapping->path = line + strspn(line, " ");
    return true;
}

struct symbols *symbols_of_process(pid_t pid)
{
    struct symbols *symbols = calloc(1, sizeof(*symbols));
    if (!symbols)
        return NULL;
    elf_version(EV_CURRENT);
    char path[64];
    snprintf(path, sizeof(path), "/proc/%d/maps", pid);
    AUTO_FCLOSE FILE *maps = fopen(path, "re");
    AUTO_FREE char *line = NULL;
    struct mapping mapping;
    for (size_t size = 0; maps && getline(&line, &size, maps) > 0;)
        if (parse_mapping(line, &mapping))
            add_mapping(symbols, pid, &mapping);
    return finish(symbols);
}

void symbols_free(struct symbols *symbols)
{
    if (!symbols)
        return;
    arena_fini(&symbols->names);
    buf_fini(&symbols->functions);
    buf_fini(&symbols->files);
    free(symbols);
}

static const char *name_at(const struct buf *list, uint64_t address)
{
    const struct span *spans = (const void *)list->data;
    size_t low = 0, high = list->len / sizeof(*spans);
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (spans[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low > 0 && address < spans[low - 1].end ? spans[low - 1].name : NULL;
}

const char *symbols_find(const struct symbols *symbols, uint64_t address)
{
    const char *function = name_at(&symbols->functions, address);
    return function ? function : name_at(&symbols->files, address);
}
