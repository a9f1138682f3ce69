#include "schema/model/dialect.hpp"

#include "schema/text.hpp"

namespace penstock {

source_name dialect::normalize_name(const source_name& name) const {
  return folds_table_names ? source_name{to_lower(name.database), to_lower(name.table)} : name;
}

std::string dialect::get_default_collation(std::string_view charset) const {
  const auto found = charsets.find(charset);
  return found == charsets.end() ? "" : found->second.default_collation;
}

std::string canonicalize_charset_name(std::string_view name) {
  std::string result = to_lower(name);
  if (get_collation_charset(result) == "utf8") result.insert(4, "mb3");
  return result;
}

std::string get_collation_charset(std::string_view collation) {
  return std::string(collation.substr(0, collation.find('_')));
}

}  // namespace penstock
