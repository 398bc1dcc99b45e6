"""`go test -json`: every line of `go test -v`, each wrapped in an event."""

import json


def printed(text: str) -> str | None:
    """The lines inside the events, and any between them, or None if the text is something else."""
    if not (text.startswith(('{"Time":', '{"ImportPath":')) and '"Action":"' in text[:500]):
        return None
    lines = []
    for line in text.splitlines(keepends=True):
        try:
            event = json.loads(line)
        except (ValueError, RecursionError):
            event = None
        match event:
            case {"Action": str(), "Output": str(output)}:
                lines.append(output)
            case {"Action": "start" | "run" | "pause" | "cont" | "pass" | "skip"}:
                pass
            case {"Action": "fail", "Test": str(test)} if any(f"--- FAIL: {test} " in seen for seen in lines[-50:]):
                pass
            case _:
                lines.append(line)
    return "".join(lines)
