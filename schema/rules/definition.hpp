#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

// A task file's settings, except the server URLs. They contain no secret, and are stored with the task.
namespace penstock {

enum class dml_kind : std::uint8_t { insert, update, remove };
enum class ddl_kind : std::uint8_t { create_table, alter_table, rename_table, truncate_table, drop_table, index, view };
enum class phase : std::uint8_t { schema, copy, incremental };
enum class existing_rows_policy : std::uint8_t { stop, replace, keep };
// For a column with a case-insensitive collation: whether its unique keys ignore letter case after finalization.
enum class collation_policy : std::uint8_t { unique, binary };

struct column_rule {
  bool drop = false;
  std::string name;
  std::string type;
  std::optional<collation_policy> collation;

  bool operator==(const column_rule&) const = default;
};

// Keyed by lower-case column name. The rule for "*" applies to all unlisted columns.
using column_rules = std::map<std::string, column_rule>;
// Maps a source type ("tinyint(1)", "int unsigned", "datetime") to a target type.
using type_rules = std::map<std::string, std::string>;

// Settings that a table inherits from its database, and a database from the task.
struct inherited_settings {
  std::optional<std::string> mapping;
  std::optional<std::set<dml_kind>> dml;
  std::optional<std::set<ddl_kind>> ddl;
  type_rules types;
  std::optional<collation_policy> collation;

  bool operator==(const inherited_settings&) const = default;
};

struct object_entry {
  std::string pattern;  // "db" or "db.table"
  inherited_settings inherited;
  std::optional<std::string> where;
  column_rules columns;

  bool operator==(const object_entry&) const = default;
};

// The settings that select tables, rows and columns, and map them to the target.
struct task_definition {
  std::string source_database;  // from the URLs; either may be empty
  std::string target_database;
  std::vector<std::string> include;
  std::vector<std::string> exclude;
  inherited_settings inherited;
  std::vector<object_entry> objects;
  std::set<phase> phases{phase::schema, phase::copy, phase::incremental};
  std::string start;
  bool lower_names = false;
  std::string shard_column = "_shard";  // empty disables the column
  std::string shard_prefix;
  existing_rows_policy existing_rows = existing_rows_policy::stop;
  bool zero_dates_as_null = false;

  bool operator==(const task_definition&) const = default;
  [[nodiscard]] bool has(phase queried_phase) const { return phases.contains(queried_phase); }
};

// Settings that can change during a run without affecting any table.
struct task_tuning {
  bool stop_at_unfit_values = false;
  std::uint32_t workers = 0;  // 0 derives the count from the number of CPUs
  std::uint64_t rows_per_second = 0;
  std::uint64_t bytes_per_second = 0;

  bool operator==(const task_tuning&) const = default;
};

}  // namespace penstock
