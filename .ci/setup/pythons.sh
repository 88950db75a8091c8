# The Pythons that the agent is tested in, each with uvloop.
install_python() {
  local python=$TOOLS/python-$1/bin/python
  [ -x "$python" ] || micromamba create -q -y -p "$TOOLS/python-$1" -c conda-forge "$2" pip
  "$python" -c 'import uvloop' 2>/dev/null || "$python" -m pip install -q --root-user-action=ignore uvloop
}
install_python 3.10 python=3.10
install_python 3.12 python=3.12
install_python 3.13 python=3.13
install_python 3.14 python=3.14
install_python 3.14t python-freethreading=3.14
install_python 3.15 python=3.15
export LOOPTOP_TEST_PYTHONS=$TOOLS/python-3.10/bin/python:$TOOLS/python-3.14/bin/python
# Only the few tests that want every version use these.
export LOOPTOP_TEST_MORE_PYTHONS=$TOOLS/python-3.12/bin/python:$TOOLS/python-3.13/bin/python
LOOPTOP_TEST_MORE_PYTHONS+=:$TOOLS/python-3.14t/bin/python:$TOOLS/python-3.15/bin/python
