"""What runs between two model turns: functions, the files tools and MCP servers."""
