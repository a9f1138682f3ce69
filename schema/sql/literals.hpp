#pragma once

#include <string>

#include "schema/model/source_table.hpp"
#include "schema/values/value.hpp"

namespace penstock {

// A MySQL literal that equals a column of `type` exactly when the column holds `input`. ENUM and SET use the number.
std::string format_mysql_literal(const value& input, const column_type& type);
// A MySQL expression with this value and, as far as CAST allows, this type. ENUM and SET use the text.
std::string format_mysql_typed_value(const value& input, const column_type& type);
// The string expression `sql`, converted to a column's character set and collation.
std::string format_mysql_collation_cast(std::string_view sql, const column_type& type);
// UTF-8 text, converted to a column's character set and collation.
std::string format_mysql_collated_text(std::string_view utf8, const column_type& type);

}  // namespace penstock
