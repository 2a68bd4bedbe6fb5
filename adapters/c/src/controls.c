#include "controls.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_VALUES = 1 << 24, MAX_OPTIONS = 1 << 16 };

typedef struct {
    char *name;
    drl_shape shape;
    int options; /* 0 for a box */
    const char *values;
    drl_buffer described; /* its keys and their values in the greeting */
    bool has_neutral;
} drl_control;

static drl_control *at(const drl_controls *controls, size_t index) {
    return (drl_control *)(void *)controls->table.data + index;
}

static drl_control *named(const drl_controls *controls, const char *name) {
    for (size_t i = 0; i < controls->count; i++)
        if (!strcmp(at(controls, i)->name, name)) return at(controls, i);
    return NULL;
}

/* Adds the control, and describes all of it but its bounds or options. */
static bool declare(drl_controls *controls, const char *name, const drl_shape *shape, int options,
                    drl_failure *failure) {
    if (named(controls, name)) return drl_misused(failure, "control '%s' is declared twice", name);
    if (controls->count == DRL_MAX_ARRAYS)
        return drl_misused(failure, "control '%s' is past the limit of 4096 controls", name);
    if (!shape->count || shape->count > MAX_VALUES - controls->value_count)
        return drl_misused(failure, "control '%s' has shape %s; each control needs a value, and "
                           "all may hold %d", name, drl_show_shape(shape).text, MAX_VALUES);
    char *copy = strdup(name);
    if (!copy || !drl_extend(&controls->table, sizeof(drl_control))) {
        free(copy);
        return drl_out_of_memory(failure);
    }
    drl_control *control = at(controls, controls->count++);
    *control = (drl_control){.name = copy, .shape = *shape, .options = options};
    controls->value_count += shape->count;

    msgpack_packer packer = drl_packer(&control->described);
    drl_pack_text(&packer, "name");
    drl_pack_text(&packer, name);
    drl_pack_text(&packer, "kind");
    drl_pack_text(&packer, options ? "choice" : "box");
    drl_pack_text(&packer, "shape");
    drl_pack_shape(&packer, shape);
    return true;
}

static void describe_values(drl_control *control, const char *key, const double *values,
                            size_t count) {
    size_t alike = 1;
    while (alike < count && values[alike] == values[0]) alike++;
    if (alike == count) count = 1;
    msgpack_packer packer = drl_packer(&control->described);
    drl_pack_text(&packer, key);
    msgpack_pack_array(&packer, count);
    for (size_t i = 0; i < count; i++) {
        if (control->options)
            msgpack_pack_int(&packer, (int)values[i]);
        else
            msgpack_pack_double(&packer, values[i]);
    }
}

/* By its bits: solvers are often built with -ffast-math, under which isfinite is always true. */
static bool is_finite(double number) {
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    return (bits >> 52 & 0x7FF) != 0x7FF;
}

bool drl_declare_box(drl_controls *controls, const char *name, const drl_shape *shape,
                     const double *low, const double *high, size_t bounds, drl_failure *failure) {
    if (!low || !high || (bounds != 1 && bounds != shape->count))
        return drl_misused(failure, "control '%s' needs one pair of bounds, or a pair for each of "
                           "its %zu values", name, shape->count);
    for (size_t i = 0; i < bounds; i++)
        if (!is_finite(low[i]) || !is_finite(high[i]) || low[i] >= high[i])
            return drl_misused(failure, "control '%s' needs finite bounds with low < high; got %g "
                               "and %g", name, low[i], high[i]);
    if (!declare(controls, name, shape, 0, failure)) return false;
    describe_values(at(controls, controls->count - 1), "low", low, bounds);
    describe_values(at(controls, controls->count - 1), "high", high, bounds);
    return true;
}

bool drl_declare_choice(drl_controls *controls, const char *name, const drl_shape *shape, int n,
                        drl_failure *failure) {
    if (n < 2 || n > MAX_OPTIONS)
        return drl_misused(failure, "control '%s' needs 2 to %d options; got %d", name, MAX_OPTIONS,
                           n);
    if (!declare(controls, name, shape, n, failure)) return false;
    msgpack_packer packer = drl_packer(&at(controls, controls->count - 1)->described);
    drl_pack_text(&packer, "n");
    msgpack_pack_int(&packer, n);
    return true;
}

/* The server checks a box's against its bounds. */
bool drl_declare_neutral(drl_controls *controls, const char *name, const double *values,
                         size_t count, drl_failure *failure) {
    drl_control *control = named(controls, name);
    if (!control) return drl_misused(failure, "control '%s' was not declared", name);
    if (control->has_neutral)
        return drl_misused(failure, "control '%s' is given its neutral value twice", name);
    if (!values || (count != 1 && count != control->shape.count))
        return drl_misused(failure, "control '%s' needs one neutral value, or one for each of its "
                           "%zu values", name, control->shape.count);
    for (size_t i = 0; i < count; i++) {
        const double value = values[i];
        if (!is_finite(value) ||
            (control->options && (value < 0 || value >= control->options || value > (int)value)))
            return drl_misused(failure, "control '%s' cannot take the neutral value %g", name,
                               value);
    }
    control->has_neutral = true;
    describe_values(control, "neutral", values, count);
    return true;
}

bool drl_describe_controls(const drl_controls *controls, msgpack_packer *packer,
                           drl_failure *failure) {
    if (!controls->count) return drl_misused(failure, "declare a control before connecting");
    msgpack_pack_array(packer, controls->count);
    for (size_t i = 0; i < controls->count; i++) {
        const drl_control *control = at(controls, i);
        if (control->described.failed) return drl_out_of_memory(failure);
        msgpack_pack_map(packer, (control->options ? 4u : 5u) + (control->has_neutral ? 1u : 0u));
        drl_append(packer->data, control->described.data, control->described.size);
    }
    return true;
}

static int64_t option_at(const char *values, size_t index) {
    int64_t option;
    memcpy(&option, values + index * sizeof option, sizeof option);
    return option;
}

/* Arrays usually come in the order of the controls, so the search starts at `likely`. */
static const drl_array *find_array(const drl_message *act, const char *name, size_t likely) {
    for (size_t i = 0; i < act->array_count; i++) {
        const drl_array *array = &act->arrays[(likely + i) % act->array_count];
        if (drl_is_text(array->name, name)) return array;
    }
    return NULL;
}

bool drl_take_controls(drl_controls *controls, const drl_message *act, drl_failure *failure) {
    for (size_t i = 0; i < controls->count; i++) {
        drl_control *control = at(controls, i);
        const drl_array *array = find_array(act, control->name, i);
        if (!array || array->type != (control->options ? DRLCOUPLE_I64 : DRLCOUPLE_F64) ||
            !drl_same_shape(&array->shape, &control->shape))
            return drl_malformed(failure, "control '%s' is missing or not as declared",
                                 control->name);
        /* A solver will use a choice as an index. */
        for (size_t j = 0; control->options && j < control->shape.count; j++)
            if ((uint64_t)option_at(array->values, j) >= (uint64_t)control->options)
                return drl_malformed(failure, "control '%s' has no such option", control->name);
        control->values = array->values;
    }
    return true;
}

static void convert(const drl_control *control, drlcouple_type type, void *values) {
    for (size_t i = 0; i < control->shape.count; i++) {
        double value;
        if (control->options)
            value = (double)option_at(control->values, i);
        else
            memcpy(&value, control->values + i * sizeof value, sizeof value);
        switch (type) {
        case DRLCOUPLE_F64: ((double *)values)[i] = value; break;
        case DRLCOUPLE_F32: ((float *)values)[i] = (float)value; break;
        case DRLCOUPLE_I64: ((int64_t *)values)[i] = (int64_t)value; break;
        case DRLCOUPLE_I32: ((int32_t *)values)[i] = (int32_t)value; break;
        case DRLCOUPLE_U8: ((uint8_t *)values)[i] = (uint8_t)value; break;
        case DRLCOUPLE_I16: ((int16_t *)values)[i] = (int16_t)value; break;
        case DRLCOUPLE_I8: ((int8_t *)values)[i] = (int8_t)value; break;
        case DRLCOUPLE_U64: ((uint64_t *)values)[i] = (uint64_t)value; break;
        case DRLCOUPLE_U32: ((uint32_t *)values)[i] = (uint32_t)value; break;
        case DRLCOUPLE_U16: ((uint16_t *)values)[i] = (uint16_t)value; break;
        case DRLCOUPLE_BOOL: ((bool *)values)[i] = value > 0; break;
        }
    }
}

bool drl_read_control(const drl_controls *controls, const char *name, drlcouple_type type,
                      const drl_shape *shape, void *values, drl_failure *failure) {
    const drl_control *control = named(controls, name);
    if (!control) return drl_misused(failure, "control '%s' was not declared", name);
    const bool is_flat = shape->rank <= 1 && shape->count == control->shape.count;
    if (!is_flat && !drl_same_shape(shape, &control->shape))
        return drl_misused(failure, "control '%s' has shape %s, but is read as %s (both in C "
                           "order)", name, drl_show_shape(&control->shape).text,
                           drl_show_shape(shape).text);
    if (!control->options && type != DRLCOUPLE_F64 && type != DRLCOUPLE_F32)
        return drl_misused(failure, "control '%s' is a box, which integers cannot hold", name);
    if (drl_types[type].options && control->options > drl_types[type].options)
        return drl_misused(failure, "control '%s' has more options than that type can hold", name);
    convert(control, type, values);
    return true;
}

void drl_free_controls(drl_controls *controls) {
    for (size_t i = 0; i < controls->count; i++) {
        free(at(controls, i)->name);
        free(at(controls, i)->described.data);
    }
    free(controls->table.data);
}
