#pragma once

#include <map>
#include <string>
#include <string_view>

namespace penstock::postgres {

// libpq's connection parameters. libpq reads the others from its environment variables and files.
struct endpoint {
  // Throws usage_error. Its message never quotes the URL.
  static endpoint parse(std::string_view url);

  [[nodiscard]] std::string get_parameter(const std::string& key) const;
  [[nodiscard]] std::string get_database() const { return get_parameter("dbname"); }
  [[nodiscard]] endpoint with_database(const std::string& name) const;
  // Adds penstock's defaults. The result contains the password.
  [[nodiscard]] std::string build_connection_string() const;
  [[nodiscard]] std::string to_display_text() const;

  std::map<std::string, std::string> parameters;
};

}  // namespace penstock::postgres
