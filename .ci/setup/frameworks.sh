# The Python servers and frameworks whose routes the slow tests check.
make .venv/ready-dev
.venv/bin/pip install --quiet --editable '.[dev,frameworks]'
# Its insides differ from the newest's.
export LOOPTOP_TEST_OLD_GRANIAN=$TOOLS/granian-1.6
[ -d "$LOOPTOP_TEST_OLD_GRANIAN" ] || .venv/bin/pip install --quiet --no-deps --target "$LOOPTOP_TEST_OLD_GRANIAN" 'granian==1.6.*'
