/* The controls that a solver declares, and their latest values. */
#ifndef DRL_CONTROLS_H
#define DRL_CONTROLS_H

#include "protocol.h"

typedef struct {
    drl_buffer table; /* of drl_control */
    size_t count, value_count;
} drl_controls;

bool drl_declare_box(drl_controls *controls, const char *name, const drl_shape *shape,
                     const double *low, const double *high, size_t bounds, drl_failure *failure);
bool drl_declare_choice(drl_controls *controls, const char *name, const drl_shape *shape, int n,
                        drl_failure *failure);
bool drl_declare_neutral(drl_controls *controls, const char *name, const double *values,
                         size_t count, drl_failure *failure);
bool drl_describe_controls(const drl_controls *controls, msgpack_packer *packer,
                           drl_failure *failure);

/* Checks that an "act" holds every control as declared. Their values stay in its frame. */
bool drl_take_controls(drl_controls *controls, const drl_message *act, drl_failure *failure);
bool drl_read_control(const drl_controls *controls, const char *name, drlcouple_type type,
                      const drl_shape *shape, void *values, drl_failure *failure);

void drl_free_controls(drl_controls *controls);

#endif
