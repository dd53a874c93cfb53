from sway.cli.command import command
from sway.cli.flags import RunFlags, SuiteFlags
from sway.cli.ranks import led_by_rank_zero


@command
@led_by_rank_zero
def run(chosen: SuiteFlags, flags: RunFlags) -> int | None:
    """Run a suite and report. Exits 0 whatever the verdicts; see `gate`."""
    from sway.cli.execution import describe, execute, open_suite, parse_weights

    weights = parse_weights(chosen.weights)
    suite = open_suite(chosen)
    if chosen.dry_run:
        describe(suite, flags)
        return None
    return execute(suite, flags, weights)[1]
