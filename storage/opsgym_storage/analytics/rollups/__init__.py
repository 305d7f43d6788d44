"""Running totals of the stored episodes, so that the usual questions about a large history need not read it.

Triggers log each change to an episode in the table `changes`, in the writer's own transaction. Writers only append
there, so they never wait for each other. One worker at a time folds the log into the rollups. A reader adds the
changes that are still in the log, so its answer is never out of date.
"""
