#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "schema/catalog/pipeline_record.hpp"
#include "schema/postgres/ddl_statements.hpp"

namespace penstock {

// The rows of one shard, of all shards with a prefix, or, without a column, all rows.
struct shard_filter {
  std::string column;
  std::string value;
  bool is_prefix = false;

  [[nodiscard]] bool matches_all_rows() const { return column.empty(); }
  [[nodiscard]] std::string to_sql() const;
};

// Changes to the target's schema and rows. A `target_table` member is the applied schema before the operation.
namespace operation {

struct create_schema {
  std::string name;
};
struct create_table {
  target_table table;  // its indexes are not created
};
struct drop_table {
  target_name table;
};
struct alter_table {
  target_table from;
  target_table to;
  existing_row_info rows;
};
struct rename_columns {
  target_table table;
  std::map<std::string, std::string> renames;
};
struct drop_column {
  target_table table;
  std::string column;
};
struct cast_text_column {
  target_table table;
  std::string column;
  target_type type;
};
// Of a table, an index or a sequence.
struct rename_relation {
  target_name relation;
  std::string new_name;
  target_name table;  // that has the index or sequence, or is the relation itself
  bool if_exists = false;
};
struct set_schema {
  target_name table;
  std::string schema;
};
// Recreates the table with its rows, so that its dropped columns stop counting towards the column limit.
struct compact_table {
  target_table table;
};
struct delete_rows {
  target_name table;
  shard_filter filter;
  std::string condition;  // an SQL condition that the rows must also match; empty for none
};
struct update_rows {
  target_name table;
  std::map<std::string, std::string> values;  // from a column name to an SQL expression
  shard_filter filter;
};
struct drop_views {
  target_name table;  // that they read
  std::vector<target_name> views;
};
struct create_index {
  target_name table;
  target_index index;
};
// The first write to a preexisting table.
struct adopt_table {
  target_name table;
  std::vector<suspended_constraint> constraints;  // to drop or disable
};
// Before a table gives up its name, and after one has taken a name: the user's objects stay with the name.
struct record_name_references {
  target_table table;
};
struct restore_name_references {
  target_name table;
};

}  // namespace operation

using target_operation =
    std::variant<operation::create_schema, operation::create_table, operation::drop_table, operation::alter_table,
                 operation::rename_columns, operation::drop_column, operation::cast_text_column,
                 operation::rename_relation, operation::set_schema, operation::compact_table, operation::delete_rows,
                 operation::update_rows, operation::drop_views, operation::create_index, operation::adopt_table,
                 operation::record_name_references, operation::restore_name_references>;

// A record in the backlog of a deferral: operations to execute, or the entries that the following row changes need.
struct deferred_edit {
  std::vector<target_operation> operations;
  std::optional<task_definition> definition;
  std::set<table_id> table_ids;  // whose previous entries it replaces
  std::vector<source_table_entry> sources;
  std::vector<target_table_entry> targets;
};

// A line for the log.
struct catalog_notice {
  std::string text;
  bool is_warning = false;
  std::optional<source_name> reloaded_table;  // if `text` gives the cause of its reload
};

// The result of planning. `sync` executes it in the transaction that also commits the checkpoint; `plan` and `check`
// discard it. The pointers are valid until the editor next changes.
struct catalog_edit {
  std::vector<load_id> canceled_loads;
  std::vector<load_id> completed_loads;
  std::vector<std::pair<load_id, load_id>> merged_deferrals;  // the first into the second
  std::vector<target_operation> operations;
  // The schema that each changed table has after the operations; empty if it is no longer tracked.
  std::map<target_name, std::optional<target_table>> applied_schemas;

  const pipeline_record* record = nullptr;  // null if it is unchanged
  std::vector<const source_table_entry*> updated_sources;
  std::vector<const target_table_entry*> updated_targets;
  std::vector<object_id> erased_sources;
  std::vector<table_id> erased_targets;

  std::set<object_id> redefined_sources;     // to pass to narrow_referencing_columns after the operations
  std::set<std::string> required_databases;  // other target databases, each of which needs a pipeline
  std::vector<catalog_notice> notices;
};

}  // namespace penstock
