#include "connectors/mysql/endpoint.hpp"

#include <algorithm>
#include <ranges>

#include <boost/url/encode.hpp>
#include <boost/url/parse.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>
#include <boost/url/url.hpp>
#include <fmt/format.h>

#include "connectors/url_secrets.hpp"
#include "schema/errors.hpp"
#include "schema/text.hpp"

namespace penstock::mysql {

namespace {

[[noreturn]] void throw_invalid_url() {
  throw usage_error({.message = "the source is not a MySQL URL",
                     .hint = "write mysql://user:password@host:port/database?option=value&option=value, and "
                             "percent-encode any @ / ? # % in the password"});
}

void add_option(std::string key, const std::string& value, endpoint& server) {
  // An empty list of values permits any value.
  static const std::map<std::string, std::string_view> known_options{
      {"allow-binlog-filters", "true false"},
      {"socket", ""},
      {"ssl-ca", ""},
      {"ssl-cert", ""},
      {"ssl-key", ""},
      {"ssl-mode", "disabled preferred required verify_ca verify_identity"}};
  std::ranges::replace(key, '_', '-');
  if (key == "sslmode") key = "ssl-mode";
  const auto known = known_options.find(key);
  if (known == known_options.end()) {
    throw usage_error({.message = "the source URL has an unknown option",
                       .hint = "the options are " + join(std::views::keys(known_options), ", ")});
  }
  const std::string_view values = known->second;
  if (!values.empty() && !is_one_of(value, values)) {
    throw usage_error(fmt::format("{} must be one of {}", key, join(split(values, ' '), ", ")));
  }
  if (has_secret_assignment(value)) throw_invalid_url();
  server.options[key] = values.empty() ? value : to_lower(value);
}

}  // namespace

endpoint endpoint::parse(std::string_view url) {
  // Only URL delimiters must be percent-encoded by the user; spaces and non-ASCII characters are encoded here.
  const auto is_url_character = [](char c) {
    return c > ' ' && c != '\x7f' && !std::string_view("\"<>\\^`{|}").contains(c);
  };
  const std::string encoded = boost::urls::encode(url, is_url_character);
  const auto parsed = boost::urls::parse_uri(encoded);
  if (!parsed || !is_one_of(parsed->scheme(), "mysql mariadb") || !parsed->has_authority() || parsed->has_fragment() ||
      parsed->segments().size() > 1 || (parsed->has_port() && parsed->port_number() == 0)) {
    throw_invalid_url();
  }
  endpoint result{.host = parsed->host_address(), .user = parsed->user()};
  if (parsed->has_port()) result.port = parsed->port_number();
  if (parsed->has_password()) result.password = parsed->password();
  if (!parsed->segments().empty()) result.database = parsed->segments().front();
  // After an unencoded delimiter, part of a password becomes a component that errors quote.
  if ((!parsed->has_userinfo() && parsed->encoded_path().contains('@')) ||
      has_secret_assignment(result.user + ' ' + result.host + ' ' + result.database)) {
    throw_invalid_url();
  }
  for (const auto& option : parsed->params()) add_option(to_lower(option.key), option.value, result);
  return result;
}

std::string endpoint::to_display_text() const {
  return fmt::format("mysql://{}{}{}:{}{}{}", user, user.empty() ? "" : "@",
                     host.contains(':') ? '[' + host + ']' : host, port, database.empty() ? "" : "/", database);
}

std::string redact_password(std::string_view url) {
  return replace_url_secrets(url, [](const std::string& /*key*/) { return ""; });
}

std::string encode_url_component(std::string_view text) {
  return boost::urls::encode(text, boost::urls::unreserved_chars);
}

}  // namespace penstock::mysql
