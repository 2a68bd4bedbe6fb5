#include "failure.h"

#include <stdarg.h>
#include <stdio.h>

bool drl_fail(drl_failure *failure, drlcouple_status status, const char *format, ...) {
    if (failure->status) return false;
    failure->status = status;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(failure->message, sizeof failure->message, format, arguments);
    va_end(arguments);
    return false;
}

bool drl_out_of_memory(drl_failure *failure) {
    return drl_fail(failure, DRLCOUPLE_ERROR_MEMORY, "out of memory");
}
