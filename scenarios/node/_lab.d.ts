type Lab = import("../../tui/looptop_agent/node/lab").Lab;
type Scenario = (lab: Lab, parameters: Record<string, number>) => Promise<any>;
type Handler = (n: number) => Promise<void>;
