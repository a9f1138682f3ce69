#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "connectors/mysql/session.hpp"
#include "schema/model/dialect.hpp"
#include "schema/model/source_table.hpp"

namespace penstock::mysql {

struct table_size {
  std::uint64_t rows = 0;  // the server's estimate
  std::uint64_t bytes = 0;
  std::uint64_t next_auto_increment = 0;
};

// The databases that the user can see, with their default collations.
std::map<std::string, std::string> list_databases(session& source);
// Tables and views, sorted by name. Omits sequences.
std::vector<listed_object> list_objects(session& source, const std::string& database);
std::map<source_name, table_size> read_sizes(session& source, std::span<const source_name> names);

// One result per name; empty if the table does not exist. Calls `on_progress` before each round trip. Throws
// user_error.
std::vector<std::optional<source_table>> read_definitions(session& source, std::span<const source_name> names,
                                                          const dialect& server,
                                                          const std::function<void()>& on_progress = {});

// A trigger, routine, event or sequence. penstock does not migrate these.
struct stored_program {
  std::string kind;
  source_name name;
  std::string table;  // of a trigger
  std::string text;   // empty if the user lacks the privilege to read it
};
std::vector<stored_program> list_programs(session& source, const std::string& database);
// The triggers of `tables`, and the other stored programs of their databases.
std::vector<stored_program> list_related_programs(session& source, const std::set<source_name>& tables);

// The output of SHOW CREATE VIEW. Empty if the view does not exist or the user lacks SHOW VIEW.
std::string read_view(session& source, const source_name& name);

}  // namespace penstock::mysql
