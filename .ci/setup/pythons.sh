# The oldest and the newest Python that the agent supports.
LOOPTOP_TEST_PYTHONS=
for version in 3.10 3.14; do
  python=$TOOLS/python-$version/bin/python
  [ -x "$python" ] || micromamba create -q -y -p "$TOOLS/python-$version" -c conda-forge "python=$version" pip
  "$python" -c 'import uvloop' 2>/dev/null || "$python" -m pip install -q --root-user-action=ignore uvloop
  LOOPTOP_TEST_PYTHONS=$LOOPTOP_TEST_PYTHONS:$python
done
export LOOPTOP_TEST_PYTHONS
