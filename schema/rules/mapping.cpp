#include "schema/rules/mapping.hpp"

#include <algorithm>
#include <cstdint>

#include <fmt/format.h>
#include <re2/re2.h>

#include "schema/rules/pattern.hpp"
#include "schema/sql/expression.hpp"
#include "schema/text.hpp"

namespace penstock {

struct mapping_node {
  enum class node_kind : std::uint8_t { constant, database, object, group, concat, case_when, like, regexp };

  node_kind kind = node_kind::constant;
  std::string text;
  std::size_t group = 0;
  std::shared_ptr<RE2> expression;
  std::vector<mapping_node> children;  // for CASE: alternating conditions and results, then the optional ELSE
};

namespace {

using node_kind = mapping_node::node_kind;

// Replaces a dot in a string literal, which separates name parts, unlike a dot in a name. No identifier contains NUL.
constexpr char separator = '\0';

std::string replace_character(std::string text, char from, char to) {
  std::ranges::replace(text, from, to);
  return text;
}

class parser {
 public:
  explicit parser(std::string_view text)
      : tokens_(text, server_, {.ansi_quotes = true, .no_backslash_escapes = true}) {}

  mapping_node parse_expression() {
    mapping_node root = parse_value(0, 0);
    if (!tokens_.at_end()) tokens_.throw_expected("the end");
    return root;
  }

 private:
  mapping_node parse_value(std::size_t groups, std::size_t depth) {
    const token& first = tokens_.peek();
    if (depth > max_expression_depth) {
      throw syntax_error(fmt::format("the expression is nested more than {} levels deep", max_expression_depth),
                         first.offset);
    }
    if (tokens_.accept("case")) return parse_case(groups, depth + 1);
    if (tokens_.accept("concat (")) {
      mapping_node concatenation{.kind = node_kind::concat};
      do {
        concatenation.children.push_back(parse_value(groups, depth + 1));
      } while (tokens_.accept(","));
      tokens_.expect(")");
      return concatenation;
    }
    mapping_node leaf;
    if (first.kind == token_kind::string) {
      leaf.text = replace_character(first.text, '.', separator);
    } else if (first.is_name() && is_one_of(first.text, "source_database source_schema source_object")) {
      leaf.kind = is_one_of(first.text, "source_object") ? node_kind::object : node_kind::database;
    } else if (first.kind == token_kind::word && first.text.starts_with('$')) {
      leaf = {.kind = node_kind::group, .group = parse_number<std::size_t>(first.text.substr(1)).value_or(0)};
      if (leaf.group == 0 || leaf.group > groups) {
        throw syntax_error(fmt::format("no regexp_match of this branch has a group {}", first.text), first.offset);
      }
    } else {
      tokens_.throw_expected("a constant in single quotes, SOURCE_DATABASE, SOURCE_OBJECT, concat or case");
    }
    tokens_.next();
    return leaf;
  }

  mapping_node parse_condition(std::size_t groups, std::size_t depth) {
    mapping_node condition{.kind = tokens_.accept("regexp_match (") ? node_kind::regexp : node_kind::like};
    condition.children.push_back(parse_value(groups, depth));
    if (condition.kind == node_kind::like) {
      tokens_.expect("like");
      condition.children.push_back(parse_value(groups, depth));
      return condition;
    }
    tokens_.expect(",");
    if (tokens_.peek().kind != token_kind::string) tokens_.throw_expected("a regular expression in single quotes");
    const token& pattern = tokens_.next();
    condition.expression = std::make_shared<RE2>(pattern.text, RE2::Quiet);
    if (!condition.expression->ok()) throw syntax_error(condition.expression->error(), pattern.offset);
    tokens_.expect(")");
    tokens_.accept("like");  // accepted for compatibility with another tool's documented syntax
    return condition;
  }

  mapping_node parse_case(std::size_t groups, std::size_t depth) {
    mapping_node result{.kind = node_kind::case_when};
    tokens_.expect("when");
    do {
      const auto expression = result.children.emplace_back(parse_condition(groups, depth)).expression;
      tokens_.expect("then");
      result.children.push_back(
          parse_value(expression ? static_cast<std::size_t>(expression->NumberOfCapturingGroups()) : groups, depth));
    } while (tokens_.accept("when"));
    if (tokens_.accept("else")) result.children.push_back(parse_value(groups, depth));
    tokens_.expect("end");
    return result;
  }

  dialect server_;
  token_stream tokens_;
};

using captures = std::vector<std::string>;

std::string evaluate(const mapping_node& node, const source_name& name, const captures& groups);

// A matching regular expression replaces `groups` with its capture groups.
bool evaluate_condition(const mapping_node& condition, const source_name& name, captures& groups) {
  const std::string subject = replace_character(evaluate(condition.children[0], name, groups), separator, '.');
  if (condition.kind == node_kind::like)
    return matches_like_pattern(subject,
                                replace_character(evaluate(condition.children[1], name, groups), separator, '.'));
  const int count = condition.expression->NumberOfCapturingGroups() + 1;
  std::vector<absl::string_view> matches(static_cast<std::size_t>(count));
  if (!condition.expression->Match(subject, 0, subject.size(), RE2::UNANCHORED, matches.data(), count)) return false;
  groups = captures(matches.begin(), matches.end());
  return true;
}

std::string evaluate(const mapping_node& node, const source_name& name, const captures& groups) {
  switch (node.kind) {
    case node_kind::database: return name.database;
    case node_kind::object: return name.table;
    case node_kind::group: return groups[node.group];
    case node_kind::concat:
      return join(node.children, "", [&](const auto& child) { return evaluate(child, name, groups); });
    case node_kind::case_when:
      for (std::size_t i = 0; i + 1 < node.children.size(); i += 2) {
        captures branch_groups = groups;
        if (evaluate_condition(node.children[i], name, branch_groups))
          return evaluate(node.children[i + 1], name, branch_groups);
      }
      if (node.children.size() % 2 == 1) return evaluate(node.children.back(), name, groups);
      throw usage_error(fmt::format("no WHEN branch of the mapping matches {}; add an ELSE branch", name.to_text()));
    default: return node.text;
  }
}

}  // namespace

mapping::mapping(std::string_view text) {
  static const RE2 bare_name(R"([^\s'"(),.]+(\.[^\s'"(),.]+){1,2})");
  try {
    root_ = std::make_shared<mapping_node>(
        RE2::FullMatch(trim(text), bare_name)
            ? mapping_node{.text = replace_character(std::string(trim(text)), '.', separator)}
            : parser(text).parse_expression());
  } catch (const syntax_error& error) {
    throw usage_error(fmt::format("invalid mapping: {}\n{}", error.what(), format_error_position(text, error.offset)));
  }
}

std::vector<std::string> mapping::get_target(const source_name& name) const {
  const std::string result = evaluate(*root_, name, {});
  auto parts = split(result, separator);
  if (parts.size() < 2 || parts.size() > 3 || std::ranges::contains(parts, "")) {
    throw usage_error(fmt::format("the mapping returns \"{}\" for {}; expected schema.table or database.schema.table",
                                  replace_character(result, separator, '.'), name.to_text()));
  }
  return parts;
}

std::string format_error_position(std::string_view text, std::size_t offset) {
  constexpr std::size_t context_length = 60;
  text = text.substr(0, text.find_last_not_of(" \r\n") + 1);
  offset = std::min(offset, text.size());
  const std::size_t line_start = text.substr(0, offset).rfind('\n') + 1;
  const std::size_t start = std::max(line_start, offset - std::min(offset, context_length));
  const std::size_t end = std::min(text.find('\n', offset), offset + context_length);
  return fmt::format("  {}\n  {:{}}^", text.substr(start, end - start), "",
                     fmt::formatted_size("{}", text.substr(start, offset - start)));
}

}  // namespace penstock
