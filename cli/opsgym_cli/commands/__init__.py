"""The commands. Each imports the heavy packages only when it runs, so that `--help` stays quick."""
