"""Sets up a server process: its socket, log, start-up checks and local mode."""
