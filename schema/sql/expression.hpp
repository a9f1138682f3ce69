#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "schema/sql/tokens.hpp"

namespace penstock {

// A MySQL scalar expression. Operators are calls, named in lower case: "+", "and", "between", "is null", "negate".
// CASE is "case" (conditions and results in turn, then the ELSE), and a type or unit is a keyword argument.
// TRUE and FALSE are the numbers 1 and 0, with that keyword as their argument.
struct expression {
  enum class form : std::uint8_t { null, number, string, bytes, column, keyword, call };

  form kind = form::null;
  std::string text;
  std::vector<expression> arguments;
  std::size_t offset = 0;  // byte offset of its first token

  [[nodiscard]] bool is_call(std::string_view name) const { return kind == form::call && text == name; }
};

inline constexpr std::size_t max_expression_depth = 200;

// Lets the query parser add operand forms, such as subqueries, and share the nesting depth.
struct grammar_extension {
  std::function<std::optional<expression>()> operand;  // consumes such an operand, if one is next
  std::size_t depth = 0;
};

// Parse one expression from `tokens`. Throw syntax_error, also for variables, and for subqueries unless `extension`
// parses them.
expression parse_expression(token_stream& tokens);
expression parse_expression(token_stream& tokens, grammar_extension& extension);
// The whole text must be one expression.
expression parse_expression(std::string_view text, const dialect& server);

// The distinct column names in `root`, in order of appearance.
std::vector<std::string> list_columns(const expression& root);

}  // namespace penstock
