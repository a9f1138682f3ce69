#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "connectors/mysql/session.hpp"
#include "schema/model/dialect.hpp"
#include "schema/reach/references.hpp"

namespace penstock::mysql {

// An object whose definition can pass a write on to other tables.
struct program_name {
  std::string type;  // as in SHOW CREATE: TRIGGER, FUNCTION, PROCEDURE, PACKAGE BODY, VIEW, or TABLE for a MERGE table
  source_name name;

  auto operator<=>(const program_name&) const = default;
};

struct trigger_entry {
  program_name trigger;
  write_kinds events;
};

// The programs of one database that the account can see.
struct program_directory {
  // Whether its privileges make these lists complete.
  bool lists_all_triggers = false;
  bool lists_all_routines = false;
  bool lists_all_tables = false;
  std::multimap<std::string, trigger_entry> triggers;   // by normalized table name
  std::multimap<std::string, program_name> routines;    // by name in lower case
  std::map<std::string, program_name> indirect_tables;  // views and MERGE tables, by normalized name
};

// `source` must be a new session: privileges that were granted after it connected are listed, but not in effect.
program_directory read_program_directory(session& source, const std::string& database, const dialect& server);

struct program_text {
  std::string sql;
  std::string charset_name;  // of `sql`
  std::vector<std::string> sql_modes;
};

// The CREATE statement as it was typed; information_schema drops the escapes from its string literals. Empty if the
// object is gone, or if the account may not read it.
std::optional<program_text> read_program_text(session& source, const program_name& program);

}  // namespace penstock::mysql
