#include "episode.h"

#include <string.h>

static const char *copy_text(const msgpack_object *text, msgpack_zone *zone) {
    const size_t size = text->via.str.size;
    char *copy = msgpack_zone_malloc(zone, size + 1);
    if (!copy) return NULL;
    memcpy(copy, text->via.str.ptr, size);
    copy[size] = '\0';
    return copy;
}

static bool read_number(const msgpack_object *object, double *number) {
    switch (object->type) {
    case MSGPACK_OBJECT_BOOLEAN: *number = object->via.boolean; return true;
    case MSGPACK_OBJECT_POSITIVE_INTEGER: *number = (double)object->via.u64; return true;
    case MSGPACK_OBJECT_NEGATIVE_INTEGER: *number = (double)object->via.i64; return true;
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64: *number = object->via.f64; return true;
    default: return false;
    }
}

static bool read_param(const msgpack_object_kv *entry, msgpack_zone *zone, drlcouple_param *param,
                       drl_failure *failure) {
    if (entry->key.type != MSGPACK_OBJECT_STR)
        return drl_malformed(failure, "a parameter's name is not a string");
    *param = (drlcouple_param){.name = copy_text(&entry->key, zone)};
    if (!param->name) return drl_out_of_memory(failure);

    const msgpack_object *value = &entry->val;
    if (value->type == MSGPACK_OBJECT_STR)
        return (param->text = copy_text(value, zone)) || drl_out_of_memory(failure);
    const bool is_list = value->type == MSGPACK_OBJECT_ARRAY;
    param->count = is_list ? value->via.array.size : 1;
    double *numbers = msgpack_zone_malloc(zone, param->count * sizeof *numbers);
    if (!(param->values = numbers)) return drl_out_of_memory(failure);
    for (size_t i = 0; i < param->count; i++)
        if (!read_number(is_list ? &value->via.array.ptr[i] : value, &numbers[i]))
            return drl_malformed(failure, "parameter '%s' is not a number, a boolean, a string or "
                                 "a list of numbers", param->name);
    return true;
}

bool drl_read_episode(const drl_message *reset, msgpack_zone *zone, drl_episode *episode,
                      drl_failure *failure) {
    const msgpack_object *seed = drl_field(reset, "seed", MSGPACK_OBJECT_POSITIVE_INTEGER);
    const msgpack_object *purpose = drl_field(reset, "purpose", MSGPACK_OBJECT_STR);
    const msgpack_object *params = drl_field(reset, "params", MSGPACK_OBJECT_MAP);
    if (!seed || seed->via.u64 > INT32_MAX || !purpose || !params)
        return drl_malformed(failure, "a reset lacks its seed, purpose or params");

    msgpack_zone_clear(zone);
    const size_t count = params->via.map.size;
    drlcouple_param *copies = msgpack_zone_malloc(zone, count * sizeof *copies);
    const msgpack_object *turn = drl_field(reset, "turn", MSGPACK_OBJECT_POSITIVE_INTEGER);
    *episode = (drl_episode){{(int)seed->via.u64, copy_text(purpose, zone), copies, 0},
                             (int)((turn ? turn : seed)->via.u64 & INT32_MAX),
                             msgpack_zone_malloc(zone, count * sizeof(bool))};
    if (!copies || !episode->given.purpose || !episode->read) return drl_out_of_memory(failure);
    memset(episode->read, 0, count * sizeof(bool));
    for (size_t i = 0; i < count; i++)
        if (!read_param(&params->via.map.ptr[i], zone, &copies[i], failure)) return false;
    episode->given.param_count = count;
    return true;
}

const drlcouple_param *drl_use_param(const drl_episode *episode, const char *name) {
    for (size_t i = 0; i < episode->given.param_count; i++) {
        if (strcmp(episode->given.params[i].name, name)) continue;
        episode->read[i] = true;
        return &episode->given.params[i];
    }
    return NULL;
}

void drl_list_unread(const drl_episode *episode, drl_names *unread) {
    unread->count = unread->packed.size = 0;
    for (size_t i = 0; i < episode->given.param_count; i++)
        if (!episode->read[i]) drl_add_name(unread, episode->given.params[i].name);
}

int drl_pick_start(const drl_episode *episode, int count, int held_out) {
    if (!held_out) held_out = 1 + (count - 1) / 4;
    const int rest = count - held_out;
    if (!strcmp(episode->given.purpose, "test")) return rest + episode->turn % held_out;
    return rest ? episode->given.seed % rest : 0;
}

void drl_add_name(drl_names *names, const char *name) {
    msgpack_packer packer = drl_packer(&names->packed);
    drl_pack_text(&packer, name);
    names->count++;
}

bool drl_pack_names(const drl_names *names, const char *key, msgpack_packer *packer,
                    drl_failure *failure) {
    if (names->packed.failed) return drl_out_of_memory(failure);
    drl_pack_text(packer, key);
    msgpack_pack_array(packer, names->count);
    if (names->count) drl_append(packer->data, names->packed.data, names->packed.size);
    return true;
}
