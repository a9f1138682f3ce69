#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "schema/model/dialect.hpp"
#include "schema/translate/typed_sql.hpp"

// MySQL's implicit type conversions. Each function throws untranslatable_error if PostgreSQL has no equivalent.
namespace penstock {

// A conversion to `integer` keeps an integer's value, and rounds and saturates any other number to a signed BIGINT.
typed_sql convert_to(const typed_sql& operand, sql_class kind);
operand_list convert_all_to(std::span<const typed_sql> operands, sql_class kind);

// An integer, decimal or real, as an operand of arithmetic.
typed_sql convert_to_number(const typed_sql& operand, const dialect& server);
// The ordinal of an ENUM or the bit mask of a SET.
typed_sql convert_to_ordinal(const typed_sql& operand);
// The integer at the start of a string, or in a JSON value, as an unbounded decimal.
typed_sql parse_leading_integer(const typed_sql& operand);

// Rounds a floating-point number half to even, to a decimal that is exact in the range of both BIGINT types.
typed_sql round_real_to_decimal(const typed_sql& number);
// A date or datetime as the argument of a function that returns NULL for the zero date.
typed_sql exclude_zero_date(const typed_sql& operand, sql_class kind);

// Limits an exact number to a range, as a decimal with the same scale. NULL stays NULL.
typed_sql clamp_number(const typed_sql& number, std::string_view minimum, std::string_view maximum);
// An argument such as a length or a position, as an int4 in the range.
typed_sql clamp_to_int32(const typed_sql& operand, std::int32_t minimum, std::int32_t maximum);
// Reads the 64 bits of an integer as signed or unsigned.
typed_sql reinterpret_integer(const typed_sql& number, bool as_unsigned);

// Drops the digits that MySQL computes with but does not display. Other classes are returned unchanged.
typed_sql round_to_display_scale(const typed_sql& value);
// Reduces the fractional seconds of a temporal value: MySQL rounds and MariaDB truncates.
typed_sql reduce_fractional_seconds(const typed_sql& value, std::uint32_t scale, const dialect& server);

}  // namespace penstock
