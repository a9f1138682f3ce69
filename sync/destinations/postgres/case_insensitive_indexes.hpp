#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "connectors/mysql/session.hpp"
#include "connectors/postgres/session.hpp"
#include "schema/postgres/index_mapper.hpp"

// Unique indexes on lower(), which keep the source's case-insensitive unique keys case-insensitive after finalization.
// A letter that lower() converts but the source's collation distinguishes, such as I in Turkish, is left as it is.
namespace penstock {

// Builds the indexes of one target database. `build_index` may be called from several threads.
class case_insensitive_index_builder {
 public:
  // `source` must not be used by other threads while `build_index` runs.
  case_insensitive_index_builder(mysql::session& source, postgres::session& target);

  // Idempotent. Returns the reason if the index cannot be built. With `is_concurrent`, writes are not blocked.
  std::optional<std::string> build_index(postgres::session& target, const target_table& table,
                                         const case_insensitive_key& key, bool is_concurrent);

 private:
  using letter_set = std::set<std::string>;

  // The letters that lower() converts, among the rows of `letter_query`, and that a collation of `part` distinguishes.
  letter_set find_distinct_letters(postgres::session& target, const case_insensitive_key::part& part,
                                   const std::string& letter_query);
  letter_set get_common_distinct_letters(postgres::session& target, const case_insensitive_key::part& part);
  [[nodiscard]] std::string format_parts(const case_insensitive_key& key,
                                         const std::vector<letter_set>& distinct_letters) const;

  mysql::session& source_;
  std::string collate_clause_;  // makes lower() convert non-ASCII letters; empty if the database's locale does
  std::recursive_mutex mutex_;  // guards source_ and common_letters_
  std::map<std::string, letter_set> common_letters_;  // by source collations
};

// Drops the indexes that build_index has built for `table`, and recreates those that they replaced.
void revert_case_insensitive_indexes(postgres::session& target, const target_table& table);

}  // namespace penstock
