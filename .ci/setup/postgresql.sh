# Tests exhaust a pool of connections to a real server. Debian keeps its programs off the PATH.
compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || need initdb postgresql
