# Free-threaded Python 3.13, on which the agent must not read another thread's frames.
export LOOPTOP_TEST_PYTHON_313T=$TOOLS/python-3.13t/bin/python
[ -x "$LOOPTOP_TEST_PYTHON_313T" ] || micromamba create -q -y -p "$TOOLS/python-3.13t" -c conda-forge python-freethreading=3.13
