#include "schema/sql/tokens.hpp"

#include <algorithm>
#include <array>
#include <ranges>

#include <fmt/format.h>

#include "schema/text.hpp"

namespace penstock {
namespace {

using namespace std::literals;

constexpr std::string_view digits = "0123456789";
constexpr std::string_view hex_digits = "0123456789abcdefABCDEF";

bool is_digit(char character) { return character >= '0' && character <= '9'; }
bool is_whitespace(char character) { return character == ' ' || (character >= '\t' && character <= '\r'); }

bool is_word_character(char character) {
  return is_digit(character) || (character >= 'a' && character <= 'z') || (character >= 'A' && character <= 'Z') ||
         character == '_' || character == '$' || static_cast<unsigned char>(character) >= 0x80;
}

bool consists_of(std::string_view text, std::string_view allowed) {
  return text.find_first_not_of(allowed) == std::string_view::npos;
}

std::size_t find_digits_end(std::string_view text, std::size_t from) {
  return std::min(text.find_first_not_of(digits, from), text.size());
}

// The length of the number at the start of `text`, or 0.
std::size_t get_number_length(std::string_view text) {
  std::size_t end = find_digits_end(text, 0);
  if (text.substr(end).starts_with('.')) end = find_digits_end(text, end + 1);
  if (end == 0 || text.substr(0, end) == ".") return 0;
  if (end + 1 < text.size() && (text[end] == 'e' || text[end] == 'E')) {
    const std::size_t start = end + (text[end + 1] == '+' || text[end + 1] == '-' ? 2 : 1);
    if (find_digits_end(text, start) > start) end = find_digits_end(text, start);
  }
  return end;
}

void append_escaped(char character, std::string& out) {
  constexpr auto escape_letters = "0bnrtZ"sv;
  constexpr auto escaped_characters = "\0\b\n\r\t\x1a"sv;
  if (character == '%' || character == '_') out += '\\';
  out += escape_letters.contains(character) ? escaped_characters[escape_letters.find(character)] : character;
}

}  // namespace

bool token::is(std::string_view spelling) const {
  return (kind == token_kind::word || kind == token_kind::symbol) && equal_ignoring_case(text, spelling);
}

bool token::is_any(std::string_view space_separated) const {
  return (kind == token_kind::word || kind == token_kind::symbol) && is_one_of(text, space_separated);
}

std::string token::to_sql() const {
  switch (kind) {
    case token_kind::quoted_name: return quote_mysql_identifier(text);
    case token_kind::string: return quote_mysql_string(text);
    case token_kind::hex: return text.size() % 2 == 0 ? "x'" + text + "'" : "0x" + text;
    case token_kind::bits: return "b'" + text + "'";
    default: return text;
  }
}

token_stream::token_stream(std::string_view text, const dialect& server, sql_mode mode)
    : text_(text), server_(server), mode_(mode) {}

bool token_stream::skip_comment() {
  const std::string_view remaining = text_.substr(offset_);
  if (remaining.starts_with('#') ||
      (remaining.starts_with("--") && (remaining.size() == 2 || is_whitespace(remaining[2])))) {
    offset_ += std::min(remaining.find('\n'), remaining.size());
    return true;
  }
  if (in_executable_comment_ && remaining.starts_with("*/")) {
    in_executable_comment_ = false;
    offset_ += 2;
    return true;
  }
  if (!remaining.starts_with("/*")) return false;
  const bool is_for_mariadb = server_.is_mariadb && remaining.starts_with("/*M!");
  if (is_for_mariadb || remaining.starts_with("/*!")) {
    const std::size_t start = is_for_mariadb ? 4 : 3;
    std::size_t length = std::min<std::size_t>(find_digits_end(remaining, start) - start, 6);
    if (length < 5) length = 0;
    const auto required_version = parse_number<std::uint32_t>(remaining.substr(start, length)).value_or(0);
    const bool is_mysql_only =
        server_.is_mariadb && !is_for_mariadb && required_version >= 50700 && required_version <= 99999;
    if (required_version <= server_.version && !is_mysql_only) {
      in_executable_comment_ = true;
      offset_ += start + length;
      return true;
    }
  }
  const auto end = remaining.find("*/", 2);
  if (end == std::string_view::npos) throw syntax_error("unterminated comment", offset_);
  offset_ += end + 2;
  return true;
}

void token_stream::skip_whitespace() {
  while (offset_ < text_.size()) {
    if (is_whitespace(text_[offset_])) {
      ++offset_;
    } else if (!skip_comment()) {
      return;
    }
  }
}

std::string token_stream::scan_quoted(bool has_escapes) {
  const std::size_t start = offset_;
  const char quote = text_[offset_++] == '[' ? ']' : text_[start];
  std::string content;
  while (offset_ < text_.size()) {
    const char character = text_[offset_++];
    const bool has_more = offset_ < text_.size();
    if (character == '\\' && has_escapes && has_more) {
      append_escaped(text_[offset_++], content);
    } else if (character != quote) {
      content += character;
    } else if (has_more && text_[offset_] == quote) {
      content += text_[offset_++];
    } else {
      return content;
    }
  }
  throw syntax_error("unterminated quoted string or identifier", start);
}

token token_stream::scan_word_or_number() {
  const std::string_view remaining = text_.substr(offset_);
  const std::string_view word(remaining.begin(), std::ranges::find_if_not(remaining, is_word_character));
  const bool is_qualified = !tokens_.empty() && tokens_.back().is(".") && text_[offset_ - 1] == '.' && !word.empty();
  if (const std::size_t length = get_number_length(remaining); length >= word.size() && !is_qualified) {
    offset_ += length;
    return {.kind = token_kind::number, .text = std::string(remaining.substr(0, length))};
  }
  offset_ += word.size();
  if (remaining.substr(word.size()).starts_with('\'') && is_one_of(word, "x b n")) {
    if (is_one_of(word, "n"))
      return {.kind = token_kind::string, .text = scan_quoted(!mode_.no_backslash_escapes), .is_national = true};
    const bool is_hex = is_one_of(word, "x");
    std::string content = scan_quoted(false);
    if (!consists_of(content, is_hex ? hex_digits : "01"))
      throw syntax_error("invalid digit in a hexadecimal or bit literal", offset_);
    return {.kind = is_hex ? token_kind::hex : token_kind::bits, .text = std::move(content)};
  }
  if (word.size() > 2 && !is_qualified) {
    const std::string content(word.substr(2));
    if (word.starts_with("0x") && consists_of(content, hex_digits)) return {.kind = token_kind::hex, .text = content};
    if (word.starts_with("0b") && consists_of(content, "01")) return {.kind = token_kind::bits, .text = content};
  }
  // A word that touches the dot of a qualified name is never a keyword.
  const std::string_view following = remaining.substr(word.size());
  const bool is_qualifier = following.size() > 1 && following[0] == '.' && is_word_character(following[1]);
  return {.kind = is_qualified || is_qualifier ? token_kind::quoted_name : token_kind::word, .text = std::string(word)};
}

token token_stream::scan() {
  const std::string_view remaining = text_.substr(offset_);
  if (remaining.empty()) return {};
  const char first = remaining[0];
  if (first == '`' || (first == '"' && mode_.ansi_quotes) || (first == '[' && mode_.bracket_quotes)) {
    return {.kind = token_kind::quoted_name, .text = scan_quoted(false)};
  }
  if (first == '\'' || first == '"') {
    return {.kind = token_kind::string, .text = scan_quoted(!mode_.no_backslash_escapes)};
  }
  const bool follows_name =
      offset_ > 0 && (is_word_character(text_[offset_ - 1]) || "`\"]"sv.contains(text_[offset_ - 1]));
  if (is_word_character(first) || (get_number_length(remaining) > 0 && !follows_name)) return scan_word_or_number();
  static constexpr std::array long_symbols{"<=>"sv, "->>"sv, "<="sv, ">="sv, "<>"sv, "!="sv,
                                           "<<"sv,  ">>"sv,  "&&"sv, "||"sv, "->"sv, ":="sv};
  const auto* symbol =
      std::ranges::find_if(long_symbols, [&](auto candidate) { return remaining.starts_with(candidate); });
  const std::size_t length = symbol == long_symbols.end() ? 1 : symbol->size();
  offset_ += length;
  return {.kind = token_kind::symbol, .text = std::string(remaining.substr(0, length))};
}

const token& token_stream::peek(std::size_t lookahead) {
  while (tokens_.size() <= cursor_ + lookahead) {
    const std::size_t previous_end = offset_;
    skip_whitespace();
    const std::size_t start = offset_;
    token& scanned = tokens_.emplace_back(scan());
    scanned.offset = start;
    scanned.follows_space = start != previous_end;
  }
  return tokens_[cursor_ + lookahead];
}

const token& token_stream::next() {
  if (at_end()) throw_expected("another token");
  return tokens_[cursor_++];
}

bool token_stream::peek_sequence(std::string_view sequence) {
  std::size_t lookahead = 0;
  return std::ranges::all_of(std::views::split(sequence, ' '),
                             [&](auto spelling) { return peek(lookahead++).is(std::string_view(spelling)); });
}

bool token_stream::accept(std::string_view sequence) {
  if (!peek_sequence(sequence)) return false;
  cursor_ += static_cast<std::size_t>(std::ranges::count(sequence, ' ')) + 1;
  return true;
}

bool token_stream::accept_any(std::string_view alternatives) {
  if (!peek().is_any(alternatives)) return false;
  ++cursor_;
  return true;
}

void token_stream::expect(std::string_view sequence) {
  if (!accept(sequence)) throw_expected(fmt::format("\"{}\"", sequence));
}

std::string token_stream::read_name() {
  if (!peek().is_name()) throw_expected("a name");
  return next().text;
}

source_name token_stream::read_table_name(std::string_view default_database) {
  if (accept(".")) return {.database = std::string(default_database), .table = read_name()};
  std::string first = read_name();
  if (accept(".")) return {.database = std::move(first), .table = read_name()};
  return {.database = std::string(default_database), .table = std::move(first)};
}

std::uint32_t token_stream::read_uint32() {
  const auto number = parse_number<std::uint32_t>(peek().text);
  if (peek().kind != token_kind::number || !number) throw_expected("an unsigned integer");
  next();
  return *number;
}

void token_stream::skip() {
  std::size_t depth = 0;
  do {
    const token& skipped = next();
    if (skipped.is("(")) ++depth;
    if (skipped.is(")") && depth > 0) --depth;
  } while (depth > 0);
}

std::string token_stream::read_group() {
  expect("(");
  const std::size_t start = get_cursor();
  while (!peek_sequence(")")) skip();
  std::string content = get_sql_since(start);
  next();
  return content;
}

std::string token_stream::get_sql_since(std::size_t start) const {
  std::string sql;
  for (std::size_t i = start; i < cursor_; ++i) {
    const token& current = tokens_[i];
    // "1--/**/2" must not become the comment "1-- 2".
    const bool is_second_dash = i > start && current.is("-") && tokens_[i - 1].is("-");
    // Likewise, "a"'b' must not become the single string 'a''b'.
    const bool would_join =
        i > start && current.kind == token_kind::string && tokens_[i - 1].kind != token_kind::symbol;
    if (i > start && (current.follows_space || is_second_dash || would_join)) sql += ' ';
    sql += current.to_sql();
  }
  return sql;
}

void token_stream::throw_expected(std::string_view expected) {
  const token& found = peek();
  const std::string found_text = found.kind == token_kind::end ? "the end" : fmt::format("{:.40}", found.to_sql());
  throw syntax_error(fmt::format("expected {}, found {}", expected, found_text), found.offset);
}

}  // namespace penstock
