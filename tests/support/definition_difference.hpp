#pragma once

#include <string>

#include "schema/model/source_table.hpp"

namespace penstock::testing {

// Describes how `tracked` differs from `actual`; empty if it does not. Ignores the text of expressions and the
// spelling of defaults, which the server normalizes.
std::string find_definition_difference(const source_table& tracked, const source_table& actual);

}  // namespace penstock::testing
