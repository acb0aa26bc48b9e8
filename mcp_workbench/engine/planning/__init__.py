"""What a suite runs of its files: the selection, the shard, and what failed last."""
