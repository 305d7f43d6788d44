"""Steps a second through `opsgym.make`, beside the last release: python -m benchmarks.in_process [ENV ...] [--profile]

Each version runs in its own process, and they take turns. Each plays the actions that its own reference policy chose
beforehand, so resets are timed and no policy is. The clock is CPU time, and each figure is the median of the rounds.
"""
