"""Each command's flags and help. A command imports heavy packages only when it runs, to keep `--help` quick."""
