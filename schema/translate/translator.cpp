#include "schema/translate/translator.hpp"

#include <algorithm>
#include <bit>

#include <fmt/format.h>

#include "schema/text.hpp"
#include "schema/translate/functions.hpp"
#include "schema/values/charset.hpp"

namespace penstock {
namespace {

using enum sql_class;
using form = expression::form;

typed_sql translate_number(const expression& node) {
  const std::string& digits = node.text;
  if (!node.arguments.empty())
    return {.sql = node.arguments[0].text, .kind = boolean, .magnitude_bits = 1, .constant = digits};
  if (to_lower(digits).contains('e')) return {.sql = digits + "::float8", .kind = real, .constant = digits};
  typed_sql literal{.sql = digits, .kind = decimal, .constant = digits};
  if (const auto number = parse_number<std::uint64_t>(digits)) {
    literal.kind = integer;
    literal.magnitude_bits = static_cast<std::uint32_t>(std::bit_width(*number));
    literal.is_unsigned = literal.exceeds_bigint();
  } else if (digits.contains('.')) {
    literal.set_exact_scale(static_cast<std::uint32_t>(digits.size() - digits.find('.') - 1));
    if (digits.ends_with('.')) literal.sql += "::numeric";
  }
  return literal;
}

// `charset` is that of an introducer, or utf8mb4.
typed_sql translate_string(const std::string& content, const std::string& charset, const dialect& server) {
  if (charset == "binary") {
    return {.sql = fmt::format("'\\x{}'::bytea", to_hex(content)),
            .kind = bytes,
            .coercibility = coercibility_level::literal};
  }
  if (!is_clean_utf8(content)) throw untranslatable_error("a string literal that is not valid UTF-8");
  return {.sql = quote_postgres_string(content),
          .kind = text,
          .collation = server.get_default_collation(charset),
          .coercibility = coercibility_level::literal,
          .constant = content};
}

// Returns the node as date_add or date_sub of a start, an amount and a unit, if it is date arithmetic.
std::optional<expression> normalize_date_arithmetic(const expression& node) {
  if (node.arguments.size() != 2 || !is_one_of(node.text, "+ - date_add date_sub adddate subdate")) return std::nullopt;
  const std::size_t interval_index = node.text == "+" && node.arguments[0].is_call("interval") ? 0 : 1;
  const expression& interval = node.arguments[interval_index];
  if (!interval.is_call("interval") || interval.arguments.size() != 2) return std::nullopt;
  return expression{.kind = form::call,
                    .text = is_one_of(node.text, "- date_sub subdate") ? "date_sub" : "date_add",
                    .arguments = {node.arguments[1 - interval_index], interval.arguments[0], interval.arguments[1]}};
}

typed_sql translate_call(const expression& node, const translation_scope& scope, const dialect& server) {
  if (node.text == "introducer" && node.arguments.size() == 2)
    return translate_string(node.arguments[0].text, node.arguments[1].text, server);
  if (const auto normalized = normalize_date_arithmetic(node)) return translate_call(*normalized, scope, server);
  function_call call{.name = node.text, .server = server};
  for (const expression& argument : node.arguments) {
    call.arguments.push_back(argument.kind == form::keyword ? typed_sql{.constant = argument.text}
                                                            : translate(argument, scope, server));
  }
  return translate_function(call);
}

}  // namespace

typed_sql translate(const expression& node, const translation_scope& scope, const dialect& server) {
  if (auto resolved = scope(node)) return *resolved;
  switch (node.kind) {
    case form::null: return {.sql = "NULL", .kind = null};
    case form::number: return translate_number(node);
    case form::string: return translate_string(node.text, "utf8mb4", server);
    case form::bytes: {
      typed_sql literal = translate_string(node.text, "binary", server);
      literal.constant = node.text;
      return literal;
    }
    case form::call: return translate_call(node, scope, server);
    default: throw untranslatable_error(node.text);
  }
}

}  // namespace penstock
