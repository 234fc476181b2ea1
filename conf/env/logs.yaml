# Your logs. Needs env.path: a CSV, TSV, Parquet or DSRL file, or a folder.
_target_: rl.logs.source.Logs
