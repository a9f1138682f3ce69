#pragma once

#include <functional>
#include <optional>
#include <span>

#include "schema/model/source_table.hpp"
#include "schema/sql/expression.hpp"
#include "schema/values/value.hpp"

namespace penstock {

// Returns true, false, or nullopt for NULL. `row` has one value per source column.
using compiled_predicate = std::function<std::optional<bool>(std::span<const value> row)>;

// Returns an empty function unless `condition` consists only of AND, OR and NOT over comparisons of exact numbers or of
// dates. filter_differential_test.cpp compares those forms with the server.
compiled_predicate compile_predicate(const expression& condition, const source_table& table);

}  // namespace penstock
