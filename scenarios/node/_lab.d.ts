type Lab = import("../../tui/looptop_agent/node/lab").Lab;
