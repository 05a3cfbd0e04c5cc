#include "scheduler/sizes.h"

static int lowest_slot(size_set set)
{
    uint64_t low = (uint64_t)set;
    return low ? __builtin_ctzll(low) : 64 + __builtin_ctzll((uint64_t)(set >> 64));
}

size_set sizes_acquire(struct sizes *sizes, const struct resource *size)
{
    size_set rest = sizes->taken;
    while (rest && resource_compare(size, &sizes->size[lowest_slot(rest)]) != 0)
        rest &= rest - 1;
    int slot = lowest_slot(rest ? rest : ~sizes->taken);
    if (slot == SIZE_SLOTS)
        return SIZE_SHARED;
    sizes->size[slot] = *size;
    sizes->requests[slot]++;
    sizes->taken |= (size_set)1 << slot;
    return (size_set)1 << slot;
}

void sizes_release(struct sizes *sizes, size_set bit)
{
    if (bit != SIZE_SHARED && --sizes->requests[lowest_slot(bit)] == 0)
        sizes->taken &= ~bit;
}

size_set sizes_fitting(const struct sizes *sizes, size_set among, const struct resource *room)
{
    size_set fitting = 0;
    for (size_set rest = among & sizes->taken; rest; rest &= rest - 1)
        if (resource_fits(&sizes->size[lowest_slot(rest)], room))
            fitting |= rest & -rest;
    return fitting;
}
