#include "schema/model/names.hpp"

namespace penstock {
namespace {

std::string quote_text(std::string_view text, char quote, std::string_view doubled_characters) {
  std::string result(1, quote);
  for (const char character : text) result.append(doubled_characters.contains(character) ? 2 : 1, character);
  return result + quote;
}

}  // namespace

std::string quote_mysql_identifier(std::string_view name) { return quote_text(name, '`', "`"); }
std::string quote_mysql_string(std::string_view text) { return quote_text(text, '\'', "'\\"); }
std::string quote_postgres_identifier(std::string_view name) { return quote_text(name, '"', "\""); }
std::string quote_postgres_string(std::string_view text) { return quote_text(text, '\'', "'"); }

}  // namespace penstock
