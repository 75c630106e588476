/* Preloaded into Slurm's command that has made an allocation, and into nothing that it starts.
 * When the job is over and the command is about to give the nodes back, this tells mpi-doctor the
 * job's id and waits until it has probed them. launch/hold.rs is the other end. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#if defined(__x86_64__) && defined(__GLIBC__)
__asm__(".symver dlsym,dlsym@GLIBC_2.2.5");
#elif defined(__aarch64__) && defined(__GLIBC__)
__asm__(".symver dlsym,dlsym@GLIBC_2.17");
#endif

static int channel = -1;
static pid_t owner;

/* Puts the environment back as the user had it. */
__attribute__((constructor)) static void on_load(void) {
    const char *number = getenv("MPI_DOCTOR_HOLD"), *preload = getenv("MPI_DOCTOR_HOLD_PRELOAD");
    if (!number) return;
    for (channel = 0; *number; number++) channel = channel * 10 + *number - '0';
    owner = getpid();
    fcntl(channel, F_SETFD, FD_CLOEXEC);
    if (preload) setenv("LD_PRELOAD", preload, 1);
    else unsetenv("LD_PRELOAD");
    unsetenv("MPI_DOCTOR_HOLD");
    unsetenv("MPI_DOCTOR_HOLD_PRELOAD");
}

/* Its first argument is a number or a pointer, by version. Both pass through in a register. */
int slurm_complete_job(void *a, void *b, void *c) {
    enum { MOST_MILLISECONDS = 120000 };
    int (*real)(void *, void *, void *) = dlsym(RTLD_NEXT, "slurm_complete_job");
    const char *job = getenv("SLURM_JOB_ID");
    struct pollfd closed = {channel, POLLIN, 0};
    if (job && getpid() == owner && send(channel, job, strlen(job), MSG_NOSIGNAL) > 0)
        while (poll(&closed, 1, MOST_MILLISECONDS) < 0 && errno == EINTR) continue;
    return real(a, b, c);
}
