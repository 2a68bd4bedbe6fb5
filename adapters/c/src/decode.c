#include <string.h>

#include "protocol.h"

bool drl_is_text(const msgpack_object *object, const char *text) {
    return object->type == MSGPACK_OBJECT_STR && object->via.str.size == strlen(text) &&
           !memcmp(object->via.str.ptr, text, object->via.str.size);
}

static const msgpack_object *find(const drl_message *message, const char *key) {
    if (message->header.type != MSGPACK_OBJECT_MAP) return NULL;
    const msgpack_object_map *map = &message->header.via.map;
    for (size_t i = 0; i < map->size; i++)
        if (drl_is_text(&map->ptr[i].key, key)) return &map->ptr[i].val;
    return NULL;
}

const msgpack_object *drl_field(const drl_message *message, const char *key,
                                msgpack_object_type type) {
    const msgpack_object *value = find(message, key);
    return value && value->type == type ? value : NULL;
}

/* msgpack-c allocates a container by the size that it claims, so five bad bytes could take
 * gigabytes. This walks the header first, to see that all it claims is there. */
static bool is_one_object(const unsigned char *bytes, size_t size) {
    /* For the tags 0xC4 to 0xDF: the width of a length, and the bytes that follow besides. */
    static const unsigned char widths[] = {1, 2, 4, 1, 2, 4, 0, 0, 0, 0, 0, 0, 0, 0,
                                           0, 0, 0, 0, 0, 0, 0, 1, 2, 4, 2, 4, 2, 4};
    static const unsigned char fixed[] = {0, 0, 0, 1, 1, 1,  4, 8, 1, 2, 4, 8, 1, 2,
                                          4, 8, 2, 3, 5, 9, 17, 0, 0, 0, 0, 0, 0, 0};
    uint64_t at = 0;
    for (uint64_t pending = 1; pending; pending--) {
        if (at >= size) return false;
        const unsigned tag = bytes[at++];
        uint64_t length = 0;
        if (tag >= 0x80 && tag <= 0xBF) length = tag & (tag < 0xA0 ? 0x0F : 0x1F);
        if (tag >= 0xC4 && tag <= 0xDF) {
            if (widths[tag - 0xC4] > size - at) return false;
            for (int i = 0; i < widths[tag - 0xC4]; i++) length = length << 8 | bytes[at++];
            at += fixed[tag - 0xC4];
        }
        const bool is_map = tag >> 4 == 0x8 || tag == 0xDE || tag == 0xDF;
        const bool is_array = tag >> 4 == 0x9 || tag == 0xDC || tag == 0xDD;
        if (is_map || is_array)
            pending += is_map ? 2 * length : length;
        else
            at += length;
    }
    return at == size;
}

static bool read_shape(const msgpack_object *listed, drl_shape *shape) {
    if (listed->type != MSGPACK_OBJECT_ARRAY || listed->via.array.size > DRLCOUPLE_MAX_RANK)
        return false;
    size_t sizes[DRLCOUPLE_MAX_RANK] = {0};
    for (size_t axis = 0; axis < listed->via.array.size; axis++) {
        const msgpack_object *size = &listed->via.array.ptr[axis];
        if (size->type != MSGPACK_OBJECT_POSITIVE_INTEGER || size->via.u64 > DRL_MAX_MESSAGE_BYTES)
            return false;
        sizes[axis] = (size_t)size->via.u64;
    }
    return !drl_set_shape(shape, (int)listed->via.array.size, sizes);
}

static bool read_entry(const msgpack_object *entry, drl_array *array) {
    if (entry->type != MSGPACK_OBJECT_ARRAY || entry->via.array.size != 3) return false;
    const msgpack_object *parts = entry->via.array.ptr;
    int type = 0;
    while (type < DRL_TYPE_COUNT && !drl_is_text(&parts[1], drl_types[type].code)) type++;
    array->name = &parts[0];
    array->type = (drlcouple_type)type;
    return parts[0].type == MSGPACK_OBJECT_STR && type < DRL_TYPE_COUNT &&
           read_shape(&parts[2], &array->shape);
}

static bool place_arrays(drl_bytes frame, uint64_t offset, msgpack_zone *zone,
                         drl_message *message, drl_failure *failure) {
    const msgpack_object *listed = find(message, "arrays");
    if (listed && (listed->type != MSGPACK_OBJECT_ARRAY || listed->via.array.size > DRL_MAX_ARRAYS))
        return drl_malformed(failure, "a message lists at most 4096 arrays");
    message->array_count = listed ? listed->via.array.size : 0;
    message->arrays = msgpack_zone_malloc(zone, message->array_count * sizeof(drl_array));
    if (!message->arrays) return drl_out_of_memory(failure);
    for (size_t i = 0; i < message->array_count; i++) {
        drl_array *array = &message->arrays[i];
        if (!read_entry(&listed->via.array.ptr[i], array))
            return drl_malformed(failure, "array %zu is not listed as [name, dtype, shape]", i);
        array->values = offset <= frame.size ? frame.data + offset : NULL;
        offset += ((uint64_t)array->shape.count * drl_types[array->type].size + 7) / 8 * 8;
    }
    return offset == frame.size ||
           drl_malformed(failure, "the header describes %llu bytes, but %zu came",
                         (unsigned long long)offset, frame.size);
}

bool drl_decode(drl_bytes frame, msgpack_zone *zone, drl_message *message, drl_failure *failure) {
    if (frame.size < DRL_PREFIX_BYTES || memcmp(frame.data, DRL_MAGIC, 3))
        return drl_malformed(failure, "not a drlcouple message");
    if (frame.data[3] != DRL_VERSION)
        return drl_malformed(failure, "protocol version %d, where %d is spoken",
                             (unsigned char)frame.data[3], DRL_VERSION);
    uint32_t length;
    memcpy(&length, frame.data + 4, sizeof length);
    if (length > DRL_MAX_HEADER_BYTES || length > frame.size - DRL_PREFIX_BYTES)
        return drl_malformed(failure, "a header of %lu bytes is cut short or over the limit",
                             (unsigned long)length);

    const char *packed = frame.data + DRL_PREFIX_BYTES;
    msgpack_zone_clear(zone);
    if (!is_one_object((const unsigned char *)packed, length) ||
        msgpack_unpack(packed, length, NULL, zone, &message->header) != MSGPACK_UNPACK_SUCCESS)
        return drl_malformed(failure, "the header is not msgpack");
    message->type = drl_field(message, "type", MSGPACK_OBJECT_STR);
    if (!message->type) return drl_malformed(failure, "the header is not a map with a type");
    return place_arrays(frame, DRL_PREFIX_BYTES + drl_padded(length), zone, message, failure);
}
