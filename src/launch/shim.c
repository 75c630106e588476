/* Preloaded into a job to report how far each rank comes. events.rs reads what it writes.
 *
 * It links no MPI and includes no mpi.h: it finds the job's library, and tells its ABI, at run
 * time. Unless MPI_DOCTOR_STOP is set it sends no message and changes no result. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <poll.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* glibc 2.34 gave these new versions; a node with an older one would refuse to start the job. */
#if defined(__x86_64__)
#define OLDEST "GLIBC_2.2.5"
#elif defined(__aarch64__) || defined(__powerpc64__)
#define OLDEST "GLIBC_2.17"
#endif
#if defined(OLDEST) && defined(__GLIBC__)
__asm__(".symver dlsym,dlsym@" OLDEST);
__asm__(".symver dlopen,dlopen@" OLDEST);
__asm__(".symver dladdr,dladdr@" OLDEST);
#endif
#pragma weak on_exit

/* Commands that carry the environment to where this library's path means nothing. */
static const char LEAVERS[] =
    " apptainer singularity run-singularity docker podman podman-hpc shifter sarus enroot ch-run"
    " bwrap udocker unshare nsenter chroot setpriv runuser su sudo ssh rsh sbatch qsub bsub aprun"
    " jsrun lrun flux mpirun_rsh mpiexec_mpt ";
static const char LAUNCHERS[] =
    " mpirun mpiexec orterun prterun srun oshrun mpiexec.hydra mpirun.mpich mpiexec.mpich"
    " mpirun.openmpi mpiexec.openmpi ";
static const char DAEMONS[] = " orted prted prte hydra_pmi_proxy hydra_bstrap_proxy ";

/* Copied at load time, since a program may clear its environment. */
static char token[32], channel[64], host[128];
static int rank = -1, stop;
static pid_t first_process;

static int number(const char *text) {
    int value = 0, digits = 0;
    for (; text && *text >= '0' && *text <= '9' && digits < 9; text++, digits++)
        value = value * 10 + *text - '0';
    return digits ? value : -1;
}

/* One write of less than PIPE_BUF, so that the lines of different ranks do not mix. */
__attribute__((format(printf, 2, 3))) static void report(const char *kind, const char *format, ...) {
    if (!*token) return;
    int saved = errno;
    char line[4000];
    int start = snprintf(line, sizeof line, "@mpi-doctor:%s %s %d %d %s ", token, kind, rank,
                         (int)getpid(), host);
    va_list arguments;
    va_start(arguments, format);
    int length = start + vsnprintf(line + start, sizeof line - start, format, arguments);
    va_end(arguments);
    if (length < (int)sizeof line && !strchr(line, '\n')) {
        line[length++] = '\n';
        /* Opened for reading too, so that a reader that has gone raises no SIGPIPE. */
        int by_path = *channel == '/';
        int file = by_path ? open(channel, O_RDWR | O_NONBLOCK | O_CLOEXEC) : number(channel);
        struct pollfd room = {file, POLLOUT, 0};
        for (int tries = 0; file >= 0 && tries < 5; tries++) {
            if (write(file, line, length) >= 0 || (errno != EAGAIN && errno != EINTR)) break;
            poll(&room, 1, 1000);
        }
        if (by_path && file >= 0) close(file);
    }
    errno = saved;
}

static int is_one_of(const char *names, const char *path) {
    const char *slash = strrchr(path, '/');
    char word[64];
    snprintf(word, sizeof word, " %s ", slash ? slash + 1 : path);
    return strstr(names, word) != NULL;
}

/* The value of the first of these variables that holds a number. */
static int first_number(const char *names) {
    while (names && *names) {
        char name[64];
        int length = strcspn(names, " ");
        snprintf(name, sizeof name, "%.*s", length, names);
        int value = number(getenv(name));
        if (value >= 0) return value;
        names += length + (names[length] == ' ');
    }
    return -1;
}

/* Edits the string in place, where a Go program looks too. */
static void leave_preload(void) {
    const char *own = getenv("MPI_DOCTOR_SHIM");
    char *preload = getenv("LD_PRELOAD");
    char *found = own && preload ? strstr(preload, own) : NULL;
    if (found) memmove(found, found + strlen(own), strlen(found + strlen(own)) + 1);
}

/* What a wrapper script or the program itself sets shows as the difference of two of these. */
static void report_environment(const char *kind) {
    if (rank > 0 || *channel != '/') return;
    for (char **variable = environ; variable && *variable; variable++) report(kind, "%s", *variable);
}

static void report_exit(int status, void *unused) {
    (void)unused;
    if (getpid() == first_process) report("exit", "%d", status & 255);
}

/* A launcher inside a script goes through `mpi-doctor __launch`, which reads its command line. */
static void hand_over(const char *tool, const char *path, int count, char **words) {
    char **line = calloc(count + 4, sizeof *line);
    if (!line) return;
    line[0] = (char *)tool, line[1] = "__launch", line[2] = (char *)path;
    memcpy(line + 3, words, count * sizeof *words);
    unsetenv("MPI_DOCTOR_TOOL");
    execv(tool, line);
    free(line);
}

__attribute__((constructor)) static void on_load(int count, char **words) {
    const char *given = getenv("MPI_DOCTOR_TOKEN"), *events = getenv("MPI_DOCTOR_EVENTS");
    const char *path = (const char *)getauxval(AT_EXECFN), *tool = getenv("MPI_DOCTOR_TOOL");
    stop = getenv("MPI_DOCTOR_STOP") != NULL;
    if (!given || !events || !path) return;
    int saved = errno;
    snprintf(token, sizeof token, "%s", given);
    snprintf(channel, sizeof channel, "%s", events);
    if (getenv("MPI_DOCTOR_HOST")) snprintf(host, sizeof host, "%s", getenv("MPI_DOCTOR_HOST"));
    else gethostname(host, sizeof host - 1);
    rank = first_number(getenv("MPI_DOCTOR_RANK_VARIABLES"));

    if (is_one_of(LEAVERS, path)) {
        if (rank >= 0) report("blind", "they run through %s", path);
        leave_preload();
    } else if (is_one_of(LAUNCHERS, path)) {
        char start[2] = {0};
        int file = tool ? open(path, O_RDONLY | O_CLOEXEC) : -1;
        /* A script by this name runs the real launcher in its turn. */
        int is_script = file >= 0 && read(file, start, 2) == 2 && start[0] == '#';
        if (file >= 0) close(file);
        if (tool && !is_script) hand_over(tool, path, count, words);
    } else if (rank >= 0 && !is_one_of(DAEMONS, path)) {
        if (!getenv("MPI_DOCTOR_FIRST")) {
            char own[16];
            snprintf(own, sizeof own, "%d", (int)getpid());
            setenv("MPI_DOCTOR_FIRST", own, 1);
            report_environment("given");
        }
        if (number(getenv("MPI_DOCTOR_FIRST")) == getpid()) {
            first_process = getpid();
            report("start", "%d", first_number(getenv("MPI_DOCTOR_SIZE_VARIABLES")));
            if (on_exit) on_exit(report_exit, NULL);
        }
    }
    errno = saved;
}

/* The job's MPI. Handles are ints or pointers; either travels in one register. */
typedef uintptr_t handle;
struct abi { handle world, integer, byte, sum; };
static void *library = RTLD_NEXT;

static int is_own(void *symbol) {
    Dl_info found, own;
    return dladdr(symbol, &found) && dladdr(token, &own) && found.dli_fbase == own.dli_fbase;
}

static int try_library(const char *path, const char *name) {
    void *opened = path && *path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    void *symbol = opened ? dlsym(opened, name) : NULL;
    if (symbol && !is_own(symbol)) library = opened;
    return library != RTLD_NEXT;
}

struct paths { const char *path[32]; int count; };

static int note_mpi_library(struct dl_phdr_info *info, size_t size, void *data) {
    struct paths *found = data;
    const char *slash = strrchr(info->dlpi_name, '/');
    (void)size;
    if (slash && (strstr(slash, "mpi") || strstr(slash, "MPI")) && found->count < 32)
        found->path[found->count++] = info->dlpi_name;
    return 0;
}

/* The function that the caller would have reached without us. */
static void *next(const char *name, void *caller) {
    void *symbol = dlsym(library, name);
    if (symbol) return symbol;
    /* An interpreter loads MPI with RTLD_LOCAL, out of RTLD_NEXT's sight. */
    Dl_info calling;
    struct paths loaded = {.count = 0};
    dl_iterate_phdr(note_mpi_library, &loaded);
    if (dladdr(caller, &calling)) try_library(calling.dli_fname, name);
    for (int i = 0; library == RTLD_NEXT && i < loaded.count; i++) try_library(loaded.path[i], name);
    return dlsym(library, name);
}

/* The program may hold the live copy of Open MPI's objects, by a copy relocation. */
static handle object(const char *name) {
    void *found = dlsym(RTLD_DEFAULT, name);
    return (handle)(found ? found : dlsym(library, name));
}

static int find_abi(struct abi *abi) {
    static char version[16384];
    int major = -1, minor = -1, length = 0;
    int (*abi_version)(int *, int *) = dlsym(library, "PMPI_Abi_get_version");
    int (*library_version)(char *, int *) = dlsym(library, "PMPI_Get_library_version");
    if (abi_version) abi_version(&major, &minor);
    if (library_version) library_version(version, &length);
    if (major == 1)
        *abi = (struct abi){0x101, 0x209, 0x247, 0x21};
    else if (strstr(version, "trampoline"))
        return 0;
    else if (dlsym(library, "ompi_mpi_comm_world"))
        *abi = (struct abi){object("ompi_mpi_comm_world"), object("ompi_mpi_int"),
                            object("ompi_mpi_byte"), object("ompi_mpi_op_sum")};
    else if (strstr(version, "MPICH") || strstr(version, "Intel(R) MPI") || strstr(version, "MVAPICH"))
        *abi = (struct abi){0x44000000, 0x4c000405, 0x4c00010d, 0x58000003};
    else
        return 0;
    return 1;
}

/* A sum over all ranks, then a ring of messages large enough to leave the eager path. */
static int exchange(const struct abi *abi, int own, int size) {
    enum { BYTES = 65536 };
    int (*allreduce)(void *, void *, int, handle, handle, handle) = dlsym(library, "PMPI_Allreduce");
    int (*sendrecv)(void *, int, handle, int, int, void *, int, handle, int, int, handle, void *) =
        dlsym(library, "PMPI_Sendrecv");
    unsigned char *data = calloc(2, BYTES);
    long status[16];
    int one = 1, sum = 0, left = (own + size - 1) % size;
    if (!allreduce || !sendrecv || !data) return 0;
    memset(data, own % 255 + 1, BYTES);
    if (allreduce(&one, &sum, 1, abi->integer, abi->sum, abi->world) || sum != size) return 0;
    if (sendrecv(data, BYTES, abi->byte, (own + 1) % size, 0, data + BYTES, BYTES, abi->byte, left, 0,
                 abi->world, status))
        return 0;
    return data[2 * BYTES - 1] == left % 255 + 1;
}

/* How many more milliseconds start-up may wait for its output to be read. */
static int flush_budget;

static int (*real_fflush)(FILE *);

/* At load time, since a later dlsym would clear the program's dlerror(). */
__attribute__((constructor)) static void find_fflush(void) { real_fflush = dlsym(RTLD_NEXT, "fflush"); }

static int has_unread(int file) {
    int bytes = 0, is_pipe = fcntl(file, F_GETPIPE_SZ) > 0;
    return is_pipe && !ioctl(file, FIONREAD, &bytes) && bytes > 0;
}

/* Hydra exits on a rank's abort, and drops the message that the rank flushed just before unless
 * its proxy has read that already. */
int fflush(FILE *stream) {
    if (!real_fflush) find_fflush();
    int result = real_fflush(stream), saved = errno;
    if (stream == stdout || stream == stderr)
        for (; flush_budget > 0 && has_unread(fileno(stream)); flush_budget--) poll(NULL, 0, 1);
    errno = saved;
    return result;
}

__attribute__((noreturn)) static void end(int status) {
    report("exit", "%d", status);
    fflush(NULL);
    _exit(status);
}

/* Exit handlers run newest first. So MPI's own run, in which MPICH 4.2 and later take leave of the
 * launcher, and this one ends the process before any of the program's. */
static int has_last_handler, stopping;

static void last_handler(int status, void *unused) {
    (void)unused;
    if (stopping) end(status);
}

static void entering(void) {
    flush_budget = getenv("PMI_FD") || getenv("PMI_PORT") ? 500 : 0;
    has_last_handler = stop && on_exit && !on_exit(last_handler, NULL);
    if (rank <= 0) {
        char program[2048] = {0};
        struct paths loaded = {.count = 0};
        if (readlink("/proc/self/exe", program, sizeof program - 1) > 0) report("program", "%s", program);
        dl_iterate_phdr(note_mpi_library, &loaded);
        for (int i = 0; i < loaded.count; i++) report("library", "%s", loaded.path[i]);
        report_environment("setting");
    }
    report("init", "-");
}

/* Under MPI_DOCTOR_STOP this never returns, whatever happens: the program's work must not run. */
static int leaving(int result) {
    struct abi abi = {0};
    int own = -1, size = -1;
    int (*comm_rank)(handle, int *) = dlsym(library, "PMPI_Comm_rank");
    int (*comm_size)(handle, int *) = dlsym(library, "PMPI_Comm_size");
    int (*finalize)(void) = dlsym(library, "PMPI_Finalize");
    if (!result && comm_rank && comm_size && find_abi(&abi))
        comm_rank(abi.world, &own), comm_size(abi.world, &size);
    report(result ? "error" : stop ? "exchange" : "ready", "%d %d", size, own);
    if (!stop) {
        flush_budget = 0;
        return result;
    }
    int failed = result || (size > 0 && !exchange(&abi, own, size));
    if (!failed) report("ready", "%d %d", size, own);
    /* Without MPI_Finalize, Open MPI counts even a clean exit as a failure. */
    if (!failed && finalize) finalize();
    stopping = 1;
    if (!failed && has_last_handler) exit(0);
    end(failed);
}

/* MPI_Init may call PMPI_Init, and a second MPI_Init is the program's own error: watch only one. */
static int entered;

#define WRAP(name, parameters, arguments)                                  \
    int name parameters {                                                  \
        int (*real) parameters = next(#name, __builtin_return_address(0)); \
        if (entered++) return real ? real arguments : 1;                   \
        entering();                                                        \
        return leaving(real ? real arguments : 1);                         \
    }

WRAP(MPI_Init, (int *count, char ***words), (count, words))
WRAP(PMPI_Init, (int *count, char ***words), (count, words))
WRAP(MPI_Init_thread, (int *count, char ***words, int asked, int *given), (count, words, asked, given))
WRAP(PMPI_Init_thread, (int *count, char ***words, int asked, int *given), (count, words, asked, given))

/* A session has no world to count or to exchange in, so stopping goes through MPI_Init. */
#define WRAP_SESSION(name)                                                              \
    int name(handle info, handle handler, void *session) {                              \
        int (*real)(handle, handle, void *) = next(#name, __builtin_return_address(0)); \
        if (stop && !entered) PMPI_Init(NULL, NULL);                                    \
        if (entered++) return real ? real(info, handler, session) : 1;                  \
        entering();                                                                     \
        int result = real ? real(info, handler, session) : 1;                           \
        report(result ? "error" : "ready", "-1 -1");                                    \
        flush_budget = 0;                                                               \
        return result;                                                                  \
    }

WRAP_SESSION(MPI_Session_init)
WRAP_SESSION(PMPI_Session_init)
