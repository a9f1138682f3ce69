#pragma once

#include <functional>
#include <string>
#include <string_view>

// Finds secrets in connection URLs and in text that may be a mistyped one.
namespace penstock {

// True for the URL options that hold a secret, such as password and sslpassword.
bool is_secret_option(std::string_view key);

// True if `text` contains "password=" or the same for another secret option.
bool has_secret_assignment(std::string_view text);

// True if `text` has a URL scheme, the form user:password@, or a secret assignment. Errors must not quote such text.
bool may_contain_secret(std::string_view text);

// Replaces each string literal of `sql` that may hold a secret, such as the CONNECTION of a FEDERATED table.
std::string mask_secret_literals(std::string_view sql);

// Replaces each secret in `url` with get_replacement(key), where the key of the password in the user information is
// "password". An empty replacement removes the secret together with its key.
std::string replace_url_secrets(std::string_view url,
                                const std::function<std::string(const std::string& key)>& get_replacement);

}  // namespace penstock
