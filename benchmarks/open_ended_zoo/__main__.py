"""sway's verdicts on open-ended fine-tunes whose truth is known. README.md has the method."""

from pathlib import Path

from benchmarks.open_ended_zoo import judging, making, peer, summary
from benchmarks.shared.steps import Steps, parser_for

_STAGES = ("make", "judge", "inspect", "summary")


def main() -> None:
    parser = parser_for(__doc__, "zoo")
    parser.add_argument("--only", choices=_STAGES, help="run this stage alone")
    parser.add_argument(
        "--inspect",
        type=Path,
        default=Path(".venv-inspect"),
        help="an environment that has inspect_ai",
    )
    options = parser.parse_args()
    steps, stages = Steps(options.work), [options.only] if options.only else _STAGES
    commit = judging.commit_of() if "judge" in stages else None
    if "make" in stages:
        making.make(steps, options.data)
    if "judge" in stages:
        judging.judge(steps, commit)
    if "inspect" in stages:
        peer.score(steps, options.data, options.inspect)
    if "summary" in stages:
        print(summary.summarise(steps))


if __name__ == "__main__":
    main()
