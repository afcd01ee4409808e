"""Units of work: plan, shard workers, executors and commit."""
