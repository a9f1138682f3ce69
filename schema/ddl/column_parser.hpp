#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "schema/model/source_table.hpp"
#include "schema/sql/tokens.hpp"

namespace penstock {

// A DEFAULT clause as written.
struct default_clause {
  column_default value;
  std::string introducer;           // the character set in _latin1'text' or N'text'
  bool is_hexadecimal = false;      // `value` is of kind hex, and was not written in bits
  std::uint32_t now_precision = 0;  // the argument of CURRENT_TIMESTAMP

  // For the current time, the text of the result is the precision if that is lower than the type's, as MariaDB allows.
  [[nodiscard]] column_default get_value(const column_type& type) const;
};

// A column as written, with the constraints that its attributes declare.
struct column_definition {
  source_column column;  // charset and collation are empty if inherited: see resolve_collation
  default_clause written_default;
  bool primary = false;
  bool unique = false;
  bool has_explicit_nullability = false;
  std::vector<check_constraint> checks;
};

// Parses a name, a type and attributes, and stops at the first token that is not an attribute.
column_definition parse_column(token_stream& tokens);
// Parses the value that follows DEFAULT or ON UPDATE.
default_clause parse_default(token_stream& tokens);
// Parses a CHECK constraint from its opening parenthesis.
check_constraint parse_check(token_stream& tokens, std::string name);
// Parses the part of a foreign key that follows REFERENCES.
void parse_references(token_stream& tokens, const std::string& default_database, foreign_key& key);

// Reads the name of a character set or collation, and returns its canonical form.
std::string parse_charset_name(token_stream& tokens);
// The full name of `collation`, which may be empty, DEFAULT or one of MariaDB's names without a character set.
std::string qualify_collation(const std::string& collation, const std::string& charset_name, const dialect& server);
// 1 for a type without a character set.
std::uint32_t get_max_character_bytes(const column_type& type, const dialect& server);

// Completes the character set and collation of `type`, inheriting from `table_collation`. Converts text types with the
// binary character set to binary types, and chooses the size of TEXT(n) and BLOB(n).
void resolve_collation(column_type& type, const std::string& table_collation, const dialect& server);

}  // namespace penstock
