#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "schema/model/dialect.hpp"
#include "schema/model/source_table.hpp"
#include "schema/rules/definition.hpp"
#include "schema/rules/mapping.hpp"
#include "schema/rules/pattern.hpp"

namespace penstock {

// The effective settings of one table or view.
struct object_settings {
  std::string database;
  target_name target;
  std::string where;
  std::set<dml_kind> dml{dml_kind::insert, dml_kind::update, dml_kind::remove};
  std::set<ddl_kind> ddl{
      ddl_kind::create_table, ddl_kind::alter_table, ddl_kind::rename_table, ddl_kind::truncate_table,
      ddl_kind::drop_table,   ddl_kind::index,       ddl_kind::view};
  type_rules types;
  column_rules columns;
  collation_policy collation = collation_policy::unique;

  bool operator==(const object_settings&) const = default;
  [[nodiscard]] bool applies(dml_kind kind) const { return dml.contains(kind); }
  [[nodiscard]] bool applies(ddl_kind kind) const { return ddl.contains(kind); }
  [[nodiscard]] bool applies_all_dml() const { return dml.size() == 3; }
  [[nodiscard]] bool ignores_deletes() const { return !applies(dml_kind::remove); }
  [[nodiscard]] column_rule get_column_rule(std::string_view column) const;
  [[nodiscard]] collation_policy get_collation_policy(std::string_view column) const;
  // Whether `other` differs at most in `collation` settings, which affect only finalization.
  [[nodiscard]] bool is_equal_ignoring_collation(const object_settings& other) const;
};

// A task's compiled rules. The catalog, row events and DDL all use this matcher.
class selection {
 public:
  // Throws usage_error.
  selection(task_definition definition, bool ignore_case);

  [[nodiscard]] bool selects(const source_name& name) const;
  // The table that `name` would replace if it were a shadow table of gh-ost or pt-online-schema-change. Empty if it is
  // not named like one, or if an include rule names it literally.
  [[nodiscard]] std::optional<source_name> find_shadowed_table(const source_name& name) const;
  [[nodiscard]] bool may_select_from(const std::string& database) const;
  // Entries that match `former_names` also apply, except for the target name. Throws usage_error.
  [[nodiscard]] object_settings get_settings(const source_name& name,
                                             std::span<const source_name> former_names = {}) const;

  // Throws usage_error for a literal rule or object that matches no existing name, unless the previous definition
  // had it too.
  // Returns a warning for each such pattern.
  [[nodiscard]] std::vector<std::string> check_matches(std::span<const source_name> existing_names,
                                                       const task_definition* previous) const;
  // Throws usage_error for a column rule that matches no column, with the same exemption.
  void check_columns(std::span<const source_table* const> tables, const task_definition* previous) const;

  [[nodiscard]] const task_definition& get_definition() const { return definition_; }

 private:
  struct entry {
    rule pattern;
    std::optional<mapping> target_mapping;
    std::size_t definition_index;  // index into definition_.objects
  };

  [[nodiscard]] std::vector<std::string> get_target_parts(const source_name& name) const;

  task_definition definition_;
  std::vector<rule> include_;
  std::vector<rule> exclude_;
  std::optional<mapping> mapping_;
  std::vector<entry> entries_;  // databases first, then tables
  bool ignore_case_;
};

// Returns the target database that stores the task record, which lists the task's other databases.
std::string get_state_database(const task_definition& definition);

// Returns the original table if `table` is named like a shadow table of gh-ost or pt-online-schema-change.
std::optional<std::string> find_online_ddl_original(const std::string& table);

}  // namespace penstock
