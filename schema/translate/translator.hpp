#pragma once

#include <functional>
#include <optional>

#include "schema/sql/expression.hpp"
#include "schema/translate/typed_sql.hpp"

namespace penstock {

// Translates the nodes that depend on the context, such as columns and subqueries. Returns nothing for any other node.
using translation_scope = std::function<std::optional<typed_sql>(const expression&)>;

// The PostgreSQL expression that returns what `server` returns for `node`. A decimal is not yet rounded to its display
// scale. Throws untranslatable_error.
typed_sql translate(const expression& node, const translation_scope& scope, const dialect& server);

}  // namespace penstock
