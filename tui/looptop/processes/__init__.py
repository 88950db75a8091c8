"""What runs on this machine: processes, their interpreters, their sockets and their trees. It only reads."""
