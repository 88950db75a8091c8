"""The protocol, the sockets, the history and the readers."""
