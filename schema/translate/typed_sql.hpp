#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "schema/model/source_table.hpp"
#include "schema/model/target_table.hpp"
#include "schema/translate/sql_class.hpp"

namespace penstock {

// MySQL text that has no equivalent PostgreSQL form. The message is a noun phrase that names the construct.
struct untranslatable_error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// When strings are combined, the operand with the lowest coercibility determines the collation.
enum class coercibility_level : std::uint8_t { collate_clause, column, literal, number };

enum class json_format : std::uint8_t {
  binary,          // MySQL's JSON type; jsonb on the target
  text,            // MariaDB's, which is a string; json on the target
  extracted_text,  // a result of MariaDB's JSON_EXTRACT, which comparisons and arithmetic unquote
};

inline constexpr std::uint32_t bigint_magnitude_bits = 63;
inline constexpr std::uint32_t max_decimal_scale = 30;

// A PostgreSQL expression that needs no parentheses as an operand, with the type that MySQL derives for it.
struct typed_sql {
  std::string sql;
  sql_class kind = sql_class::other;
  std::uint32_t scale = 0;  // displayed digits after the point, of a number or of seconds

  // Integers. The absolute value is at most 2^magnitude_bits.
  std::uint32_t magnitude_bits = bigint_magnitude_bits;
  bool is_unsigned = false;

  // Decimals. Bounds of the scale that MySQL computes with, which for a quotient exceeds the displayed scale.
  // PostgreSQL's value has that same scale.
  std::uint32_t min_internal_scale = 0;
  std::uint32_t max_internal_scale = 0;

  // Floating-point numbers.
  bool has_fixed_scale = false;  // as DOUBLE(8,2) has
  bool is_single_precision = false;

  // Strings. An empty collation stands for the connection's.
  std::string collation;
  coercibility_level coercibility = coercibility_level::number;
  bool is_unordered = false;  // contains a GROUP_CONCAT without ORDER BY

  json_format format = json_format::binary;

  // MySQL's conversion of this value does not follow from its type and content, so the translator rejects it.
  bool has_irregular_text = false;    // a BIT result, or JSON built from a floating-point number
  bool has_irregular_json = false;    // NULLIF() on MySQL 5.7, which converts to a JSON boolean
  bool has_irregular_number = false;  // DAYNAME(), or an IF that converts each branch in its own way

  bool is_immutable = true;  // in PostgreSQL's sense
  bool is_volatile = false;  // each evaluation returns another value
  bool reads_row = false;    // not a constant expression
  bool can_raise = false;    // both servers raise an error for some input, as on overflow
  bool can_fail = false;     // PostgreSQL raises an error for some input that MySQL accepts

  std::optional<std::string> constant;  // the value of a literal
  std::optional<std::string> text_sql;  // the conversion to text, where it does not follow from the type
  // The variant for an argument of a function that rejects the zero date. There, MySQL's COALESCE skips that date.
  std::optional<std::string> nonzero_date_sql;
  const column_type* column = nullptr;  // the source type of a plain column reference; not owned

  [[nodiscard]] bool is_exact_number() const { return kind >= sql_class::boolean && kind <= sql_class::decimal; }
  [[nodiscard]] bool is_number() const { return kind >= sql_class::boolean && kind <= sql_class::real; }
  [[nodiscard]] bool is_datetime() const { return kind >= sql_class::date && kind <= sql_class::instant; }
  [[nodiscard]] bool is_column_of(type_kind type) const { return column != nullptr && column->kind == type; }
  [[nodiscard]] bool is_enum_or_set() const { return column != nullptr && column->has_enum_values(); }
  [[nodiscard]] bool has_ci_collation() const { return collation.empty() || collation.ends_with("_ci"); }
  // Only such an integer may have type numeric on the target.
  [[nodiscard]] bool exceeds_bigint() const {
    return kind == sql_class::integer && magnitude_bits > bigint_magnitude_bits;
  }

  void set_exact_scale(std::uint32_t digits) { scale = min_internal_scale = max_internal_scale = digits; }
};

using operand_list = std::vector<typed_sql>;

// The result points to `source`, and its SQL starts with `sql`.
typed_sql create_typed_column(std::string sql, const column_type& source, const target_type& target);
// The class of the values that a target column of this format holds.
sql_class get_sql_class(wire_format format);

// Replaces $0 to $9 in `pattern` with the operands. The result inherits their volatility, and their collation or
// fractional seconds if `kind` has those. Throws untranslatable_error if `pattern` would evaluate a volatile operand
// twice, or if the SQL exceeds the size limit.
typed_sql apply_pattern(std::string_view pattern, sql_class kind, const operand_list& operands);
// Like apply_pattern with one operand, whose type the result keeps.
typed_sql wrap_operand(std::string_view pattern, typed_sql operand);
// The operands with `separator` between them, for use as one operand of apply_pattern.
typed_sql join_operands(std::span<const typed_sql> operands, std::string_view separator);
// Sets the SQL of `type`, and all that depends on its evaluation, to those of `value`.
typed_sql assign_type(const typed_sql& value, typed_sql type);
// A quoted string for use as an operand of apply_pattern. It does not affect the result's collation.
typed_sql quote_operand(std::string_view text);

// Throws untranslatable_error unless `argument` is a literal.
const std::string& require_constant(const typed_sql& argument, std::string_view function_name);

}  // namespace penstock
