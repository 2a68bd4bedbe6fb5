#include <stdio.h>
#include <string.h>

#include "protocol.h"

const char *drl_set_shape(drl_shape *shape, int rank, const size_t *sizes) {
    if (rank < 0 || rank > DRLCOUPLE_MAX_RANK) return "must have 0 to 15 axes";
    if (rank && !sizes) return "has axes but no shape";
    *shape = (drl_shape){.rank = rank, .count = 1};
    size_t extent = 1; /* the count, were empty axes left out */
    for (int axis = 0; axis < rank; axis++) {
        const size_t size = shape->sizes[axis] = sizes[axis];
        if (size > DRL_MAX_MESSAGE_BYTES / extent) return "is over the limit of 1 GiB";
        extent *= size ? size : 1;
        shape->count *= size;
    }
    return NULL;
}

bool drl_same_shape(const drl_shape *a, const drl_shape *b) {
    return a->rank == b->rank && !memcmp(a->sizes, b->sizes, sizeof a->sizes);
}

void drl_pack_shape(msgpack_packer *packer, const drl_shape *shape) {
    msgpack_pack_array(packer, (size_t)shape->rank);
    for (int axis = 0; axis < shape->rank; axis++) msgpack_pack_uint64(packer, shape->sizes[axis]);
}

drl_shape_text drl_show_shape(const drl_shape *shape) {
    drl_shape_text shown = {"["};
    char *end = shown.text + 1;
    for (int axis = 0; axis < shape->rank; axis++)
        end += sprintf(end, axis ? ", %zu" : "%zu", shape->sizes[axis]);
    *end = ']';
    return shown;
}
