#pragma once

#include <functional>
#include <optional>
#include <set>

#include "connectors/postgres/cascade_statements.hpp"
#include "sync/destinations/postgres/batch_executor.hpp"

namespace penstock {

// `find_apply_target` returns nullopt for an object that this thread does not write. Its changes go to
// `append_to_backlog`.
struct apply_scope {
  std::function<std::optional<apply_target>(object_id)> find_apply_target;
  std::function<void(const change&)> append_to_backlog;
};

// Replays a referential action on the target, and recursively the actions that it triggers, in bounded memory.
class cascade_executor {
 public:
  cascade_executor(apply_session& session, const routing_table& routes, const apply_scope& scope)
      : session_(session), routes_(routes), scope_(scope) {}

  void run(const cascade_link& link, change_kind action, postgres::encoded_list keys, std::string_view replacement,
           binlog_coordinate transaction_start);

 private:
  // Must run before any cursor is declared, because an open cursor prevents CREATE INDEX on its table.
  void create_collation_lookup_indexes(const cascade_link& link, change_kind action,
                                       std::set<std::pair<const cascade_link*, change_kind>>& visited);
  void run_recursively(const cascade_link& link, change_kind action, postgres::encoded_list keys,
                       std::string_view replacement, binlog_coordinate transaction_start);
  void run_for_exact_values(const postgres::cascade_step& step, binlog_coordinate transaction_start);
  void run_for_collation_equal_values(const postgres::cascade_step& step, binlog_coordinate transaction_start);
  // Calls `on_rows` with `rows`, the first fetch result, and then with each further one. Closes the cursor.
  void fetch_all(const std::string& cursor, result_rows rows, const std::function<void(const result_rows&)>& on_rows);

  apply_session& session_;
  const routing_table& routes_;
  const apply_scope& scope_;
  std::set<const cascade_link*> indexed_links_;
  std::uint64_t cursor_count_ = 0;
};

}  // namespace penstock
