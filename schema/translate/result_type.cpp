#include "schema/translate/result_type.hpp"

#include <algorithm>

#include "schema/translate/collation.hpp"
#include "schema/translate/conversions.hpp"

namespace penstock {
namespace {

using enum sql_class;

void unify_numbers(typed_sql& type, std::span<const typed_sql> alternatives) {
  type.magnitude_bits = 0;
  type.min_internal_scale = max_decimal_scale;
  type.is_unsigned = type.has_fixed_scale = true;
  for (const typed_sql& alternative : alternatives) {
    type.scale = std::max(type.scale, alternative.scale);
    type.magnitude_bits = std::max(type.magnitude_bits, alternative.magnitude_bits);
    type.is_unsigned = type.is_unsigned && alternative.is_unsigned;
    type.has_fixed_scale = type.has_fixed_scale && (alternative.has_fixed_scale || alternative.kind != real);
    type.min_internal_scale = std::min(type.min_internal_scale, alternative.min_internal_scale);
    type.max_internal_scale = std::max(type.max_internal_scale, alternative.max_internal_scale);
  }
  type.has_fixed_scale = type.has_fixed_scale && type.kind == real;
  type.is_single_precision = std::ranges::all_of(alternatives, &typed_sql::is_single_precision);
}

sql_class get_result_class(std::span<const typed_sql> operands) {
  sql_class result = null;
  bool are_all_numbers = true;
  bool are_all_datetimes = true;
  bool are_all_equal = true;
  bool has_signed = false;
  for (const typed_sql& operand : operands) {
    if (operand.kind == null) continue;
    are_all_equal = are_all_equal && (result == null || result == operand.kind);
    are_all_numbers = are_all_numbers && operand.is_number();
    are_all_datetimes = are_all_datetimes && operand.is_datetime();
    has_signed = has_signed || !operand.is_unsigned;
    result = std::max(result, operand.kind);
  }
  if (result == integer && has_signed && std::ranges::any_of(operands, &typed_sql::exceeds_bigint)) return decimal;
  if (are_all_equal || are_all_numbers || are_all_datetimes) return result;
  return get_string_class(operands);
}

}  // namespace

typed_sql unify_alternatives(operand_list& alternatives) {
  operand_list typed;
  std::ranges::copy_if(alternatives, std::back_inserter(typed),
                       [](const typed_sql& item) { return item.kind != null; });
  sql_class kind = typed.empty() ? text : get_result_class(typed);
  // MySQL has no boolean type: only a predicate itself converts to JSON true or false.
  if (kind == boolean) kind = integer;
  typed_sql type{.kind = kind};
  if (kind <= real) unify_numbers(type, typed);
  if (kind == json &&
      std::ranges::any_of(typed, [](const typed_sql& item) { return item.format != json_format::binary; }))
    type.format = json_format::text;
  for (typed_sql& alternative : alternatives) {
    if (alternative.kind == null && (kind == json || kind == other || type.is_single_precision)) continue;
    if (kind == json && alternative.format == json_format::binary && type.format != json_format::binary)
      alternative = wrap_operand("$0::json", alternative);
    if (!type.is_single_precision) alternative = convert_to(alternative, kind);
  }
  const typed_sql inherited = apply_pattern("", kind, alternatives);
  if (kind > real) type.scale = inherited.scale;
  type.collation = inherited.collation;
  type.coercibility = inherited.coercibility;
  type.is_unordered = inherited.is_unordered;
  type.has_irregular_text = std::ranges::any_of(typed, &typed_sql::has_irregular_text);
  type.has_irregular_number = std::ranges::any_of(typed, &typed_sql::has_irregular_number) ||
                              (kind == json && type.format == json_format::binary);
  return type;
}

std::string_view get_uniform_cast(const typed_sql& type) {
  if (type.kind == decimal || type.exceeds_bigint()) return "::numeric";
  if (type.kind == integer) return "::bigint";
  return type.kind == text ? "::text" : "";
}

}  // namespace penstock
