#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "schema/catalog/catalog.hpp"

namespace penstock {

// All that planners read from the servers. The results do not reflect the operations of the edit being planned.
// The defaults describe two empty servers.
struct catalog_lookups {
  using relation_names = std::map<std::string, bool>;  // true for a table

  // The relations and types of a schema; empty if the schema does not exist.
  std::function<std::optional<relation_names>(const std::string& schema)> list_relations = [](const std::string&) {
    return std::nullopt;
  };
  std::function<target_table(const target_name&)> read_table = [](const target_name& name) {
    return target_table{.name = name};
  };
  // The schema that penstock last gave the table.
  std::function<std::optional<target_table>(const target_name&)> read_applied_schema = [](const target_name&) {
    return std::nullopt;
  };
  // Another task's entry for the table.
  std::function<std::optional<target_table_entry>(const target_name&)> find_shared_table = [](const target_name&) {
    return std::nullopt;
  };
  // Both return zero if the table does not exist. The count includes dropped columns.
  std::function<std::uint32_t(const target_name&)> get_oid = [](const target_name&) { return 0U; };
  std::function<std::size_t(const target_name&)> count_attributes = [](const target_name&) { return 0UZ; };
  std::function<bool(const target_name&, const std::string& condition)> has_rows =
      [](const target_name&, const std::string&) { return false; };
  // Whether a value of one of these target columns is recorded as substituted.
  std::function<bool(const source_name&, const std::vector<std::string>& columns)> has_substituted_values =
      [](const source_name&, const std::vector<std::string>&) { return false; };
  // The foreign keys from and to the table, and its enabled triggers.
  std::function<std::vector<suspended_constraint>(const target_name&)> list_constraints_and_triggers =
      [](const target_name&) { return std::vector<suspended_constraint>(); };
  // As GRANT statements.
  std::function<std::vector<std::string>(const target_name&)> list_grants = [](const target_name&) {
    return std::vector<std::string>();
  };
  std::function<bool(const source_name&)> has_source_table = [](const source_name&) { return false; };

  // These two keep later lookups valid until the edit commits. The first blocks tasks that create the same tables; the
  // second returns when no worker is writing for the load.
  std::function<void()> lock_table_creation = [] {};
  std::function<void(load_id)> stop_load = [](load_id) {};
};

}  // namespace penstock
