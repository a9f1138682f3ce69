#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "schema/catalog/catalog.hpp"
#include "schema/translate/translator.hpp"

namespace penstock {

struct mapping_context {
  const task_definition& task;
  const dialect& server;
  const target_features& features;
  // Whether another table's model, or any other object on the target, uses this name.
  std::function<bool(const target_name&)> is_taken;
  // Returns the tracked source table with that name, or null.
  std::function<const source_table_entry*(const source_name&)> find_object;
};

// The target name of each source column; empty for a dropped column. Throws usage_error if two names are equal.
std::vector<std::string> get_target_column_names(const source_table_entry& source_entry, const task_definition& task);
// The value of the shard column in the rows of source table `name`.
std::string get_shard_value(const source_name& name, const task_definition& task);
// Resolves the columns of `source_entry` to those of `table`, each prefixed by `qualifier`.
translation_scope create_column_scope(const source_table_entry& source_entry, const target_table& table,
                                      const task_definition& task, std::string qualifier = "");

// Sets the model, notes and skipped objects of `table` from `source_entries`, which must not be empty. Some settings
// keep columns and indexes of the previous model. Throws usage_error if the sources cannot be merged.
void map_table_schema(target_table_entry& table, std::span<const source_table_entry* const> source_entries,
                      const mapping_context& context);

}  // namespace penstock
