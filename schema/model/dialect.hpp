#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "schema/model/names.hpp"

namespace penstock {

struct charset_info {
  std::string default_collation;
  std::uint32_t max_bytes = 1;
};

// The properties of a source server that affect how SQL text is interpreted.
struct dialect {
  bool is_mariadb = false;
  std::uint32_t version = 80400;  // major * 10000 + minor * 100 + patch
  bool folds_table_names = false;
  std::map<std::string, charset_info, std::less<>> charsets;
  bool utf8_means_utf8mb4 = false;  // MariaDB, when old_mode lacks UTF8_IS_UTF8MB3

  // The name under which this server stores the table. Compare names only in this form.
  [[nodiscard]] source_name normalize_name(const source_name& name) const;
  // Empty for a character set that the server does not support.
  [[nodiscard]] std::string get_default_collation(std::string_view charset) const;
};

// Converts a character set or collation name to lower case, and the alias "utf8" to "utf8mb3".
std::string canonicalize_charset_name(std::string_view name);
std::string get_collation_charset(std::string_view collation);

}  // namespace penstock
