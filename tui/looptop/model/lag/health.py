from looptop.model.lag.view import Figures, Health

SLOW_P99_MS = 10
SLOW_ELU = 0.9
DEGRADED_MAX_MS = 100


def judge_health(recent: Figures, stalled: bool) -> Health:
    if stalled:
        return Health.BLOCKED
    if recent.lag and recent.lag.max >= DEGRADED_MAX_MS:
        return Health.DEGRADED
    if (recent.lag and recent.lag.p99 >= SLOW_P99_MS) or (recent.elu or 0) > SLOW_ELU:
        return Health.SLOW
    return Health.OK


def severity(health: Health) -> int:
    return list(Health).index(health)
