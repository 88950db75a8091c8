need gdb gdb
