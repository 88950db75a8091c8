# Every Node.js that the agent supports, and one that is too old for it.
install_node() {
  [ -x "$TOOLS/node-$1/bin/node" ] || micromamba create -q -y -p "$TOOLS/node-$1" -c conda-forge "$2"
}
install_node 18 nodejs=18
install_node 22 nodejs=22
install_node 22.12 nodejs=22.12
install_node 24 nodejs=24
install_node newest nodejs
if [[ "$(node --version 2>/dev/null)" != v20.* ]]; then
  install_node 20 nodejs=20
  PATH=$TOOLS/node-20/bin:$PATH
fi
export LOOPTOP_TEST_NODES=$TOOLS/node-newest/bin/node LOOPTOP_TEST_OLD_NODE=$TOOLS/node-18/bin/node
# One in which an async hook makes a stack overflow fatal.
export LOOPTOP_TEST_FRAGILE_NODE=$TOOLS/node-22.12/bin/node
# Only the few tests that want every version use these.
export LOOPTOP_TEST_MORE_NODES=$TOOLS/node-22/bin/node:$TOOLS/node-24/bin/node
