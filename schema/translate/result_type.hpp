#pragma once

#include <string_view>

#include "schema/translate/typed_sql.hpp"

namespace penstock {

// Converts `alternatives` to the type that MySQL derives for a result that may be any of them, as of CASE, COALESCE or
// UNION. Returns that type, without SQL. Throws untranslatable_error.
typed_sql unify_alternatives(operand_list& alternatives);

// The cast, possibly empty, that gives every value of a type from unify_alternatives the same PostgreSQL type.
std::string_view get_uniform_cast(const typed_sql& type);

}  // namespace penstock
