#include "buffer.h"

#include <stdlib.h>
#include <string.h>

char *drl_extend(drl_buffer *buffer, size_t size) {
    const size_t needed = buffer->size + size;
    if (!buffer->data || needed > buffer->capacity) {
        const size_t capacity = needed + needed / 4 + 256;
        char *data = realloc(buffer->data, capacity);
        if (!data) {
            buffer->failed = true;
            return NULL;
        }
        buffer->data = data;
        buffer->capacity = capacity;
    }
    buffer->size = needed;
    return buffer->data + needed - size;
}

void drl_append(drl_buffer *buffer, const void *data, size_t size) {
    char *place = drl_extend(buffer, size);
    if (place && size) memcpy(place, data, size);
}

static int write_packed(void *buffer, const char *data, size_t size) {
    drl_append(buffer, data, size);
    return 0;
}

msgpack_packer drl_packer(drl_buffer *buffer) {
    return (msgpack_packer){buffer, write_packed};
}

/* The length of the UTF-8 character that starts at `text`, or 0 if none does. */
static size_t character_length(const unsigned char *text) {
    const unsigned lead = text[0];
    if (lead < 0x80) return 1;
    if (lead < 0xC2 || lead > 0xF4) return 0;
    /* The second byte's range rules out overlong forms, surrogates and codes past U+10FFFF. */
    const unsigned least = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    const unsigned most = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    if (text[1] < least || text[1] > most) return 0;
    const size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
    for (size_t i = 2; i < length; i++)
        if ((text[i] & 0xC0) != 0x80) return 0;
    return length;
}

void drl_pack_text(msgpack_packer *packer, const char *text) {
    const size_t size = strlen(text);
    msgpack_pack_str(packer, size);
    char *copy = drl_extend(packer->data, size);
    if (!copy) return;
    memcpy(copy, text, size);
    for (size_t i = 0; i < size;) {
        const size_t length = character_length((const unsigned char *)text + i);
        if (!length) copy[i] = '?';
        i += length ? length : 1;
    }
}
