#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "schema/plan/routing_table.hpp"
#include "sync/capture/source_schema.hpp"
#include "sync/runtime/task_connections.hpp"

namespace penstock {

enum class object_change : std::uint8_t { kept, added, changed, removed };

struct planned_object {
  std::string source;
  std::string target;  // database.schema.table
  std::string filter;
  object_change change = object_change::kept;
  bool is_view = false;
  bool is_merged = false;
  bool is_loaded = false;
  std::uint64_t rows = 0;  // both are the source's estimates
  std::uint64_t bytes = 0;
  std::string deletes;  // the rows and columns that the change deletes from the target, if any
};

struct database_preview {
  catalog tables;
  std::shared_ptr<const routing_table> routes;
};

// The target as the task file would make it, compared with the stored task.
struct task_preview {
  source_schema_snapshot source_schema;
  std::vector<planned_object> objects;
  std::map<std::string, database_preview> databases;
  std::vector<std::string> warnings;

  [[nodiscard]] std::set<std::string> list_database_names() const;
  // The DDL that creates all tables and indexes in an empty database.
  [[nodiscard]] std::vector<std::string> to_sql() const;
};

// Runs the planners that `sync` runs, and discards their edits. Throws the usage_error or precondition_error that
// `sync` would.
task_preview preview_task(task_connections& connections, bool follows_binlog);

}  // namespace penstock
