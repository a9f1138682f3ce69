#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "schema/catalog/catalog.hpp"
#include "schema/translate/sql_class.hpp"

namespace penstock {

struct view_column {
  std::string source;
  std::string target;
  sql_class kind = sql_class::other;
  bool is_unordered = false;  // a GROUP_CONCAT without ORDER BY
};

struct view_record {
  source_name source;
  target_name target;
  std::string definition;       // the source's CREATE VIEW
  std::string sql;              // empty unless the view exists on the target
  std::string problem;          // why it is not migrated
  std::set<target_name> reads;  // tables and views, also through other views
  std::vector<view_column> columns;
  std::vector<std::string> grants;  // GRANT statements to run when it is recreated
};

// See deferral_planner.hpp.
struct deferral {
  load_id load{};
  std::set<target_name> names;  // of the tables, indexes, sequences and views that its backlog uses
  std::set<table_id> tables;
};

// The part of a pipeline's state that belongs to no single table. There is one for each task and target database.
struct pipeline_record {
  task_definition definition;
  std::uint64_t definition_number = 0;
  std::uint64_t last_reload = 0;
  std::set<object_id> modified;      // the source tables that `definition` added or changed
  bool has_loaded_modified = false;  // they have all been streaming, so a later failure is not the modification's
  std::set<table_id> added_tables;   // the target tables that were created for them
  std::map<std::string, std::string> database_collations;
  std::set<std::string> created_schemas;
  std::vector<view_record> views;
  bool views_are_current = false;
  // The other target databases that the rules have chosen for a table or view so far. Absent in format 1.
  std::optional<std::set<std::string>> other_databases;
  std::vector<deferral> deferrals;
};

}  // namespace penstock
