#pragma once

#include <string>

#include "schema/sql/query.hpp"
#include "schema/translate/translator.hpp"

namespace penstock {

// An item of ORDER BY that sorts as MySQL does, with NULL as the lowest value.
std::string format_order_item(const typed_sql& value, bool descending);

// An aggregate or a window function of `block`. Throws untranslatable_error.
typed_sql translate_aggregate(const aggregate_call& call, const select_block& block, const translation_scope& scope,
                              const dialect& server);

}  // namespace penstock
