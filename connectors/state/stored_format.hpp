#pragma once

#include <string>

#include "connectors/state/records.hpp"

// The JSON form of the records in `_penstock`. stored_format.cpp maps each member to its key.
namespace penstock::state {

// Defined for the records of records.hpp, the catalog's entries, target_table and lists of strings.
template <class record>
std::string to_json(const record& item);
// Throws user_error if `text` is not such a record.
template <class record>
record from_json(const std::string& text);

std::string to_text(modification_status status);
std::string to_text(table_state state);

}  // namespace penstock::state
