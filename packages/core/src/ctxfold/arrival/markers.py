"""How a gap names its original."""


def pointer(ref: str, tools: bool) -> str:
    """Where the model has no tool to call, a marker names none."""
    return f"ctx_decompress ref={ref}" if tools else f"ref {ref}"
