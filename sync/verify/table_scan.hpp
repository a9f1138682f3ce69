#pragma once

#include <functional>

#include "connectors/postgres/comparable_rows.hpp"
#include "schema/plan/routing_table.hpp"
#include "sync/runtime/apply_session.hpp"
#include "sync/verify/difference_sketch.hpp"

namespace penstock {

// Reads a target table, and the source tables that write the same columns of it, in a common comparable row format.
class table_scan {
 public:
  // `row` is valid only during the call.
  using row_handler = std::function<void(row_digest digest, std::string_view row)>;

  table_scan(task_context& task, std::vector<const table_plan*> plans);

  // These two may run concurrently on separate sessions.
  void read_source(apply_session& session, const row_handler& on_row) const;
  void read_target(postgres::session& target, const row_handler& on_row) const;

  // Calls `on_key` with the digest of each key that the binlog changes between `from` and `to`. Returns false if a
  // cascade, a statement or an XA commit may have changed other keys too.
  bool read_changed_keys(apply_session& session, const std::shared_ptr<const routing_table>& routes,
                         const position& from, binlog_coordinate to,
                         const std::function<void(std::uint64_t)>& on_key) const;

  // The row arguments are in the comparable format.
  [[nodiscard]] std::string format_key(postgres::session& target, std::string_view row) const;
  [[nodiscard]] std::vector<std::string> list_differing_columns(std::string_view first_row,
                                                                std::string_view second_row) const;

 private:
  [[nodiscard]] row_digest compute_digest(std::string_view row) const;

  task_context& task_;
  std::vector<const table_plan*> plans_;
  const table_plan& plan_;
  postgres::comparable_rows rows_;
  postgres::comparable_rows keys_;
  std::size_t last_key_field_;
};

}  // namespace penstock
