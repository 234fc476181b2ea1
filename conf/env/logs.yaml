# Needs env.path: a CSV, TSV, Parquet or DSRL file, a folder of tables, or a Minari folder.
_target_: rl.logs.source.Logs
