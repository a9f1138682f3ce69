#pragma once

#include <set>

#include "tests/support/servers.hpp"

// Compares the source and the target by each server's text output, independently of penstock's value conversion.
namespace penstock::testing {

// Returns names in the form schema.table.
std::set<std::string> list_target_tables(const servers& pair);

// Both return the first difference in columns or rows, or "".
std::string find_query_difference(const servers& pair, const std::string& select, const std::string& target_table);
std::string find_source_difference(const servers& pair);

// Returns the columns, defaults, comments and indexes of schema public, one per line.
std::string list_target_definitions(const servers& pair, const std::string& database);

}  // namespace penstock::testing
