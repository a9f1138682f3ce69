#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "schema/catalog/catalog.hpp"
#include "schema/sql/expression.hpp"

// The effect of a source session's sql_mode, character sets, time zone and locale on definitions and values.
namespace penstock {

// The sql_mode settings that replay takes into account. Some are different bits in MySQL and in MariaDB.
enum class mode_flag : std::uint8_t {
  real_as_float,
  pipes_as_concat,
  ansi_quotes,
  no_unsigned_subtraction,
  oracle_syntax,
  bracket_quotes,
  timestamp_as_datetime,
  no_backslash_escapes,
  high_not_precedence,
  no_engine_substitution,
  pad_char_to_full_length,
  empty_string_is_null,
  alternative_time_rounding,  // MySQL truncates fractional seconds instead of rounding them; MariaDB the reverse
};

bool is_ascii(std::string_view text);
// Whether the character set encodes ASCII characters as ASCII does.
bool is_ascii_compatible(std::string_view charset_name);

bool has_mode(const logged_statement& statement, mode_flag flag, const dialect& server);
// Whether the sql_mode has a bit that was added to the server after this code was written.
bool has_unknown_mode(const logged_statement& statement, const dialect& server);

// Throws user_error if `sql`, an expression in `statement`, has another meaning in the default sql_mode, in which
// definitions store their expressions.
void require_mode_independent_syntax(const std::string& sql, const logged_statement& statement, const dialect& server);

// Whether the value of `root`, over the columns of `table`, can vary with the session's time zone or locale.
bool is_session_dependent(const expression& root, const source_table& table);
// The same for a generated column. False for other columns, and for an expression that cannot be parsed.
bool is_session_dependent(const source_column& column, const source_table& table, const dialect& server);

}  // namespace penstock
