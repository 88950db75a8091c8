# The Python servers and frameworks whose routes the slow tests check.
make .venv/ready-dev
.venv/bin/pip install --quiet --editable '.[dev,frameworks]'
