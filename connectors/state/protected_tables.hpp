#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "connectors/postgres/session.hpp"
#include "schema/errors.hpp"
#include "schema/model/names.hpp"

// _penstock.protected_tables lists the target tables that the application has taken over. Its rows outlive their task.
// They refer to tables by regclass, so they follow a rename, pg_upgrade and pg_dump, and do not apply to a new table of
// the same name.
namespace penstock::state {

enum class protection_kind : std::uint8_t {
  cut_over,           // protected unconditionally
  migrated,           // protected as soon as it has a row that was written after the call of protect_tables
  migrated_untracked  // the migration ended at an unknown time, so the table counts as written since
};

struct protected_table {
  target_name name;
  std::string task;
  bool is_cut_over = false;  // otherwise it was written after `migrate`

  // "public.t was cut over by task shop"
  [[nodiscard]] std::string to_text() const;
};

// Protects all tables of `task` in this database. Requires prepare_format.
void protect_tables(postgres::session& target, const std::string& task, protection_kind kind);

void unprotect_tables(postgres::session& target, const std::set<target_name>& names);

// Returns the protected tables among `names`. Read-only; works on any format, and without the schema. A migrated table
// is scanned for new rows, unless `only_cut_over` omits such tables.
std::vector<protected_table> find_protected_tables(postgres::session& target, const std::set<target_name>& names,
                                                   bool only_cut_over = false);

// Read-only. Throws precondition_error if `name` is protected.
void require_not_protected(postgres::session& target, const target_name& name);

}  // namespace penstock::state
