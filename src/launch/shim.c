/* Preloaded into a job to report how far each rank comes. events.rs reads what it writes.
 *
 * It links no MPI and includes no mpi.h: it finds the job's library, and tells its ABI, at run
 * time. It sends no MPI message and changes no result. A second build, with STOP defined, adds
 * shim_stop.c, so that no code which ends a rank is ever loaded into the user's own run. */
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
#include <sys/stat.h>
#include <sys/syscall.h>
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

/* Copied at load time, since a program may clear its environment. */
static char token[32], channel[64], channel_inode[32], host[128];
static int rank = -1;
static pid_t first_process;
/* In a container, the id by which the rank is known outside. */
static int outer_pid = -1;

static int number(const char *text) {
    int value = 0, digits = 0;
    for (; text && *text >= '0' && *text <= '9' && digits < 9; text++, digits++)
        value = value * 10 + *text - '0';
    return digits ? value : -1;
}

/* A descriptor's number or path may by now stand for a file of the user's. By system call, since
 * glibc has had the function only from 2.33. */
static int is_channel(int file) {
    struct stat found;
    char inode[32];
    if (syscall(SYS_fstat, file, &found) || S_ISREG(found.st_mode)) return 0;
    snprintf(inode, sizeof inode, "%llu", (unsigned long long)found.st_ino);
    return !strcmp(inode, channel_inode);
}

/* One write of less than PIPE_BUF, so that the lines of different ranks do not mix. */
__attribute__((format(printf, 2, 3))) static void report(const char *kind, const char *format, ...) {
    if (!*token) return;
    int saved = errno;
    char line[4000];
    int start = snprintf(line, sizeof line, "@mpi-doctor:%s %s %d %d %s ", token, kind, rank,
                         outer_pid < 0 ? (int)getpid() : outer_pid, host);
    va_list arguments;
    va_start(arguments, format);
    int length = start + vsnprintf(line + start, sizeof line - start, format, arguments);
    va_end(arguments);
    if (length < (int)sizeof line && !strchr(line, '\n')) {
        line[length++] = '\n';
        /* Opened for reading too, so that a reader that has gone raises no SIGPIPE. */
        int by_path = *channel == '/';
        int file = by_path ? open(channel, O_RDWR | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)
                           : number(channel);
        struct pollfd room = {file, POLLOUT, 0};
        for (int tries = 0; is_channel(file) && tries < 5; tries++) {
            if (write(file, line, length) >= 0 || (errno != EAGAIN && errno != EINTR)) break;
            poll(&room, 1, 1000);
        }
        if (by_path && file >= 0) close(file);
    }
    errno = saved;
}

/* Whether a command is in a variable's list, where each name has a space on both sides. */
static int is_listed(const char *variable, const char *path) {
    const char *names = getenv(variable), *slash = strrchr(path, '/');
    char word[64];
    snprintf(word, sizeof word, " %s ", slash ? slash + 1 : path);
    return names && strstr(names, word);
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

/* Has mpi-doctor run a launcher or a container runtime in its place, and read its command line.
 * A script by such a name runs the real one in its turn. */
static void hand_over(const char *tool, char *mode, const char *path, int count, char **words) {
    char start[2] = {0};
    int file = tool ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    int is_script = file >= 0 && read(file, start, 2) == 2 && start[0] == '#';
    if (file >= 0) close(file);
    char **line = tool && !is_script ? calloc(count + 4, sizeof *line) : NULL;
    if (!line) return;
    line[0] = (char *)tool, line[1] = mode, line[2] = (char *)path;
    memcpy(line + 3, words, count * sizeof *words);
    unsetenv("MPI_DOCTOR_TOOL");
    execv(tool, line);
    free(line);
}

/* The first process that finds itself to be a rank reports the rank's start and exit. */
static void note_first_process(void) {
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

__attribute__((constructor)) static void on_load(int count, char **words) {
    const char *given = getenv("MPI_DOCTOR_TOKEN"), *events = getenv("MPI_DOCTOR_EVENTS");
    const char *path = (const char *)getauxval(AT_EXECFN), *tool = getenv("MPI_DOCTOR_TOOL");
    const char *inode = getenv("MPI_DOCTOR_EVENTS_INODE");
    if (!given || !events || !inode || !path) return;
    int saved = errno;
    snprintf(token, sizeof token, "%s", given);
    snprintf(channel, sizeof channel, "%s", events);
    snprintf(channel_inode, sizeof channel_inode, "%s", inode);
    if (getenv("MPI_DOCTOR_HOST")) snprintf(host, sizeof host, "%s", getenv("MPI_DOCTOR_HOST"));
    else gethostname(host, sizeof host - 1);
    rank = first_number(getenv("MPI_DOCTOR_RANK_VARIABLES"));
    outer_pid = number(getenv("MPI_DOCTOR_OUTER_PID"));

    if (is_listed("MPI_DOCTOR_OUT_OF_REACH", path)) {
        if (rank >= 0 && outer_pid < 0 && is_listed("MPI_DOCTOR_RUNTIMES", path))
            hand_over(getenv("MPI_DOCTOR_PROGRAM"), "__enter", path, count, words);
        if (rank >= 0) report("blind", "they run through %s", path);
        leave_preload();
    } else if (is_listed("MPI_DOCTOR_LAUNCHERS", path)) {
        hand_over(tool, "__launch", path, count, words);
    } else if (rank >= 0 && !is_listed("MPI_DOCTOR_DAEMONS", path)) {
        note_first_process();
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

/* A handle of the wrong ABI kills the job, so each needs a mark that the others lack. */
static int find_abi(struct abi *abi, void *function) {
    Dl_info file;
    /* MPICH 4.3 has the standard ABI, and not yet the function that tells of it. */
    int named_standard = dladdr(function, &file) && strstr(file.dli_fname, "libmpi_abi");
    static char version[16384];
    int major = -1, minor = -1, length = 0;
    int (*abi_version)(int *, int *) = dlsym(library, "PMPI_Abi_get_version");
    int (*library_version)(char *, int *) = dlsym(library, "PMPI_Get_library_version");
    if (abi_version) abi_version(&major, &minor);
    if (library_version) library_version(version, &length);
    if (major == 1 || (major < 0 && named_standard))
        *abi = (struct abi){0x101, 0x209, 0x247, 0x21};
    else if (major >= 0 || strstr(version, "trampoline"))
        return 0;
    else if (dlsym(library, "ompi_mpi_comm_world"))
        *abi = (struct abi){object("ompi_mpi_comm_world"), object("ompi_mpi_int"),
                            object("ompi_mpi_byte"), object("ompi_mpi_op_sum")};
    else if (dlsym(library, "MPIR_Dup_fn") && (strstr(version, "MPICH") ||
             strstr(version, "Intel(R) MPI") || strstr(version, "MVAPICH")))
        *abi = (struct abi){0x44000000, 0x4c000405, 0x4c00010d, 0x58000003};
    else
        return 0;
    return 1;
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

/* `level` is the thread support asked for, or -1. */
static void entering(int level) {
    flush_budget = getenv("PMI_FD") || getenv("PMI_PORT") ? 500 : 0;
    char program[2048] = {0};
    /* Rank 0 may be killed before it gets here, when another fails first. */
    if (rank < 16 && readlink("/proc/self/exe", program, sizeof program - 1) > 0)
        report(outer_pid < 0 ? "program" : "contained", "%s", program);
    if (rank <= 0) {
        struct paths loaded = {.count = 0};
        dl_iterate_phdr(note_mpi_library, &loaded);
        for (int i = 0; i < loaded.count; i++) report("library", "%s", loaded.path[i]);
        report("threads", "%d", level);
        report_environment("setting");
    }
    report("init", "-");
}

/* The world after MPI_Init. Its size is -1 if the ABI is not known. */
struct world { struct abi abi; int own, size; };

static struct world find_world(int result) {
    struct world world = {.own = -1, .size = -1};
    int (*comm_rank)(handle, int *) = dlsym(library, "PMPI_Comm_rank");
    int (*comm_size)(handle, int *) = dlsym(library, "PMPI_Comm_size");
    if (!result && comm_rank && comm_size && find_abi(&world.abi, comm_size))
        comm_rank(world.abi.world, &world.own), comm_size(world.abi.world, &world.size);
    return world;
}

#ifdef STOP
#include "shim_stop.c"
#else
static void prepare_to_stop(void) {}
static void before_session(void) {}

static int leaving(int result) {
    struct world world = find_world(result);
    report(result ? "error" : "ready", "%d %d", world.size, world.own);
    flush_budget = 0;
    return result;
}
#endif

/* MPI_Init may call PMPI_Init, and a second MPI_Init is the program's own error: watch only one. */
static int entered;

#define WRAP(name, parameters, arguments, level)                           \
    int name parameters {                                                  \
        int (*real) parameters = next(#name, __builtin_return_address(0)); \
        if (entered++) return real ? real arguments : 1;                   \
        entering(level);                                                   \
        prepare_to_stop();                                                 \
        return leaving(real ? real arguments : 1);                         \
    }
#define WRAP_PLAIN(name) WRAP(name, (int *count, char ***words), (count, words), -1)
#define WRAP_THREADED(name) \
    WRAP(name, (int *count, char ***words, int asked, int *given), (count, words, asked, given), asked)

WRAP_PLAIN(MPI_Init)
WRAP_PLAIN(PMPI_Init)
WRAP_THREADED(MPI_Init_thread)
WRAP_THREADED(PMPI_Init_thread)

#define WRAP_SESSION(name)                                                              \
    int name(handle info, handle handler, void *session) {                              \
        int (*real)(handle, handle, void *) = next(#name, __builtin_return_address(0)); \
        if (!entered) before_session();                                                 \
        if (entered++) return real ? real(info, handler, session) : 1;                  \
        entering(-1);                                                                   \
        int result = real ? real(info, handler, session) : 1;                           \
        report(result ? "error" : "ready", "-1 -1");                                    \
        flush_budget = 0;                                                               \
        return result;                                                                  \
    }

WRAP_SESSION(MPI_Session_init)
WRAP_SESSION(PMPI_Session_init)
