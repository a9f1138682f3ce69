#include "runner/config/setting.hpp"

#include <re2/re2.h>
#include <yaml-cpp/yaml.h>

#include "connectors/mysql/endpoint.hpp"
#include "connectors/url_secrets.hpp"
#include "runner/config/nearest_word.hpp"
#include "schema/text.hpp"
#include "schema/values/charset.hpp"

namespace penstock {
namespace {

std::string redact(const std::string& text) { return may_contain_secret(text) ? "(a possible secret)" : text; }

}  // namespace

void setting::fail(std::string_view cause) const {
  throw located_error(fmt::format("{}, line {}: {}", path_, line_, cause));
}

void setting::run_with_location(const std::function<void()>& operation) const {
  try {
    operation();
  } catch (const located_error&) {
    throw;
  } catch (const usage_error& error) {
    fail(error.what());
  }
}

std::string setting::to_text() const {
  std::string text = to_secret_text();
  // Wrong indentation can make a URL part of another value, which errors quote and the task stores.
  static const RE2 database_url(R"((?:^|[^'"\w])(?:mysql|mariadb|postgres|postgresql)://)");
  if (RE2::PartialMatch(text, database_url)) {
    fail(key_ + " contains a database URL; check the indentation, and the space after each colon");
  }
  return text;
}

std::string setting::to_secret_text() const {
  if (!node_.IsScalar())
    fail(fmt::format("{} must be a single value; quote it if it contains a colon or starts with a bracket", key_));
  const std::string& raw_text = node_.Scalar();
  if (!is_clean_utf8(raw_text)) fail("invalid UTF-8; save the file as UTF-8");
  static const RE2 reference(R"((?s)(.*?)\$(\$?)\{(\w+)\})");
  std::string result;
  absl::string_view remaining = raw_text;
  for (std::string prefix, escape, name; RE2::Consume(&remaining, reference, &prefix, &escape, &name);) {
    result += prefix;
    const char* value = std::getenv(name.c_str());
    if (!escape.empty()) {
      result += "${" + name + '}';
    } else if (value == nullptr) {
      fail(fmt::format("the variable {} is not set; export it first", name));
    } else {
      const bool is_in_user_part =
          result.contains("://") && !result.contains('@') && remaining.contains('@') && !result.ends_with("://");
      std::string option;
      const bool is_secret_value =
          RE2::PartialMatch(result, R"(://.*[?&](\w+)=$)", &option) && is_secret_option(option);
      result += is_in_user_part || is_secret_value ? mysql::encode_url_component(value) : value;
    }
  }
  return std::string(trim(result.append(remaining)));
}

std::uint64_t setting::to_number(std::uint64_t max) const {
  std::string digits = to_text();
  std::erase(digits, '_');
  const auto value = parse_number<std::uint64_t>(digits);
  if (!value || *value > max) fail(fmt::format("{} must be an integer from 0 to {}, without a unit", key_, max));
  return *value;
}

bool setting::to_bool() const {
  if (!is_one_of(to_text(), "true false yes no on off")) fail(key_ + " must be true or false");
  return is_one_of(to_text(), "true yes on");
}

std::size_t setting::to_choice_index(std::string_view choices) const {
  const std::vector<std::string> known = split(choices, ' ');
  const auto found = std::ranges::find(known, to_lower(to_text()));
  if (found == known.end())
    fail(fmt::format("{} must be one of {}, not {:.40}", key_, join(known, ", "), redact(node_.Scalar())));
  return static_cast<std::size_t>(found - known.begin());
}

std::vector<setting> setting::get_items(char separator) const {
  std::vector<setting> children;
  if (node_.IsMap()) fail(key_ + " must be a list");
  if (node_.IsSequence()) {
    for (const YAML::Node& item : node_) children.emplace_back(item, "an item of " + key_, path_, item.Mark().line + 1);
    return children;
  }
  int line = line_;
  for (const std::string& part : split(node_.Scalar(), separator)) {
    if (separator == '\n' && node_.Scalar().contains('\n')) ++line;
    if (!trim(part).empty() && !trim(part).starts_with('#')) children.emplace_back(YAML::Node(part), key_, path_, line);
  }
  return children;
}

void setting::for_each_key(const std::function<void(const setting&)>& on_entry) const {
  if (!node_.IsMap()) fail(key_ + " must be a map, as in \"key: value\"");
  std::set<std::string> seen_keys;
  for (const auto& entry : node_) {
    const int line = entry.first.Mark().line + 1;
    const setting child(entry.second, setting(entry.first, "a key", path_, line).to_text(), path_, line);
    if (!seen_keys.insert(child.key_).second) child.fail("duplicate key " + child.key_);
    child.run_with_location([&] { on_entry(child); });
  }
}

void setting::for_each_entry(const std::function<void(const setting&)>& on_entry) const {
  for_each_key([&](const setting& child) {
    if (!child.node_.IsNull()) on_entry(child);
  });
}

void setting::read_map(const readers& known) const {
  std::set<std::string> seen_keys;
  for_each_key([&](const setting& child) {
    const auto reader = known.find(to_lower(child.key_));
    if (reader == known.end()) {
      const auto keys = std::views::keys(known);
      child.fail(fmt::format("unknown key {:.40}; did you mean {}?", redact(child.key_),
                             find_nearest_word(to_lower(child.key_), {keys.begin(), keys.end()})));
    }
    if (!seen_keys.insert(reader->first).second) child.fail("duplicate key " + child.key_);
    if (!child.node_.IsNull()) reader->second(child);
  });
}

}  // namespace penstock
