#include "connectors/postgres/endpoint.hpp"

#include <algorithm>
#include <memory>

#include <boost/url/encode.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>
#include <fmt/format.h>
#include <libpq-fe.h>
#include <re2/re2.h>

#include "connectors/url_secrets.hpp"
#include "schema/errors.hpp"
#include "schema/text.hpp"

namespace penstock::postgres {

endpoint endpoint::parse(std::string_view url) {
  const bool is_url = url.starts_with("postgres://") || url.starts_with("postgresql://");
  const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> options(
      is_url ? PQconninfoParse(std::string(url).c_str(), nullptr) : nullptr, PQconninfoFree);
  endpoint result;
  for (const PQconninfoOption* option = options.get(); option != nullptr && option->keyword != nullptr; ++option) {
    if (option->val != nullptr && *option->val != '\0') result.parameters[option->keyword] = option->val;
  }
  // After an unencoded delimiter, part of a password becomes the value of a parameter that errors quote.
  const auto has_misplaced_secret = [](const auto& parameter) {
    const auto& [key, value] = parameter;
    if (is_secret_option(key)) return false;
    return has_secret_assignment(value) || (is_one_of(key, "host dbname") && value.contains('@'));
  };
  if (!options || std::ranges::any_of(result.parameters, has_misplaced_secret) ||
      !RE2::FullMatch(result.get_parameter("port"), "[0-9,]*")) {
    throw usage_error({.message = "the target is not a PostgreSQL URL",
                       .hint = "write postgres://user:password@host:port/database?option=value&option=value, with "
                               "libpq's options, and percent-encode any @ / ? % or space in the password"});
  }
  return result;
}

std::string endpoint::get_parameter(const std::string& key) const {
  const auto found = parameters.find(key);
  return found == parameters.end() ? "" : found->second;
}

endpoint endpoint::with_database(const std::string& name) const {
  endpoint result = *this;
  result.parameters["dbname"] = name;
  return result;
}

std::string endpoint::build_connection_string() const {
  std::map<std::string, std::string> all_parameters = parameters;
  all_parameters["client_encoding"] = "UTF8";
  all_parameters.insert({{"application_name", "penstock"},
                         {"connect_timeout", "10"},
                         {"keepalives_idle", "10"},
                         {"keepalives_interval", "5"},
                         {"keepalives_count", "3"}});
  // A URL contains no whitespace, which SOCI would collapse inside a quoted value.
  return "postgresql://?" + join(all_parameters, "&", [](const auto& parameter) {
           return parameter.first + '=' + boost::urls::encode(parameter.second, boost::urls::unreserved_chars);
         });
}

std::string endpoint::to_display_text() const {
  const auto format_parameter = [&](std::string_view prefix, const std::string& key, std::string_view suffix) {
    return parameters.contains(key) ? fmt::format("{}{}{}", prefix, get_parameter(key), suffix) : "";
  };
  return "postgres://" + format_parameter("", "user", "@") + get_parameter("host") + format_parameter(":", "port", "") +
         format_parameter("/", "dbname", "");
}

}  // namespace penstock::postgres
