/* Bytes that keep their memory from step to step, and msgpack written into them. */
#ifndef DRL_BUFFER_H
#define DRL_BUFFER_H

#include <msgpack.h>
#include <stdbool.h>

typedef struct {
    char *data;
    size_t size, capacity;
    bool failed; /* memory ran out, so a run of writes needs only one check */
} drl_buffer;

/* Lengthens the buffer by `size` bytes and returns the first of them, or NULL. */
char *drl_extend(drl_buffer *buffer, size_t size);
void drl_append(drl_buffer *buffer, const void *data, size_t size);

msgpack_packer drl_packer(drl_buffer *buffer);

/* Bytes that are not UTF-8 become '?': the server would refuse the whole message for them. */
void drl_pack_text(msgpack_packer *packer, const char *text);

#endif
