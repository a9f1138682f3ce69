#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>

#include "schema/errors.hpp"
#include "schema/model/dialect.hpp"

namespace penstock {

// The sql_mode settings that affect tokenizing and parsing.
struct sql_mode {
  bool ansi_quotes = false;
  bool no_backslash_escapes = false;
  bool pipes_as_concat = false;
  bool real_as_float = false;
  bool bracket_quotes = false;  // [name], in MariaDB's MSSQL mode
  bool is_logged = false;       // the text is a binlog statement, not SHOW CREATE output
};

enum class token_kind : std::uint8_t { end, word, quoted_name, string, number, hex, bits, symbol };

struct token {
  token_kind kind = token_kind::end;
  std::string text;  // without quotes, prefixes and escapes
  std::size_t offset = 0;
  bool follows_space = false;
  bool is_national = false;  // N'text'

  // Whether this is the given keyword (in any letter case) or symbol.
  [[nodiscard]] bool is(std::string_view spelling) const;
  [[nodiscard]] bool is_any(std::string_view space_separated) const;
  [[nodiscard]] bool is_name() const { return kind == token_kind::word || kind == token_kind::quoted_name; }
  // The token as SQL for the default sql_mode.
  [[nodiscard]] std::string to_sql() const;
};

struct syntax_error : user_error {
  syntax_error(const std::string& message, std::size_t byte_offset) : user_error(message), offset(byte_offset) {}
  std::size_t offset;
};

// A lazy tokenizer for MySQL text. Skips comments, except executable comments that `server` would run.
// Does not own the text or the dialect. Every member may throw syntax_error.
class token_stream {
 public:
  token_stream(std::string_view text, const dialect& server, sql_mode mode = {});

  const token& peek(std::size_t lookahead = 0);
  const token& next();
  bool at_end() { return peek().kind == token_kind::end; }

  // Whether the space-separated keywords or symbols come next, in that order.
  bool peek_sequence(std::string_view sequence);
  bool accept(std::string_view sequence);
  bool accept_any(std::string_view alternatives);
  void expect(std::string_view sequence);
  std::string read_name();
  source_name read_table_name(std::string_view default_database);
  std::uint32_t read_uint32();
  // Skips one token, or a whole parenthesized group.
  void skip();
  // Consumes a parenthesized group and returns its content, formatted as by get_sql_since.
  std::string read_group();

  [[nodiscard]] std::size_t get_cursor() const { return cursor_; }
  // The tokens consumed since cursor `start`, as SQL for the default sql_mode, without comments.
  [[nodiscard]] std::string get_sql_since(std::size_t start) const;
  [[noreturn]] void throw_expected(std::string_view expected);

  [[nodiscard]] const dialect& get_server() const { return server_; }
  [[nodiscard]] const sql_mode& get_mode() const { return mode_; }

 private:
  token scan();
  void skip_whitespace();
  bool skip_comment();
  std::string scan_quoted(bool has_escapes);
  token scan_word_or_number();

  std::string_view text_;
  const dialect& server_;
  sql_mode mode_;
  std::size_t offset_ = 0;
  bool in_executable_comment_ = false;
  std::deque<token> tokens_;
  std::size_t cursor_ = 0;
};

}  // namespace penstock
