#include <stdlib.h>
#include <string.h>

#include "protocol.h"

static const char zeros[8];

static bool is_listed(const drl_encoder *encoder, const char *name) {
    const drl_buffer *names = &encoder->names;
    for (size_t at = 0; at < names->size; at += strlen(names->data + at) + 1)
        if (!strcmp(names->data + at, name)) return true;
    return false;
}

static bool had_memory(const drl_encoder *encoder, drl_failure *failure) {
    const bool failed = encoder->frame.failed || encoder->header.failed || encoder->listed.failed ||
                        encoder->names.failed;
    return !failed || drl_out_of_memory(failure);
}

bool drl_add_array(drl_encoder *encoder, const char *name, drlcouple_type type,
                   const drl_shape *shape, const void *values, drl_failure *failure) {
    if (is_listed(encoder, name))
        return drl_misused(failure, "signal '%s' is given twice in one exchange", name);
    if (encoder->array_count == DRL_MAX_ARRAYS)
        return drl_misused(failure, "signal '%s' is past the limit of 4096 signals", name);
    const size_t left = DRL_MAX_MESSAGE_BYTES - (encoder->frame.size - encoder->room);
    if (shape->count > left / drl_types[type].size)
        return drl_misused(failure, "signal '%s' takes the message over the limit of 1 GiB", name);

    msgpack_packer packer = drl_packer(&encoder->listed);
    msgpack_pack_array(&packer, 3);
    drl_pack_text(&packer, name);
    drl_pack_text(&packer, drl_types[type].code);
    drl_pack_shape(&packer, shape);
    drl_append(&encoder->names, name, strlen(name) + 1);
    const size_t size = shape->count * drl_types[type].size;
    drl_append(&encoder->frame, values, size);
    drl_append(&encoder->frame, zeros, drl_padded(size) - size);
    encoder->array_count++;
    return had_memory(encoder, failure);
}

void drl_drop_arrays(drl_encoder *encoder) {
    encoder->frame.size = encoder->room;
    encoder->listed.size = encoder->names.size = encoder->array_count = 0;
}

msgpack_packer drl_begin(drl_encoder *encoder, const char *type, size_t further_keys) {
    encoder->header.size = 0;
    drl_append(&encoder->header, zeros, DRL_PREFIX_BYTES);
    msgpack_packer packer = drl_packer(&encoder->header);
    msgpack_pack_map(&packer, 1 + further_keys + (encoder->array_count > 0));
    drl_pack_text(&packer, "type");
    drl_pack_text(&packer, type);
    return packer;
}

static void make_room(drl_encoder *encoder, size_t room) {
    const size_t body = encoder->frame.size - encoder->room;
    if (room <= encoder->room || !drl_extend(&encoder->frame, room - encoder->room)) return;
    memmove(encoder->frame.data + room, encoder->frame.data + encoder->room, body);
    encoder->room = room;
}

bool drl_finish(drl_encoder *encoder, drl_bytes *frame, drl_failure *failure) {
    drl_buffer *header = &encoder->header;
    if (encoder->array_count) {
        msgpack_packer packer = drl_packer(header);
        drl_pack_text(&packer, "arrays");
        msgpack_pack_array(&packer, encoder->array_count);
        drl_append(header, encoder->listed.data, encoder->listed.size);
    }
    const size_t length = header->size - DRL_PREFIX_BYTES;
    drl_append(header, zeros, drl_padded(length) - length);
    make_room(encoder, header->size);
    if (!had_memory(encoder, failure)) return false;
    if (length > DRL_MAX_HEADER_BYTES)
        return drl_misused(failure, "a header of %zu bytes is over the limit of 16 MiB", length);

    memcpy(header->data, DRL_MAGIC, 3);
    header->data[3] = DRL_VERSION;
    memcpy(header->data + 4, &(uint32_t){(uint32_t)length}, 4);
    const size_t start = encoder->room - header->size;
    memcpy(encoder->frame.data + start, header->data, header->size);
    *frame = (drl_bytes){encoder->frame.data + start, encoder->frame.size - start};
    drl_drop_arrays(encoder);
    return frame->size <= DRL_MAX_MESSAGE_BYTES ||
           drl_misused(failure, "a message of %zu bytes is over the limit of 1 GiB", frame->size);
}

void drl_free_encoder(drl_encoder *encoder) {
    free(encoder->frame.data);
    free(encoder->header.data);
    free(encoder->listed.data);
    free(encoder->names.data);
    *encoder = (drl_encoder){0};
}
