#include "schema/translate/comparisons.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "schema/text.hpp"
#include "schema/translate/collation.hpp"
#include "schema/translate/conversions.hpp"
#include "schema/translate/functions.hpp"

namespace penstock {
namespace {

using enum sql_class;

bool is_binary_json(const typed_sql& value) { return value.kind == json && value.format == json_format::binary; }

// MySQL converts a constant to the type of the integer column that it is compared with.
void convert_constants(operand_list& operands) {
  for (const typed_sql& column : operands) {
    if (column.column == nullptr || column.kind != integer) continue;
    for (typed_sql& operand : operands) {
      if (column.is_column_of(type_kind::year) && !operand.reads_row && !operand.constant && operand.kind != null)
        throw untranslatable_error("a comparison of a YEAR column with a constant expression");
      if (!operand.constant || operand.kind == bytes) continue;
      const auto number = parse_number<double>(*operand.constant);
      if (column.is_column_of(type_kind::year) && (operand.kind == text || number != 0) && !(number >= 100))
        throw untranslatable_error(
            fmt::format("a comparison of a YEAR column with {}, not a four-digit year", operand.sql));
      const bool is_integer =
          parse_number<std::int64_t>(*operand.constant) || parse_number<std::uint64_t>(*operand.constant);
      if (operand.kind == text && is_integer) operand = {.sql = '(' + *operand.constant + ')', .kind = decimal};
    }
  }
}

sql_class get_comparison_class(const operand_list& operands, bool is_mariadb) {
  const auto has = [&](const auto& predicate) { return std::ranges::any_of(operands, predicate); };
  const auto has_class = [&](sql_class kind) { return std::ranges::contains(operands, kind, &typed_sql::kind); };
  if (has_class(other)) return other;
  if (has_class(time)) {
    // MySQL converts a string to TIME only for a comparison with a column.
    const bool has_time_column = has([](const typed_sql& item) { return item.is_column_of(type_kind::time); });
    return has_class(text) && !has_time_column && !is_mariadb ? text : time;
  }
  if (has_class(instant)) return instant;
  if (has(&typed_sql::is_datetime)) {
    const bool has_time_of_day = has([](const typed_sql& item) { return item.constant.value_or("").contains(':'); });
    return has_class(datetime) || has_time_of_day ? datetime : date;
  }
  if (!has(&typed_sql::is_number)) return get_string_class(operands);
  const bool has_string = has_class(text) || has_class(json);
  return has_class(real) || (has_string && !is_mariadb) ? real : decimal;
}

// MySQL compares numbers with a fixed scale, such as DOUBLE(8,2), only to that scale.
void apply_fixed_scale(operand_list& operands) {
  if (!std::ranges::all_of(operands, &typed_sql::has_fixed_scale)) return;
  const std::uint32_t scale = std::ranges::max(operands, {}, &typed_sql::scale).scale;
  for (typed_sql& operand : operands) operand = wrap_operand(fmt::format("round($0::numeric, {})", scale), operand);
}

operand_list convert_operands(operand_list operands, key_purpose purpose, bool is_mariadb) {
  convert_constants(operands);
  const sql_class kind = get_comparison_class(operands, is_mariadb);
  for (typed_sql& operand : operands) {
    // An integer column stays uncast, so that its index remains usable.
    if (kind == decimal && operand.kind <= integer && operand.kind != null) {
      operand = convert_to(operand, integer);
    } else if (kind != other || (operand.kind != null && (operand.kind != text || !operand.constant))) {
      operand = convert_to(operand, kind);
    }
  }
  if (kind == text) {
    const std::string collation = join_operands(operands, "").collation;
    for (typed_sql& operand : operands) operand = build_collation_key(operand, collation, purpose);
  }
  return operands;
}

// MySQL orders JSON values by type first. Within a type, strings compare by their bytes.
typed_sql build_json_order_key(const typed_sql& document) {
  return apply_pattern(
      "ROW(array_position(ARRAY['null', 'number', 'string', 'object', 'array', 'boolean'], jsonb_typeof($0)), "
      R"(CASE jsonb_typeof($0) WHEN 'string' THEN $0 #>> '{}' ELSE '' END COLLATE "C", $0))",
      other, {document});
}

operand_list convert_json_operands(operand_list operands, key_purpose purpose) {
  if (purpose == key_purpose::ordering && operands[0].kind == operands[1].kind)
    throw untranslatable_error("an ordering comparison of two JSON values");
  for (std::size_t i = 0; i < 2; ++i) {
    // MySQL would convert the constant to the column's type.
    if (operands[i].kind == json && !operands[i].reads_row && operands[1 - i].kind != json)
      throw untranslatable_error("a comparison of a JSON constant with another type");
  }
  for (typed_sql& operand : operands) {
    operand = convert_to(operand, json);
    if (purpose == key_purpose::ordering) operand = build_json_order_key(operand);
  }
  return operands;
}

// Servers differ in how IN, BETWEEN and CASE compare JSON with anything but a number.
void require_no_json_strings(const operand_list& operands) {
  const auto is_string = [](const typed_sql& item) { return !item.is_number() && item.kind != null; };
  if (std::ranges::contains(operands, json, &typed_sql::kind) && std::ranges::count_if(operands, is_string) > 1)
    throw untranslatable_error("IN, BETWEEN or CASE that compares JSON with a string");
}

typed_sql translate_binary_comparison(const function_call& call) {
  const std::string operator_name = call.name == "<=>" ? "IS NOT DISTINCT FROM" : call.name;
  return apply_pattern(fmt::format("($0 {} $1)", operator_name), boolean,
                       build_comparison_operands(call.name, call.arguments[0], call.arguments[1], call.server));
}

// Each candidate is compared in a class of its own. Those with the same converted subject share an IN list.
typed_sql translate_in_list(const function_call& call) {
  const typed_sql& subject = call.arguments[0];
  const bool compares_json = is_mysql_8(call.server);
  const std::string collation = apply_pattern("", text, call.arguments).collation;
  std::vector<std::pair<typed_sql, operand_list>> lists;
  for (const typed_sql& candidate : std::span(call.arguments).subspan(1)) {
    // MySQL can reinterpret the sign of such a constant.
    const bool is_out_of_range = subject.is_unsigned ? candidate.constant.value_or("").starts_with('-')
                                                     : candidate.constant && candidate.exceeds_bigint();
    if (subject.kind == integer && is_out_of_range && !call.server.is_mariadb)
      throw untranslatable_error(
          fmt::format("IN with {}, which is outside the range of the integer type", candidate.sql));
    operand_list pair{subject, candidate};
    if (compares_json && is_binary_json(subject)) {
      pair = convert_json_operands(pair, key_purpose::equality);
    } else {
      require_no_json_strings(pair);
      if (subject.kind == text && candidate.kind == text) pair[0].collation = pair[1].collation = collation;
      pair = convert_operands(pair, key_purpose::equality, call.server.is_mariadb);
    }
    if (lists.empty() || lists.back().first.sql != pair[0].sql) lists.emplace_back(pair[0], operand_list{});
    lists.back().second.push_back(pair[1]);
  }
  if (lists.size() > 1 && subject.is_volatile)
    throw untranslatable_error("RAND() or UUID() in an IN list of mixed types");
  operand_list tests;
  for (const auto& [key, candidates] : lists)
    tests.push_back(apply_pattern("$0 IN ($1)", boolean, {key, join_operands(candidates, ", ")}));
  return apply_pattern("($0)", boolean, {join_operands(tests, " OR ")});
}

std::optional<typed_sql> translate_logic(const function_call& call) {
  if (call.arguments.size() == 1 && (call.name == "is null" || call.name == "isnull"))
    return apply_pattern("($0 IS NULL)", boolean, call.arguments);
  if (call.arguments.size() == 1 && (call.name == "is true" || call.name == "is false"))
    return apply_pattern(fmt::format("($0 {})", call.name), boolean, convert_all_to(call.arguments, boolean));
  if (call.matches("not", 1)) return apply_pattern("(NOT $0)", boolean, convert_all_to(call.arguments, boolean));
  if (call.matches("xor", 2)) return apply_pattern("($0 <> $1)", boolean, convert_all_to(call.arguments, boolean));
  if (!call.matches("and or", 2, any_argument_count)) return std::nullopt;
  return apply_pattern("($0)", boolean,
                       {join_operands(convert_all_to(call.arguments, boolean), call.name == "and" ? " AND " : " OR ")});
}

}  // namespace

operand_list build_comparison_operands(std::string_view operator_name, const typed_sql& left, const typed_sql& right,
                                       const dialect& server) {
  const key_purpose purpose = is_one_of(operator_name, "= <> <=> in") ? key_purpose::equality : key_purpose::ordering;
  operand_list operands{left, right};
  if (is_binary_json(left) || is_binary_json(right)) return convert_json_operands(operands, purpose);
  if (operator_name == "<=>" && left.kind == json && right.kind == json)
    throw untranslatable_error("<=> of two JSON values, which MariaDB compares incorrectly");
  const bool are_exact = left.is_exact_number() && right.is_exact_number();
  const bool has_number = left.is_number() || right.is_number();
  for (typed_sql& operand : operands) {
    if (server.is_mariadb && are_exact) operand = round_to_display_scale(operand);
    if (operand.format == json_format::extracted_text && !has_number) operand = unquote_json(operand, server);
  }
  operands = convert_operands(operands, purpose, server.is_mariadb);
  apply_fixed_scale(operands);
  return operands;
}

typed_sql build_candidate_test(const typed_sql& subject, const typed_sql& candidate) {
  require_no_json_strings({subject, candidate});
  return apply_pattern("($0 = $1)", boolean, convert_operands({subject, candidate}, key_purpose::equality, false));
}

typed_sql build_grouping_key(const typed_sql& value) {
  // PostgreSQL would take a bare constant for a column position.
  if (value.constant || value.kind == null) return wrap_operand("$0::text", value);
  if (value.kind == text || (value.kind == json && !is_binary_json(value)))
    return build_collation_key(convert_to(value, text), value.collation, key_purpose::equality);
  return round_to_display_scale(value);
}

typed_sql build_sorting_key(const typed_sql& value) {
  if (value.is_enum_or_set()) return convert_to_ordinal(value);
  if (is_binary_json(value))
    return apply_pattern("(CASE WHEN $0 IS NOT NULL THEN $1 END)", other, {value, build_json_order_key(value)});
  if (value.constant || (value.kind != text && value.kind != json)) return build_grouping_key(value);
  return build_collation_key(convert_to(value, text), value.collation, key_purpose::ordering);
}

std::optional<typed_sql> translate_comparison(const function_call& call) {
  if (call.matches("= <> < <= > >= <=>", 2)) return translate_binary_comparison(call);
  if (call.matches("in", 2, any_argument_count)) return translate_in_list(call);
  if (!call.matches("between", 3)) return translate_logic(call);
  require_no_json_strings(call.arguments);
  const operand_list operands = convert_operands(call.arguments, key_purpose::ordering, call.server.is_mariadb);
  if (operands[0].is_volatile) throw untranslatable_error("RAND() or UUID() before BETWEEN");
  return apply_pattern("($0 BETWEEN $1 AND $2)", boolean, operands);
}

}  // namespace penstock
