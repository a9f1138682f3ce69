#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "schema/ddl/column_parser.hpp"
#include "schema/model/source_table.hpp"
#include "schema/sql/tokens.hpp"

namespace penstock {

// MariaDB's PERIOD FOR name (start_column, end_column).
struct period_definition {
  std::string name;
  std::string start_column;
  std::string end_column;
};

struct foreign_key_definition {
  foreign_key key;
  std::string index_name;  // of its implicit index; empty if the server generates the name
};

// One entry between the parentheses of CREATE TABLE.
using table_element =
    std::variant<period_definition, column_definition, source_index, foreign_key_definition, check_constraint>;

table_element parse_table_element(token_stream& tokens, const std::string& database);
// Reads UNIQUE, FULLTEXT or the like, if one of them comes next.
index_kind parse_index_kind(token_stream& tokens);
// Parses the parenthesized key parts and the index options around them.
void parse_key_parts(token_stream& tokens, source_index& index);

// The table options that penstock tracks.
struct table_options {
  std::optional<std::string> engine;
  std::string charset;    // as written, so possibly "default"; empty if the statement has none
  std::string collation;  // likewise
  std::optional<std::string> comment;
  bool system_versioned = false;

  [[nodiscard]] bool has_collation() const { return !charset.empty() || !collation.empty(); }
  // The collation that the options select, given the `current` one. Empty if it cannot be determined.
  [[nodiscard]] std::string get_collation(const std::string& current, const dialect& server) const;
};

// Parses one table option. Returns false if the next token does not start one.
bool parse_table_option(token_stream& tokens, table_options& options);

// Whether `sql` is a CREATE TABLE in the layout of SHOW CREATE TABLE.
bool is_show_create_output(std::string_view sql);
// SHOW CREATE TABLE prints '?' for a character outside the Basic Multilingual Plane. Returns whether an ENUM or SET
// value or the default of `column` has a '?' that may stand for one.
bool may_hide_supplementary_characters(const source_column& column);

// Parses the output of SHOW CREATE TABLE. Throws syntax_error.
source_table parse_table_definition(const source_name& name, std::string_view definition, const dialect& server);

}  // namespace penstock
