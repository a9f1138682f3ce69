#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace penstock::mysql {

struct endpoint {
  // Throws usage_error. Its message never quotes the URL.
  static endpoint parse(std::string_view url);
  // Omits the password and the options.
  [[nodiscard]] std::string to_display_text() const;

  std::string host;
  std::uint16_t port = 3306;
  std::string user;
  std::optional<std::string> password;
  std::string database;
  std::map<std::string, std::string> options;  // by lower-case name, with hyphens
};

// Removes all secrets from a MySQL or PostgreSQL URL.
std::string redact_password(std::string_view url);
// Percent-encodes all but the unreserved characters.
std::string encode_url_component(std::string_view text);

}  // namespace penstock::mysql
