#include "schema/catalog/catalog_edit.hpp"

#include <fmt/format.h>

namespace penstock {

std::string shard_filter::to_sql() const {
  if (matches_all_rows()) return "true";
  const std::string quoted_column = quote_postgres_identifier(column);
  const std::string quoted_value = quote_postgres_string(value);
  return is_prefix ? fmt::format("starts_with({}, {})", quoted_column, quoted_value)
                   : fmt::format("{} = {}", quoted_column, quoted_value);
}

}  // namespace penstock
