// LIKE and REGEXP.
#include <fmt/format.h>
#include <re2/re2.h>

#include "schema/translate/collation.hpp"
#include "schema/translate/conversions.hpp"
#include "schema/translate/functions.hpp"

namespace penstock {
namespace {

using enum sql_class;

typed_sql translate_like(const function_call& call) {
  const std::string escape = call.arguments.size() > 2 ? require_constant(call.arguments[2], "LIKE ... ESCAPE") : "\\";
  static const RE2 punctuation("[[:punct:]]");
  if (!RE2::FullMatch(escape, punctuation) || escape == "%" || escape == "_")
    throw untranslatable_error(fmt::format("LIKE with the escape character '{}'", escape));
  operand_list operands = convert_all_to(std::span(call.arguments).first(2), text);
  const std::string collation = join_operands(operands, "").collation;
  const bool can_end_in_escape = !operands[1].constant || operands[1].constant->ends_with(escape);
  for (typed_sql& operand : operands) operand = build_collation_key(operand, collation, key_purpose::pattern);
  if (can_end_in_escape) {
    // MySQL matches an escape character at the end of a pattern literally. PostgreSQL raises an error.
    operands[1] = apply_pattern(R"(regexp_replace($0, $1, '\1\2\2'))", text,
                                {operands[1], quote_operand(fmt::format(R"(^((?:[^\{0}]|\{0}.)*)(\{0})$)", escape))});
  }
  operands.push_back(quote_operand(escape));
  return apply_pattern(escape == "\\" ? "($0 LIKE $1)" : "($0 LIKE $1 ESCAPE $2)", boolean, operands);
}

// Rewrites the syntax that ICU (MySQL 8), PCRE (MariaDB) and the byte-wise POSIX engine of MySQL 5.7 have in common
// with PostgreSQL's, and rejects the rest.
std::string translate_regex(const std::string& pattern, const dialect& server) {
  static const RE2 element(R"((\\[dswDSW[:punct:]]|\[\^?(?:\[:[a-z]+:\]|\\[dsw[:punct:]]|[^\]\[\\&])+\]|[^\\\[{*+?]))"
                           R"(([*+?]|\{1?\d{1,2}(?:,(?:1?\d{1,2})?)?\})?)");
  const bool is_bytewise = is_mysql_5(server);
  const auto reject = [&] { return untranslatable_error(fmt::format("the regular expression '{}'", pattern)); };
  absl::string_view remaining = pattern;
  std::string result;
  std::string atom;
  std::string quantifier;
  while (RE2::Consume(&remaining, element, &atom, &quantifier)) {
    if (!quantifier.empty() && atom.size() == 1 && std::string_view("(|^$").contains(atom)) throw reject();
    if (is_bytewise) {
      static const RE2 differs_by_bytes(R"([^\x00-\x7f]|\\[dswDSW]|^\[.*\\)");
      const bool matches_any_byte = atom == "." || atom.starts_with("[^");
      if (RE2::PartialMatch(atom, differs_by_bytes) || (matches_any_byte && quantifier != "*" && quantifier != "+"))
        throw reject();
    } else if (atom == ".") {
      atom = server.is_mariadb ? R"([^\n])" : R"([^\n\r])";
    } else if (atom == "$") {
      atom = R"(\n?$)";
    }
    result += atom + quantifier;
  }
  if (!remaining.empty()) throw reject();
  return result;
}

}  // namespace

std::optional<typed_sql> translate_pattern_match(const function_call& call) {
  if (call.matches("like", 2, 3)) return translate_like(call);
  if (!call.matches("regexp regexp_like", 2)) return std::nullopt;
  const operand_list operands = convert_all_to(call.arguments, text);
  const std::string regex = translate_regex(require_constant(operands[1], call.name), call.server);
  return apply_pattern(join_operands(operands, "").has_ci_collation() ? "($0 ~* $1)" : "($0 ~ $1)", boolean,
                       {operands[0], quote_operand(regex)});
}

}  // namespace penstock
