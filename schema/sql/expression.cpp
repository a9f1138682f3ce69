#include "schema/sql/expression.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>

#include "schema/text.hpp"

namespace penstock {
namespace {

using form = expression::form;

// Binary operators by ascending precedence. The levels of NOT and of comparisons have additional rules.
constexpr std::array<std::string_view, 11> operators_by_level{
    "or ||", "xor", "and &&", "", "= <=> >= > <= < <> !=", "|", "&", "<< >>", "+ -", "* / % div mod", "^"};
constexpr std::size_t not_level = 3;
constexpr std::size_t comparison_level = 4;

constexpr std::string_view functions_without_parentheses =
    "current_timestamp current_date current_time localtime localtimestamp utc_timestamp utc_date utc_time current_user";

std::string canonicalize_operator(const token& operator_token) {
  if (operator_token.is("||")) return "or";
  if (operator_token.is("&&")) return "and";
  if (operator_token.is("!=")) return "<>";
  if (operator_token.is("mod")) return "%";
  return to_lower(operator_token.text);
}

template <class... expressions>
expression make_call(std::string name, expression first, expressions... others) {
  expression result{.kind = form::call, .text = std::move(name), .offset = first.offset};
  result.arguments.push_back(std::move(first));
  (result.arguments.push_back(std::move(others)), ...);
  return result;
}

class parser {
 public:
  parser(token_stream& tokens, grammar_extension& extension) : tokens_(tokens), extension_(extension) {}

  expression parse(std::size_t level = 0) {
    if (level == operators_by_level.size()) return parse_unary();
    const std::size_t depth_at_entry = depth_;
    expression result = level == not_level ? parse_negation() : parse_operator_chain(level);
    depth_ = depth_at_entry;
    return result;
  }

 private:
  void increment_depth() {
    if (++depth_ > max_expression_depth) {
      throw syntax_error(fmt::format("the expression nests deeper than {} levels", max_expression_depth),
                         tokens_.peek().offset);
    }
  }

  expression parse_negation() {
    if (!tokens_.accept("not")) return parse(not_level + 1);
    increment_depth();
    return make_call("not", parse_negation());
  }

  expression parse_operator_chain(std::size_t level) {
    expression left = parse(level + 1);
    while (true) {
      if (tokens_.peek().is_any(operators_by_level.at(level))) {
        if (tokens_.peek_sequence("||") && tokens_.get_mode().pipes_as_concat) tokens_.throw_expected("CONCAT");
        const std::string name = canonicalize_operator(tokens_.next());
        if (left.is_call(name) && (name == "and" || name == "or")) {
          left.arguments.push_back(parse(level + 1));
          continue;
        }
        expression right = parse(level + 1);
        // IN, BETWEEN, LIKE and REGEXP bind more tightly than a comparison operator.
        if (level == comparison_level && !tokens_.peek_sequence("is")) parse_predicate(right);
        left = make_call(name, std::move(left), std::move(right));
      } else if (level != comparison_level || !parse_predicate(left)) {
        return left;
      }
      increment_depth();
    }
  }

  expression parse_operand() { return parse(comparison_level + 1); }

  // Wraps `subject` in the IS, IN, BETWEEN, LIKE or similar predicate that follows. Returns false if none does.
  bool parse_predicate(expression& subject) {
    constexpr std::string_view negatable = "in between like regexp rlike";
    bool negated = tokens_.peek(1).is_any(negatable) && tokens_.accept("not");
    if (tokens_.accept("is")) {
      negated = tokens_.accept("not");
      if (!tokens_.peek().is_any("null true false unknown")) tokens_.throw_expected("NULL, TRUE or FALSE");
      const token& truth_value = tokens_.next();
      subject =
          make_call(truth_value.is("unknown") ? "is null" : "is " + to_lower(truth_value.text), std::move(subject));
    } else if (tokens_.accept("in (")) {
      subject = make_call("in", std::move(subject));
      parse_list(subject);
    } else if (tokens_.accept("between")) {
      subject = make_call("between", std::move(subject), parse_operand());
      tokens_.expect("and");
      subject.arguments.push_back(parse_operand());
    } else if (tokens_.accept("like")) {
      subject = make_call("like", std::move(subject), parse_operand());
      if (tokens_.accept("escape")) subject.arguments.push_back(parse_operand());
    } else if (tokens_.accept_any("regexp rlike")) {
      subject = make_call("regexp", std::move(subject), parse_operand());
    } else if (tokens_.accept("sounds like")) {
      subject = make_call("sounds like", std::move(subject), parse_operand());
    } else if (tokens_.accept("member of")) {
      subject = make_call("member of", std::move(subject), parse_operand());
    } else {
      return false;
    }
    if (negated) subject = make_call("not", std::move(subject));
    return true;
  }

  // Appends the elements of a list, whose opening parenthesis is consumed, to the arguments of `call_node`.
  void parse_list(expression& call_node) {
    do {
      call_node.arguments.push_back(parse());
    } while (tokens_.accept(","));
    tokens_.expect(")");
  }

  expression parse_unary() {
    increment_depth();
    expression result;
    if (tokens_.accept("-")) {
      result = make_call("negate", parse_unary());
    } else if (tokens_.accept("+")) {
      result = parse_unary();
    } else if (tokens_.accept("!")) {
      result = make_call("not", parse_unary());
    } else if (tokens_.peek().is_any("~ binary")) {
      const std::string name = to_lower(tokens_.next().text);
      result = make_call(name, parse_unary());
    } else {
      const std::size_t offset = tokens_.peek().offset;
      result = parse_primary();
      result.offset = offset;
      if (tokens_.peek().is_any("-> ->>")) {
        const bool unquote = tokens_.next().is("->>");
        const std::size_t path_offset = tokens_.peek().offset;
        expression path = parse_primary();
        if (!list_columns(path).empty()) throw syntax_error("expected a quoted path", path_offset);
        result = make_call("json_extract", std::move(result), std::move(path));
        if (unquote) result = make_call("json_unquote", std::move(result));
      }
      if (tokens_.accept("collate")) result = make_call("collate", std::move(result), parse_keyword());
    }
    --depth_;
    return result;
  }

  expression parse_keyword() { return {.kind = form::keyword, .text = to_lower(tokens_.next().text)}; }

  expression parse_literal() {
    const token& first = tokens_.next();
    if (first.kind == token_kind::number) return {.kind = form::number, .text = first.text};
    if (first.kind == token_kind::hex) return {.kind = form::bytes, .text = from_hex(first.text)};
    if (first.kind == token_kind::bits) {
      std::string bytes((first.text.size() + 7) / 8, '\0');
      for (std::size_t bit = 0; bit < first.text.size(); ++bit) {
        char& byte = bytes[bytes.size() - 1 - (bit / 8)];
        if (first.text[first.text.size() - 1 - bit] == '1') byte = static_cast<char>(byte | 1 << (bit % 8));
      }
      return {.kind = form::bytes, .text = bytes};
    }
    expression concatenated{.kind = form::string, .text = first.text};
    while (tokens_.peek().kind == token_kind::string) concatenated.text += tokens_.next().text;
    return concatenated;
  }

  expression parse_primary() {
    if (auto extension_operand = extension_.operand ? extension_.operand() : std::nullopt)
      return std::move(*extension_operand);
    const token& first = tokens_.peek();
    if (first.is_any("select with exists table")) throw syntax_error("a subquery is not allowed", first.offset);
    if (first.is("@")) throw syntax_error("a variable is not allowed", first.offset);
    if (tokens_.accept("(")) {
      expression row{.kind = form::call, .text = "row"};
      parse_list(row);
      return row.arguments.size() == 1 ? std::move(row.arguments[0]) : std::move(row);
    }
    if (first.kind == token_kind::end || first.kind == token_kind::symbol) tokens_.throw_expected("a value");
    if (!first.is_name()) return parse_literal();
    if (first.kind == token_kind::word) {
      if (auto special = parse_word_form()) return std::move(*special);
    }
    std::string name = tokens_.read_name();
    while (tokens_.accept(".")) name = tokens_.read_name();
    if (tokens_.peek_sequence("(")) throw syntax_error("a stored function is not allowed", first.offset);
    return {.kind = form::column, .text = std::move(name)};
  }

  std::optional<expression> parse_word_form() {
    const token& first = tokens_.peek();
    const token& second = tokens_.peek(1);
    if (tokens_.accept("null")) return expression{};
    if (first.is_any("true false"))
      return expression{.kind = form::number, .text = first.is("true") ? "1" : "0", .arguments = {parse_keyword()}};
    if (tokens_.accept("case")) return parse_case();
    if (first.is_any("and or not in is between like when then else end from as") && !second.is_any("= . )")) {
      tokens_.throw_expected("a value");
    }
    if (first.text.starts_with('_') && (second.kind == token_kind::string || second.kind == token_kind::hex)) {
      expression charset{.kind = form::keyword, .text = canonicalize_charset_name(tokens_.next().text.substr(1))};
      return make_call("introducer", parse_literal(), std::move(charset));
    }
    if (first.is_any("date time timestamp") && second.kind == token_kind::string) {
      const std::string name = to_lower(tokens_.next().text) + " literal";
      return make_call(name, parse_literal());
    }
    if (tokens_.accept("interval")) {
      expression amount = parse(comparison_level + 1);
      if (amount.is_call("row")) return make_call("interval()", std::move(amount));
      return make_call("interval", std::move(amount), parse_keyword());
    }
    if (second.is("(")) return parse_function();
    if (first.is_any(functions_without_parentheses))
      return expression{.kind = form::call, .text = to_lower(tokens_.next().text)};
    return std::nullopt;
  }

  expression parse_case() {
    expression result{.kind = form::call, .text = "case"};
    if (!tokens_.peek_sequence("when")) result = make_call("case of", parse());
    if (!tokens_.peek_sequence("when")) tokens_.throw_expected("WHEN");
    while (tokens_.accept("when")) {
      result.arguments.push_back(parse());
      tokens_.expect("then");
      result.arguments.push_back(parse());
    }
    result.arguments.push_back(tokens_.accept("else") ? parse() : expression{});
    tokens_.expect("end");
    return result;
  }

  // The tokens before the call's closing parenthesis, such as a type or a character set, as one keyword node.
  expression parse_trailing_keywords() {
    const std::size_t start = tokens_.get_cursor();
    while (!tokens_.peek_sequence(")")) {
      if (tokens_.peek().is_any("select ; @")) tokens_.throw_expected("a type");
      tokens_.skip();
    }
    return {.kind = form::keyword, .text = to_lower(tokens_.get_sql_since(start))};
  }

  expression parse_function() {
    expression result{.kind = form::call, .text = to_lower(tokens_.next().text)};
    auto& arguments = result.arguments;
    tokens_.expect("(");
    if (is_one_of(result.text, "extract timestampadd timestampdiff get_format") ||
        (result.text == "trim" && tokens_.peek().is_any("leading trailing both"))) {
      arguments.push_back(parse_keyword());
      tokens_.accept_any(", from");
    }
    if (!tokens_.peek_sequence(")")) {
      do {
        arguments.push_back(result.text == "position" ? parse_operand() : parse());
        if (result.text == "convert" && tokens_.accept(",")) result.text = "cast";
        if (result.text == "cast" || tokens_.peek().is_any("as using returning")) {
          tokens_.accept("as");
          arguments.push_back(parse_trailing_keywords());
        }
      } while (tokens_.accept_any(", from for in"));
    }
    tokens_.expect(")");
    return result;
  }

  token_stream& tokens_;
  grammar_extension& extension_;
  std::size_t& depth_ = extension_.depth;
};

void collect_columns(const expression& node, std::vector<std::string>& column_names) {
  const auto is_same_name = [&](const std::string& name) { return equal_ignoring_case(name, node.text); };
  if (node.kind == form::column && std::ranges::none_of(column_names, is_same_name)) column_names.push_back(node.text);
  for (const expression& argument : node.arguments) collect_columns(argument, column_names);
}

}  // namespace

expression parse_expression(token_stream& tokens, grammar_extension& extension) {
  return parser(tokens, extension).parse();
}

expression parse_expression(token_stream& tokens) {
  grammar_extension no_extension;
  return parse_expression(tokens, no_extension);
}

expression parse_expression(std::string_view text, const dialect& server) {
  token_stream tokens(text, server);
  expression result = parse_expression(tokens);
  if (!tokens.at_end()) tokens.throw_expected("an operator or the end");
  return result;
}

std::vector<std::string> list_columns(const expression& root) {
  std::vector<std::string> column_names;
  collect_columns(root, column_names);
  return column_names;
}

}  // namespace penstock
