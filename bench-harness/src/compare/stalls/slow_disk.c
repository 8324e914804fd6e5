/* Preloaded into a server: while its folder has a file named slow-disk, each sync takes 2 s more. */
#include <sys/syscall.h>
#include <unistd.h>

static int slowly(long call, int descriptor) {
    if (access("slow-disk", F_OK) == 0) sleep(2);
    return syscall(call, descriptor);
}

int fsync(int descriptor) { return slowly(SYS_fsync, descriptor); }
int fdatasync(int descriptor) { return slowly(SYS_fdatasync, descriptor); }
