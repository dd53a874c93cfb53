from sway.cli.command import command
from sway.cli.flags import AdapterFlag, SuiteFlags, SuitePath


@command
def validate(suite: SuitePath, adapter: AdapterFlag = None) -> None:
    """Check a suite, its data and its adapter's files. Loads no model."""
    from sway.cli.execution import describe, open_suite

    describe(open_suite(SuiteFlags(suite, adapter)))
