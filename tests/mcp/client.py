"""Uses `hive mcp` through the official Python SDK, and counts the tokens in its tool definitions."""

import asyncio
import json
import os
import sys

import jsonschema
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client
from tokenizers import Tokenizer

MOST_TOKENS = 1500


async def main(hive: str) -> None:
    server = StdioServerParameters(command=hive, args=["mcp", "--as", "python"], env=dict(os.environ))
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()
        listed = (await session.list_tools()).tools
        tools = [tool.model_dump(mode="json", by_alias=True, exclude_none=True) for tool in listed]
        for tool in tools:
            jsonschema.Draft202012Validator.check_schema(tool["inputSchema"])
        tokenizer = Tokenizer.from_file(os.path.join(sys.prefix, "tokenizer.json"))
        tokens = len(tokenizer.encode(json.dumps(tools, separators=(",", ":"))).ids)
        print(f"{len(tools)} tools in {tokens} GPT-2 tokens")
        assert tokens < MOST_TOKENS

        async def call(tool: str, **arguments) -> tuple[str, bool]:
            result = (await session.call_tool(tool, arguments)).model_dump(by_alias=True)
            return result["content"][0]["text"], bool(result["isError"])

        text, failed = await call("inbox", wait_seconds=30)
        assert "hello from the laptop" in text and not failed, text
        text, failed = await call("send", text="hello from Python")
        assert not failed, text
        text, failed = await call("send", text="x", to="@")
        assert failed and "@machine/worker" in text, text


asyncio.run(main(sys.argv[1]))
