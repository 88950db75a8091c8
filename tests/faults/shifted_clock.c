// For LD_PRELOAD: moves the wall clock by as many hours as the file $SHIFT_FILE has bytes, less twelve.
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *now) {
  struct stat file;
  int result = syscall(SYS_clock_gettime, clock, now);
  const char *path = clock == CLOCK_REALTIME ? getenv("SHIFT_FILE") : NULL;
  if (path && stat(path, &file) == 0) now->tv_sec += (file.st_size - 12) * 3600;
  return result;
}

int gettimeofday(struct timeval *now, void *zone) {
  struct timespec exact;
  clock_gettime(CLOCK_REALTIME, &exact);
  *now = (struct timeval){exact.tv_sec, exact.tv_nsec / 1000};
  return 0;
}
