#include "schema/rules/pattern.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include "schema/errors.hpp"
#include "schema/text.hpp"

namespace penstock {
namespace {

std::string consume_quoted_name(std::string_view& text) {
  std::string name;
  for (std::size_t i = 1; i < text.size(); ++i) {
    if (text.substr(i).starts_with("``")) {
      ++i;
    } else if (text[i] == '`') {
      text.remove_prefix(i + 1);
      return name;
    }
    name += text[i];
  }
  throw usage_error("unterminated backquote");
}

// Removes the bracket expression from the start of `glob`, and returns it as a regular expression.
std::string consume_character_class(std::string_view& glob) {
  const std::size_t first = glob.starts_with("[!") ? 2 : 1;
  const auto end = glob.find(']', first + 1);
  if (end == std::string_view::npos) throw usage_error("unterminated [; put a name that contains one in backquotes");
  std::string result = first == 2 ? "[^" : "[";
  for (const char c : glob.substr(first, end - first)) result += c == '-' ? "-" : RE2::QuoteMeta(std::string(1, c));
  glob.remove_prefix(end + 1);
  return result + ']';
}

bool consume_separator(std::string_view& text, char separator) {
  text = trim(text);
  if (!text.starts_with(separator)) return false;
  text.remove_prefix(1);
  return true;
}

void parse_target(std::string_view& remaining, rule& result) {
  std::vector<name_pattern> parts;
  do {
    parts.push_back(name_pattern::parse(remaining, false));
  } while (consume_separator(remaining, '.'));
  if (!result.table || parts.size() < 2 || parts.size() > 3) {
    throw usage_error("write database.table=schema.table, or =database.schema.table");
  }
  for (const name_pattern& part : parts) {
    const name_pattern& source_part = &part == &parts.back() ? *result.table : result.database;
    if (!part.is_literal() && part.to_text() != "*" && part.to_text() != source_part.to_text()) {
      throw usage_error(fmt::format("each part after = must be a name, * or the corresponding source pattern, not {}",
                                    part.to_text()));
    }
    result.target.push_back(part.is_literal() ? std::optional(part.to_text()) : std::nullopt);
  }
}

}  // namespace

name_pattern name_pattern::parse(std::string_view& text, bool ignore_case) {
  name_pattern pattern;
  pattern.ignores_case_ = ignore_case;
  text = trim(text);
  std::string expression;
  if (text.starts_with('`')) {
    pattern.text_ = consume_quoted_name(text);
  } else {
    const std::string_view original_text = text;
    while (!trim(text).empty() && !std::string_view(".=").contains(trim(text)[0])) {
      const char c = text[0];
      pattern.is_literal_ = pattern.is_literal_ && c != '[' && c != '*' && c != '?';
      if (c == '[') {
        expression += consume_character_class(text);
        continue;
      }
      expression += c == '*' || c == '?' ? std::string(c == '*' ? ".*" : ".") : RE2::QuoteMeta(std::string(1, c));
      text.remove_prefix(1);
    }
    pattern.text_ = original_text.substr(0, original_text.size() - text.size());
  }
  if (pattern.text_.empty()) throw usage_error("a name is missing");
  if (!pattern.is_literal_) {
    RE2::Options options(RE2::Quiet);
    options.set_case_sensitive(!ignore_case);
    options.set_dot_nl(true);
    pattern.expression_ = std::make_shared<RE2>(expression, options);
    if (!pattern.expression_->ok()) throw usage_error(pattern.expression_->error());
  }
  return pattern;
}

bool name_pattern::matches(std::string_view name) const {
  if (expression_) return RE2::FullMatch(name, *expression_);
  return ignores_case_ ? equal_ignoring_case(name, text_) : name == text_;
}

rule rule::parse(std::string_view text, bool ignore_case) {
  try {
    std::string_view remaining = text;
    rule result{.text = std::string(trim(text)), .database = name_pattern::parse(remaining, ignore_case)};
    if (consume_separator(remaining, '.')) result.table = name_pattern::parse(remaining, ignore_case);
    if (consume_separator(remaining, '=')) parse_target(remaining, result);
    if (!remaining.empty())
      throw usage_error("write database.table, with backquotes around a name that contains a dot");
    return result;
  } catch (const usage_error& error) {
    throw usage_error(fmt::format("invalid rule \"{}\": {}", text, error.what()));
  }
}

std::vector<std::string> rule::get_target(const source_name& name) const {
  std::vector<std::string> parts;
  parts.reserve(target.size());
  for (const auto& part : target) parts.push_back(part.value_or(&part == &target.back() ? name.table : name.database));
  return parts;
}

bool matches_like_pattern(const std::string& subject, std::string_view pattern) {
  std::string expression = "(?s)";
  for (std::size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] == '%' || pattern[i] == '_') {
      expression += pattern[i] == '%' ? ".*" : ".";
      continue;
    }
    if (pattern[i] == '\\' && i + 1 < pattern.size()) ++i;
    expression += RE2::QuoteMeta(pattern.substr(i, 1));
  }
  return RE2::FullMatch(subject, RE2(expression, RE2::Quiet));
}

std::string escape_pattern(std::string_view name) {
  const bool is_plain = name.find_first_of("*?[].=`") == std::string_view::npos && name == trim(name);
  return is_plain ? std::string(name) : quote_mysql_identifier(name);
}

}  // namespace penstock
