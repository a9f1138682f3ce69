#pragma once

#include <optional>
#include <string>
#include <vector>

#include "schema/plan/routing_table.hpp"
#include "sync/runtime/apply_session.hpp"

namespace penstock {

// Diagnoses a duplicate value in a unique index on `columns`. Returns an error if the rows may be two different source
// rows, so that overwriting one would lose it. `values` has the text of each column, or is empty if unknown.
std::optional<user_error> diagnose_unique_conflict(apply_session& session, const routing_table& routes,
                                                   const table_plan& plan, const std::vector<std::string>& columns,
                                                   const std::vector<std::string>& values);

}  // namespace penstock
