/* How often the program, with libdrlcouple linked into it, has asked for memory. */
int allocations(void);

/* From now on a signal arrives every millisecond, and interrupts any system call. */
void interrupt_often(void);
