"""The core's tool schemas as LlamaIndex tools."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from llama_index.core.tools import FunctionTool, ToolMetadata


@dataclass
class _Metadata(ToolMetadata):
    """The core's schema as it is: one made by pydantic would cost more tokens on every call."""

    parameters: dict[str, Any] = field(default_factory=dict)

    def get_parameters_dict(self) -> dict[str, Any]:
        return dict(self.parameters)


async def _never_run() -> str:
    raise NotImplementedError("a call to a stand-in is translated before the agent sees it")


def tool_from(schema: dict[str, Any], run: Callable[..., Awaitable[str]] = _never_run) -> FunctionTool:
    metadata = _Metadata(schema["description"], schema["name"], parameters=schema["parameters"])
    return FunctionTool(async_fn=run, metadata=metadata)
