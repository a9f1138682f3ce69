#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include <yaml-cpp/node/node.h>

#include "schema/errors.hpp"

namespace penstock {

// A usage_error whose message already contains the file and line.
struct located_error : usage_error {
  using usage_error::usage_error;
};

// A node of a task file. Every accessor throws located_error if the node has another type.
class setting {
 public:
  using readers = std::map<std::string, std::function<void(const setting&)>>;

  setting(const YAML::Node& node, std::string key, std::string path, int line)
      : node_(node), key_(std::move(key)), path_(std::move(path)), line_(line) {}

  [[nodiscard]] const std::string& get_key() const { return key_; }

  // Expands ${VARIABLE} references. Rejects text that contains a database URL.
  [[nodiscard]] std::string to_text() const;
  // For values that errors never quote. Variables in a URL's user information or secret options are percent-encoded.
  [[nodiscard]] std::string to_secret_text() const;
  [[nodiscard]] std::uint64_t to_number(std::uint64_t max) const;
  [[nodiscard]] bool to_bool() const;

  // Returns the index of the value in the space-separated `choices`.
  [[nodiscard]] std::size_t to_choice_index(std::string_view choices) const;

  // Returns the items of a sequence, or a scalar split at `separator`.
  [[nodiscard]] std::vector<setting> get_items(char separator) const;

  // Calls `on_entry` for each non-null entry of a map, and adds the entry's line to any usage_error.
  void for_each_entry(const std::function<void(const setting&)>& on_entry) const;
  // Calls the reader for each key of a map. Rejects unknown and duplicate keys.
  void read_map(const readers& known) const;

  // Adds this node's file and line to any usage_error from `operation`.
  void run_with_location(const std::function<void()>& operation) const;
  [[noreturn]] void fail(std::string_view cause) const;

 private:
  void for_each_key(const std::function<void(const setting&)>& on_entry) const;

  YAML::Node node_;
  std::string key_;
  std::string path_;
  int line_;
};

}  // namespace penstock
