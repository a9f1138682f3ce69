#pragma once

#include <string_view>

#include "schema/model/dialect.hpp"
#include "schema/translate/typed_sql.hpp"

namespace penstock {

// Converts two operands so that PostgreSQL's `operator_name` compares them as MySQL's does.
// Throws untranslatable_error.
operand_list build_comparison_operands(std::string_view operator_name, const typed_sql& left, const typed_sql& right,
                                       const dialect& server);

// The equality test that IN and CASE apply to each candidate. It converts JSON and decimals differently from `=`.
typed_sql build_candidate_test(const typed_sql& subject, const typed_sql& candidate);

// An expression whose values are equal when MySQL puts `value` into the same group.
typed_sql build_grouping_key(const typed_sql& value);
// An expression that sorts, apart from NULL, as MySQL sorts `value`.
typed_sql build_sorting_key(const typed_sql& value);

}  // namespace penstock
