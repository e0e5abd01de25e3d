"""A server that speaks the 2026-07-28 revision."""

from mcp.server.mcpserver import MCPServer

server = MCPServer("shop")


@server.tool()
def refund(amount: int) -> str:
    return f"refunded {amount}"


server.run()
