# A penstock task. Only source and target are required; the comments show defaults or examples.
# Next: penstock check FILE, then penstock migrate FILE or penstock sync FILE.
name: {name}
# Passwords are read from a variable in the URL, from ~/.my.cnf or ~/.pgpass, or at a prompt.
source: {source}
target: {target}

# include:                     # default: every table and view of the URL's database
#   - {db}.*
#   - {db}.events_*=audit.events
# exclude:
#   - {db}.tmp_*

# mapping: concat('sales.', SOURCE_OBJECT)
# dml: [insert, update, delete]
# ddl: [create_table, alter_table, rename_table, truncate_table, drop_table, index, view]
# types: {{"tinyint(1)": boolean}}
# collation: unique            # or binary, where unique keys become case-sensitive

# objects:
#   {db}.orders:
#     where: status <> 'draft'
#     columns:
#       card_number: {{drop: true}}
#       amt: {{name: amount, type: "numeric(12,2)"}}

# phases: [schema, copy, incremental]
# names: preserve              # or lower
# shard_column: _shard         # or none
# existing_rows: stop          # or replace, keep
# zero_dates: minus_infinity   # or set_null
# unfit_values: substitute     # or stop
# workers: 4                   # default: the CPU count, from 3 to 8
# limits: {{rows_per_second: 0, bytes_per_second: 0}}
# listen: 127.0.0.1:9480       # the console, /metrics and /healthz; default off
