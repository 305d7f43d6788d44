"""Questions, pages and exports on a large history, through the gateway: python -m benchmarks.history

It starts two of the deployments that the tests use, one with a tenth of the episodes, and asks them in turn. It needs
Linux, and about 13 GB of disk.
"""
