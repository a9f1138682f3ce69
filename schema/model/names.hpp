#pragma once

#include <compare>
#include <string>
#include <string_view>

namespace penstock {

std::string quote_mysql_identifier(std::string_view name);
// Requires a session without NO_BACKSLASH_ESCAPES; penstock's sessions never set it.
std::string quote_mysql_string(std::string_view text);
std::string quote_postgres_identifier(std::string_view name);
// Requires standard_conforming_strings, which penstock's sessions set.
std::string quote_postgres_string(std::string_view text);

struct source_name {
  std::string database;
  std::string table;

  auto operator<=>(const source_name&) const = default;
  [[nodiscard]] std::string to_text() const { return database + '.' + table; }
  [[nodiscard]] std::string to_sql() const {
    return quote_mysql_identifier(database) + '.' + quote_mysql_identifier(table);
  }
};

struct listed_object {
  source_name name;
  bool is_view = false;
};

// A relation inside one target database.
struct target_name {
  std::string schema;
  std::string table;

  auto operator<=>(const target_name&) const = default;
  [[nodiscard]] std::string to_text() const { return schema + '.' + table; }
  [[nodiscard]] std::string to_sql() const {
    return quote_postgres_identifier(schema) + '.' + quote_postgres_identifier(table);
  }
};

}  // namespace penstock
