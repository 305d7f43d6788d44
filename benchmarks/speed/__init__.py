"""The deployed stack beside OpenEnv's own server: make bench [ARGS="rates alone"]"""
