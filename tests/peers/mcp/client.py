"""The official Python client: makes one call through the server that it is given, and prints the result."""

import asyncio
import json
import sys

from mcp import Client, StdioServerParameters


async def main():
    call, command, *args = sys.argv[1:]
    async with Client(StdioServerParameters(command=command, args=args)) as client:
        await client.list_tools()
        result = await client.call_tool(**json.loads(call))
        print(result.model_dump_json(by_alias=True))


asyncio.run(main())
