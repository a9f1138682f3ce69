#pragma once

#include <map>
#include <optional>
#include <vector>

#include "schema/catalog/schema_hints.hpp"
#include "schema/catalog/table_planner.hpp"
#include "schema/model/position.hpp"

namespace penstock {

// A definition is empty where the source has no such table.
using definition_map = std::map<source_name, std::optional<source_table>>;

// Finds the definition that a table has at the replication position, although SHOW CREATE TABLE gives only the latest.
// A definition is read together with the binlog's end, its high watermark. It is accepted once replication has reached
// that position with no DDL on the table in between.
class definition_tracker {
 public:
  explicit definition_tracker(catalog_editor& editor) : editor_(editor) {}

  // The tables that need a definition and have no valid candidate.
  [[nodiscard]] std::vector<source_name> list_missing_definitions() const;
  // Also tracks the cascade parents that these definitions name.
  void add_definitions(const definition_map& definitions, binlog_coordinate high_watermark);
  // The next position after `current` at which a definition may become acceptable.
  [[nodiscard]] std::optional<binlog_coordinate> get_next_high_watermark(binlog_coordinate current) const;

  [[nodiscard]] bool has_ready_definitions(binlog_coordinate current) const;
  // Accepts the definitions that are valid at `current`, for tables that can be loaded now, and maps their target
  // tables. Returns the selected ones, which are still pending. Throws user_error.
  std::set<object_id> accept_definitions(table_planner& tables, binlog_coordinate current, const schema_hints& hints);

 private:
  struct candidate {
    std::optional<source_table> definition;
    binlog_coordinate high_watermark;
    std::uint64_t entry_version = 0;
  };

  [[nodiscard]] bool has_valid_candidate(object_id id) const;
  [[nodiscard]] bool is_ready_without_load(object_id id, binlog_coordinate current) const;
  [[nodiscard]] std::set<object_id> find_loadable_tables(binlog_coordinate current) const;
  void set_definition(object_id id, source_table definition, const schema_hints& hints);

  catalog_editor& editor_;
  std::map<object_id, candidate> candidates_;
};

}  // namespace penstock
