#include "connectors/url_secrets.hpp"

#include <vector>

#include <boost/url/pct_string_view.hpp>
#include <re2/re2.h>

#include "schema/text.hpp"

namespace penstock {
namespace {

constexpr const char* secret_key_pattern = R"((?i:\w*(?:password|passwd|pwd|secret|token)|scram_\w+_key))";

}  // namespace

bool is_secret_option(std::string_view key) {
  static const RE2 pattern(secret_key_pattern, RE2::Latin1);
  return RE2::FullMatch(key, pattern);
}

bool has_secret_assignment(std::string_view text) {
  static const RE2 pattern(std::string(secret_key_pattern).append(R"(\s*=)"), RE2::Latin1);
  return RE2::PartialMatch(text, pattern);
}

bool may_contain_secret(std::string_view text) {
  static const RE2 pattern("(?s):/|:.*@", RE2::Latin1);
  return RE2::PartialMatch(text, pattern) || has_secret_assignment(text);
}

std::string mask_secret_literals(std::string_view sql) {
  static const RE2 next_token(
      R"re((?s)(`[^`]*`|/\*[^!M].*?\*/|'(?:[^'\\]|\\.|'')*'|"(?:[^"\\]|\\.|"")*"|[^'"`/]+|.))re", RE2::Latin1);
  static const RE2 secret_word("(?i)pass|pwd|secret", RE2::Latin1);
  std::string masked;
  for (std::string token; RE2::Consume(&sql, next_token, &token);) {
    const bool is_literal = token[0] == '\'' || token[0] == '"';
    masked += is_literal && (may_contain_secret(token) || RE2::PartialMatch(token, secret_word)) ? "'***'" : token;
  }
  return masked;
}

std::string replace_url_secrets(std::string_view url,
                                const std::function<std::string(const std::string& key)>& get_replacement) {
  // As in libpq, the user information ends at the first @ before any /, so a password may contain ? and &.
  static const RE2 user_information(R"((\w+://[^:/@]*):([^/@]*)@)", RE2::Latin1);
  std::string result;
  if (std::string password; RE2::Consume(&url, user_information, &result, &password)) {
    const std::string replacement = password.empty() ? "" : get_replacement("password");
    result += (replacement.empty() ? "" : ":") + replacement + '@';
  }
  const std::size_t query_start = url.find('?');
  result += url.substr(0, query_start);
  if (query_start == std::string_view::npos) return result;

  std::vector<std::string> options;
  for (const std::string& option : split(url.substr(query_start + 1), '&')) {
    const std::string encoded_key = option.substr(0, option.find('='));
    const auto checked_key = boost::urls::make_pct_string_view(encoded_key);
    const std::string key(trim(checked_key ? checked_key->decode() : encoded_key));
    if (!is_secret_option(key)) {
      options.push_back(option);
    } else if (const std::string replacement = get_replacement(key); !replacement.empty()) {
      options.push_back(key + '=' + replacement);
    }
  }
  return result + (options.empty() ? "" : "?") + join(options, "&");
}

}  // namespace penstock
