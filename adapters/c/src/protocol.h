/* Messages as bytes, as docs/protocol.md specifies them. */
#ifndef DRL_PROTOCOL_H
#define DRL_PROTOCOL_H

#include "buffer.h"
#include "failure.h"

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "libdrlcouple sends arrays as they lie in memory, which must be little-endian"
#endif

#define DRL_MAGIC "DRL"
enum {
    DRL_VERSION = 1,
    DRL_PREFIX_BYTES = 8,
    DRL_MAX_MESSAGE_BYTES = 1 << 30,
    DRL_MAX_HEADER_BYTES = 1 << 24,
    DRL_MAX_ARRAYS = 4096,
    DRL_TYPE_COUNT = DRLCOUPLE_BOOL + 1
};

static const struct {
    const char *code;
    size_t size;
    int options; /* the most that a choice may have to be read as this type, or 0 for any */
} drl_types[DRL_TYPE_COUNT] = {{"f8", 8, 0},   {"f4", 4, 0},     {"i8", 8, 0},   {"i4", 4, 0},
                               {"u1", 1, 256}, {"i2", 2, 32768}, {"i1", 1, 128}, {"u8", 8, 0},
                               {"u4", 4, 0},   {"u2", 2, 0},     {"b1", 1, 2}};

static inline size_t drl_padded(size_t size) { return (size + 7) / 8 * 8; }

typedef struct {
    const char *data;
    size_t size;
} drl_bytes;

typedef struct {
    int rank;
    size_t sizes[DRLCOUPLE_MAX_RANK];
    size_t count; /* of values */
} drl_shape;

/* shape.c */

/* Returns NULL, or what is wrong with the shape. */
const char *drl_set_shape(drl_shape *shape, int rank, const size_t *sizes);
bool drl_same_shape(const drl_shape *a, const drl_shape *b);
void drl_pack_shape(msgpack_packer *packer, const drl_shape *shape);

typedef struct {
    char text[DRLCOUPLE_MAX_RANK * 12 + 3];
} drl_shape_text;
drl_shape_text drl_show_shape(const drl_shape *shape);

/* encode.c: add any arrays, begin the header, pack its further keys, and finish. */

typedef struct {
    drl_buffer frame; /* room for the header, then the arrays, which are copied only once */
    size_t room;
    drl_buffer header, listed, names;
    size_t array_count;
} drl_encoder;

bool drl_add_array(drl_encoder *encoder, const char *name, drlcouple_type type,
                   const drl_shape *shape, const void *values, drl_failure *failure);
void drl_drop_arrays(drl_encoder *encoder);
msgpack_packer drl_begin(drl_encoder *encoder, const char *type, size_t further_keys);
/* The frame holds until the encoder is next used. */
bool drl_finish(drl_encoder *encoder, drl_bytes *frame, drl_failure *failure);
void drl_free_encoder(drl_encoder *encoder);

/* decode.c */

typedef struct {
    const msgpack_object *name;
    drlcouple_type type;
    drl_shape shape;
    const char *values; /* in the frame, which ZeroMQ may not have aligned */
} drl_array;

/* Points into the frame and the zone that it was decoded with. */
typedef struct {
    msgpack_object header;
    const msgpack_object *type;
    drl_array *arrays;
    size_t array_count;
} drl_message;

bool drl_decode(drl_bytes frame, msgpack_zone *zone, drl_message *message, drl_failure *failure);
/* The value of a key in the header, or NULL if it is missing or of another type. */
const msgpack_object *drl_field(const drl_message *message, const char *key,
                                msgpack_object_type type);
bool drl_is_text(const msgpack_object *object, const char *text);

/* The arguments of "%.*s" for a msgpack string. */
#define DRL_TEXT(object) (int)(object)->via.str.size, (object)->via.str.ptr

#endif
