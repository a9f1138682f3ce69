#pragma once

#include <span>
#include <string>
#include <vector>

#include "schema/postgres/table_mapper.hpp"

namespace penstock {

struct index_options {
  bool uses_hashed_indexes = false;  // a value has exceeded the index entry size limit: hash wide parts
  bool only_key_is_unique = false;
};

// Returns the indexes of `table`, under their source names. An index is unique only if it is unique in every shard.
std::vector<target_index> map_indexes(std::span<const source_table_entry* const> source_entries,
                                      const target_table& table, const mapping_context& context, index_options options,
                                      std::vector<std::string>& skipped_objects);

// A unique key that ignores letter case on the source.
struct case_insensitive_key {
  struct part {
    std::string sql;
    // The shards' case-insensitive character sets and collations. Empty for a part that is compared exactly.
    std::vector<column_type> source_types;
    bool is_hashed = false;
  };

  target_index base_index;  // the case-sensitive index of the table's model
  std::vector<part> parts;
  bool replaces_base_index = false;  // an index on prefixes serves no query, foreign key or ON CONFLICT column list
  std::string description;
};

// The keys that `collation: unique` applies to. Appends to `skipped_objects` those whose shards disagree.
std::vector<case_insensitive_key> map_case_insensitive_keys(std::span<const source_table_entry* const> source_entries,
                                                            const target_table_entry& table,
                                                            const mapping_context& context,
                                                            std::vector<std::string>& skipped_objects);

// For a task that does not replicate index DDL: `table` gets the indexes of `previous` whose columns it still has, and
// keeps only its primary key. An index that the source no longer enforces becomes non-unique.
void keep_previous_indexes(const target_table& previous, target_table& table);

}  // namespace penstock
