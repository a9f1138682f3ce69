// CASE, IF, NULLIF, COALESCE, GREATEST and LEAST: functions that return one of their arguments.
#include <algorithm>

#include <fmt/format.h>

#include "schema/translate/comparisons.hpp"
#include "schema/translate/conversions.hpp"
#include "schema/translate/functions.hpp"
#include "schema/translate/result_type.hpp"

namespace penstock {
namespace {

using enum sql_class;

// `results` has one more element than `conditions`: the ELSE.
typed_sql build_case(const operand_list& conditions, const operand_list& results) {
  operand_list branches;
  for (std::size_t i = 0; i < conditions.size(); ++i)
    branches.push_back(apply_pattern("WHEN $0 THEN $1", other, {conditions[i], results[i]}));
  return apply_pattern("(CASE $0 ELSE $1 END)", other, {join_operands(branches, " "), results.back()});
}

typed_sql translate_branches(const operand_list& conditions, const operand_list& results, const dialect& server) {
  operand_list converted = results;
  const typed_sql type = unify_alternatives(converted);
  typed_sql result = assign_type(build_case(conditions, converted), type);
  // In a numeric context, MySQL converts the chosen branch directly, not by way of the result type.
  const auto converts_differently = [&](const typed_sql& branch) {
    return branch.is_enum_or_set() || (branch.kind > integer && branch.kind != type.kind);
  };
  if (type.kind >= real && std::ranges::any_of(results, converts_differently)) result.has_irregular_number = true;
  // MySQL prints the chosen number with its own scale and ZEROFILL, not with those of the result.
  if (!server.is_mariadb && result.is_exact_number() && !result.has_irregular_text)
    result.text_sql = build_case(conditions, convert_all_to(results, text)).sql;
  return result;
}

typed_sql translate_case(const function_call& call) {
  const bool has_subject = call.name == "case of";
  if (has_subject && call.arguments[0].is_volatile) throw untranslatable_error("CASE of RAND() or UUID()");
  operand_list conditions;
  operand_list results;
  for (std::size_t i = has_subject ? 1 : 0; i + 1 < call.arguments.size(); i += 2) {
    conditions.push_back(has_subject ? build_candidate_test(call.arguments[0], call.arguments[i])
                                     : convert_to(call.arguments[i], boolean));
    results.push_back(call.arguments[i + 1]);
  }
  results.push_back(call.arguments.back());
  return translate_branches(conditions, results, call.server);
}

typed_sql translate_extreme(const function_call& call) {
  operand_list alternatives = call.arguments;
  const typed_sql type = unify_alternatives(alternatives);
  // MySQL compares mixed types by other rules than it unifies them, and servers break collation ties differently.
  if (type.kind == text || type.kind == bytes || type.kind >= json)
    throw untranslatable_error(call.name + "() of strings or of mixed types");
  const bool is_irregular_on_5_7 =
      type.kind == time || type.has_irregular_text || std::ranges::any_of(call.arguments, &typed_sql::exceeds_bigint);
  if (is_mysql_5(call.server) && is_irregular_on_5_7)
    throw untranslatable_error(call.name + "() of TIME, BIT or BIGINT UNSIGNED, which MySQL 5.7 compares incorrectly");
  return assign_type(apply_pattern(fmt::format("(CASE WHEN num_nulls($0) = 0 THEN {}($0) END)", call.name), other,
                                   {join_operands(alternatives, ", ")}),
                     type);
}

typed_sql translate_coalesce(const function_call& call) {
  operand_list alternatives = call.arguments;
  const typed_sql type = unify_alternatives(alternatives);
  if (type.is_datetime()) {
    for (typed_sql& alternative : alternatives)
      alternative.nonzero_date_sql = exclude_zero_date(alternative, type.kind).sql;
  }
  return assign_type(apply_pattern("coalesce($0)", other, {join_operands(alternatives, ", ")}), type);
}

}  // namespace

std::optional<typed_sql> translate_control_flow(const function_call& call) {
  if (call.matches("if", 3) || call.matches("case", 3, any_argument_count) || call.name == "case of")
    return translate_case(call);
  if (call.matches("greatest least", 2, any_argument_count)) return translate_extreme(call);
  if (call.matches("nullif", 2)) {
    if (call.arguments[0].is_volatile) throw untranslatable_error("NULLIF of RAND() or UUID()");
    typed_sql result = translate_branches({translate_function({"=", call.arguments, call.server})},
                                          {{.sql = "NULL", .kind = null}, call.arguments[0]}, call.server);
    result.has_irregular_json = is_mysql_5(call.server);
    return result;
  }
  if (!call.matches("coalesce ifnull nvl", 1, any_argument_count)) return std::nullopt;
  return translate_coalesce(call);
}

}  // namespace penstock
