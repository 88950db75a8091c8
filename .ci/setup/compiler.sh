# A test builds a small library that moves the wall clock of one process.
need gcc gcc
[ -e /usr/include/time.h ] || need libc6-dev libc6-dev
