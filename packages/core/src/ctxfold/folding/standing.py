"""Old steps that a fold spares: small ones that nothing has superseded."""

from collections.abc import Mapping

from ctxfold.transcript.transcript import Transcript

_SMALL = 600  # tokens
_LOOK_BACK = 300  # steps


def standing_steps(transcript: Transcript, sizes: Mapping[int, int], allowance: int) -> set[int]:
    """Of the steps in `sizes`, the last change to each file and the last run of each command, within an allowance.

    They say where things stand, and cost little more than their notes would.
    """
    latest: dict[str, int] = {}
    uses: dict[str, int] = {}
    for step in transcript.steps[-_LOOK_BACK:]:
        for exchange in step.exchanges:
            if exchange.kind == "edit" and not exchange.failed:
                subjects = exchange.paths
            else:
                # Commands that differ only in the text below their first line, as commits do, are one command.
                subjects = (exchange.command.partition("\n")[0],) if exchange.kind == "run" and exchange.command else ()
            for subject in subjects:
                uses[subject] = uses.get(subject, 0) + (2 if exchange.kind == "edit" else 1)
                latest[subject] = step.number
    worth: dict[int, float] = {}
    for subject, number in latest.items():
        if sizes.get(number, _SMALL + 1) <= _SMALL and uses[subject] > 1:
            worth[number] = worth.get(number, 0) + uses[subject] ** 0.5 / (len(transcript.steps) - number + 40)
    spared = set()
    for number in sorted(worth, key=lambda number: -worth[number] / sizes[number]):
        if sizes[number] <= allowance:
            allowance -= sizes[number]
            spared.add(number)
    return spared
