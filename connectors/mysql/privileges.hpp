#pragma once

#include <set>
#include <string>
#include <vector>

#include "connectors/mysql/session.hpp"

namespace penstock::mysql {

// The global and database-level privileges of the current account and its active roles.
class account_privileges {
 public:
  // Has no privileges if the server rejects SHOW GRANTS.
  explicit account_privileges(session& source);

  // `privilege` is in upper case, as in a GRANT statement.
  [[nodiscard]] bool has_global(const std::string& privilege) const;
  [[nodiscard]] bool has_on_database(const std::string& privilege, const std::string& database) const;
  [[nodiscard]] bool has_on_any_database(const std::string& privilege) const;

 private:
  struct grant {
    bool is_revoke = false;
    std::set<std::string> privileges;
    std::string database_pattern;  // a LIKE pattern; empty for *.*

    [[nodiscard]] bool includes(const std::string& privilege) const;
  };

  std::vector<grant> grants_;
};

}  // namespace penstock::mysql
