#include "instruments.h"

#include <signal.h>
#include <stddef.h>
#include <sys/time.h>

static int count;

int allocations(void) { return count; }

/* The linker's --wrap sends the calls here. */
void *__real_malloc(size_t), *__real_calloc(size_t, size_t), *__real_realloc(void *, size_t);
void *__wrap_malloc(size_t size) { return count++, __real_malloc(size); }
void *__wrap_calloc(size_t items, size_t size) { return count++, __real_calloc(items, size); }
void *__wrap_realloc(void *old, size_t size) { return count++, __real_realloc(old, size); }

static void ignore(int number) { (void)number; }

void interrupt_often(void) {
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
}
