// Preloaded, it puts a breakpoint at each offset in the file "functions", and appends those that are reached
// to the file "called". Each breakpoint is removed when it is hit. x86-64 only.
#define _GNU_SOURCE
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { BREAKPOINT = 0xcc, PAGE = 4096 };
static unsigned char *program, first_bytes[1 << 28];
static int called;

static int find_program(struct dl_phdr_info *object, size_t size, void *unused) {
    program = (unsigned char *)object->dlpi_addr;
    return 1;
}

static void record(int signal, siginfo_t *details, void *context) {
    greg_t resume_at = --((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    unsigned long offset = (unsigned char *)resume_at - program;
    program[offset] = first_bytes[offset];
    if (write(called, &offset, sizeof offset) != sizeof offset) abort();
}

__attribute__((constructor)) static void set_breakpoints(void) {
    unsetenv("LD_PRELOAD");
    dl_iterate_phdr(find_program, NULL);
    called = open("called", O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = record, .sa_flags = SA_SIGINFO | SA_NODEFER}, NULL);
    FILE *functions = fopen("functions", "re");
    for (unsigned long offset; fscanf(functions, "%lx", &offset) == 1;) {
        if (mprotect(program + offset / PAGE * PAGE, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC)) abort();
        first_bytes[offset] = program[offset];
        program[offset] = BREAKPOINT;
    }
    fclose(functions);
}
