#pragma once

#include <vector>

#include "schema/ddl/table_change.hpp"

namespace penstock {

// Adds `added` to the indexes of `table` as the server does: drops implicit indexes that another index covers, names
// the unnamed, makes primary key columns NOT NULL, and sorts the result. Throws user_error if `added` does not fit
// the table.
void add_indexes(source_table& table, std::vector<source_index> added, const ddl_context& context);

// Call before dropping `key`: an index of unknown origin is recognized as implicit only by its foreign key.
void mark_implicit_index(source_table& table, const foreign_key& key);

}  // namespace penstock
