#include "connectors/mysql/privileges.hpp"

#include <algorithm>

#include <re2/re2.h>

#include "schema/rules/pattern.hpp"

namespace penstock::mysql {

// information_schema omits the privileges of roles, so this parses SHOW GRANTS.
account_privileges::account_privileges(session& source) {
  static const RE2 statement(R"(^(GRANT|REVOKE) ([A-Z_, ]+) ON (?:\*|`((?:[^`]|``)+)`)\.\* (?:TO|FROM) )");
  const std::vector<result_rows> results = source.query_each({{std::string("SHOW GRANTS")}});
  if (results.empty()) return;
  for (const result_row& row : results[0]) {
    std::string verb;
    std::string privileges;
    grant entry;
    if (!RE2::PartialMatch(row[0], statement, &verb, &privileges, &entry.database_pattern)) continue;
    entry.is_revoke = verb == "REVOKE";
    RE2::GlobalReplace(&entry.database_pattern, "``", "`");
    for (const std::string& privilege : split(privileges, ',')) entry.privileges.emplace(trim(privilege));
    grants_.push_back(std::move(entry));
  }
}

bool account_privileges::grant::includes(const std::string& privilege) const {
  return privileges.contains(privilege) || privileges.contains("ALL PRIVILEGES");
}

bool account_privileges::has_global(const std::string& privilege) const {
  return std::ranges::any_of(
      grants_, [&](const grant& entry) { return entry.database_pattern.empty() && entry.includes(privilege); });
}

bool account_privileges::has_on_database(const std::string& privilege, const std::string& database) const {
  bool is_revoked = false;
  for (const grant& entry : grants_) {
    if (entry.database_pattern.empty() || !entry.includes(privilege)) continue;
    if (entry.is_revoke) {
      is_revoked = is_revoked || entry.database_pattern == database;
    } else if (matches_like_pattern(database, entry.database_pattern)) {
      return true;
    }
  }
  return !is_revoked && has_global(privilege);
}

bool account_privileges::has_on_any_database(const std::string& privilege) const {
  return std::ranges::any_of(grants_,
                             [&](const grant& entry) { return !entry.is_revoke && entry.includes(privilege); });
}

}  // namespace penstock::mysql
