#pragma once

#include "schema/plan/routing_table.hpp"

namespace penstock {

// Sets the members of `link` that describe how a change of its child columns affects the generated columns and the
// filter of `child`.
void analyze_dependencies(cascade_link& link, const table_plan& child, const dialect& server);

}  // namespace penstock
