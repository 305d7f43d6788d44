"""Live episodes: the one path by which REST, OpenEnv and MCP start, step and end them."""
