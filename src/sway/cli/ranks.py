"""Commands under `torchrun` or `accelerate launch`."""

import contextlib
import functools
from collections.abc import Callable
from typing import ParamSpec

from sway.backends.team import RankLost, Team, joined_team

P = ParamSpec("P")


def led_by_rank_zero(function: Callable[P, int | None]) -> Callable[P, int | None]:
    """Only rank 0 runs the command. The others take their share of its batches."""

    @functools.wraps(function)
    def wrapper(*arguments: P.args, **options: P.kwargs) -> int | None:
        with joined_team() as team:
            if team.rank:
                from sway.runner.host import Host

                Host().serve(team)
                return None
            Team.current, code = team, None
            try:
                code = function(*arguments, **options)
                return code
            finally:
                Team.current = None
                # After a signal the others may be in mid-exchange; closing the group ends them.
                if (code or 0) < 128:
                    with contextlib.suppress(RankLost):
                        team.broadcast(None)

    return wrapper
