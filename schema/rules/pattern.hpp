#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "schema/model/names.hpp"

namespace re2 {
class RE2;
}

namespace penstock {

// One part of a rule: a name with *, ?, [a-z] and [!a-z], or a literal in backquotes.
class name_pattern {
 public:
  // Parses one part and removes it from the start of `text`. Throws usage_error.
  static name_pattern parse(std::string_view& text, bool ignore_case);

  [[nodiscard]] bool matches(std::string_view name) const;
  [[nodiscard]] bool is_literal() const { return is_literal_; }
  [[nodiscard]] const std::string& to_text() const { return text_; }

 private:
  std::string text_;
  bool is_literal_ = true;
  bool ignores_case_ = false;
  std::shared_ptr<const re2::RE2> expression_;
};

// "db", "db.table" or "db.table=target".
struct rule {
  // Throws usage_error.
  static rule parse(std::string_view text, bool ignore_case);

  [[nodiscard]] bool matches(const source_name& name) const {
    return database.matches(name.database) && (!table || table->matches(name.table));
  }
  [[nodiscard]] bool is_literal() const { return database.is_literal() && (!table || table->is_literal()); }
  // Returns the two or three parts after "=", with wildcards resolved for `name`.
  [[nodiscard]] std::vector<std::string> get_target(const source_name& name) const;

  std::string text;
  name_pattern database;
  std::optional<name_pattern> table;
  std::vector<std::optional<std::string>> target;  // nullopt keeps the source name
};

// Quotes `name` if necessary, so that a rule matches it literally.
std::string escape_pattern(std::string_view name);

// Case-sensitive SQL LIKE, with the backslash as the escape character.
bool matches_like_pattern(const std::string& subject, std::string_view pattern);

}  // namespace penstock
