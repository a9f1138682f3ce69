#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "schema/translate/typed_sql.hpp"

// MySQL's collations, as PostgreSQL expressions. They cover trailing spaces, letter case, the diacritics of Latin
// letters and the order of ASCII. Case mapping beyond Latin letters follows the locale of the target database.
namespace penstock {

enum class key_purpose : std::uint8_t {
  equality,
  ordering,
  pattern,  // LIKE, which compares character by character and does not ignore trailing spaces
};

// An expression that compares, for `purpose`, as the text `operand` does under `collation`.
typed_sql build_collation_key(const typed_sql& operand, std::string_view collation, key_purpose purpose);

// Whether MySQL's bytes of the text are its UTF-8 encoding.
bool has_utf8_bytes(const typed_sql& string);

// `text` or `bytes`: the class in which MySQL combines these operands as strings.
sql_class get_string_class(std::span<const typed_sql> operands);

}  // namespace penstock
