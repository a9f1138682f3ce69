#pragma once

#include <string>
#include <vector>

#include "schema/catalog/catalog.hpp"
#include "schema/postgres/ddl_statements.hpp"
#include "schema/postgres/table_mapper.hpp"

// The sequence values, constraints and triggers that finalization adds once no more changes will be applied.
namespace penstock {

// Sets each sequence that the column uses, so that it returns `next_value` or a value above every row. A sequence moves
// backward only if it is not `is_shared`, has returned no value, and has not been set with `is_final`.
std::string advance_sequence(const target_name& table, const std::string& column, std::uint64_t next_value,
                             bool is_shared, bool is_final = false);
// For an AUTO_INCREMENT column that cannot be an identity column. Does nothing if the column owns a sequence.
std::string create_owned_sequence(const target_name& table, const std::string& column, const std::string& sequence);

enum class constraint_kind : std::uint8_t { foreign_key, check, unique };

struct post_data_constraint {
  constraint_kind kind = constraint_kind::foreign_key;
  std::string name;
  std::string definition;
  std::string description;          // its source text and table, for reports
  std::string orphan_count_query;   // of a foreign key: counts the rows that have no parent row
  bool ignores_case = false;        // of a foreign key: the source matches its values case-insensitively
  std::string fallback_definition;  // of a CHECK: used if existing rows violate `definition`
};

struct post_data_objects {
  std::vector<post_data_constraint> constraints;
  statements trigger_statements;  // idempotent
  std::vector<std::string> skipped_objects;
};

// For a table that penstock has created. Uses only `task`, `server` and `find_object` of the context.
post_data_objects build_post_data_objects(const target_table_entry& table,
                                          std::span<const source_table_entry* const> source_entries,
                                          const catalog& tables, const mapping_context& context);

// The function of the trigger that maintains generated and ON UPDATE columns.
target_name get_trigger_function_name(const target_name& table);

}  // namespace penstock
