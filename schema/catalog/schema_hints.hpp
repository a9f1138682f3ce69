#pragma once

#include <set>
#include <string>
#include <utility>

#include "schema/model/names.hpp"

namespace penstock {

// Schema changes that row values have turned out to need.
struct schema_hints {
  std::set<std::pair<source_name, std::string>> widened_columns;  // with a value beyond bigint; names in lower case
  std::set<target_name> uses_hashed_indexes;                      // with a value too long for an index entry
};

}  // namespace penstock
