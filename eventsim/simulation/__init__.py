"""Running a network on data: in memory, to a file, or in shards on a cluster."""
