#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "connectors/postgres/session.hpp"
#include "connectors/state/records.hpp"
#include "schema/plan/row_encoding.hpp"

namespace penstock {
struct catalog_edit;
}

namespace penstock::state {

struct stored_pipeline {
  pipeline_record record;
  checkpoint resume;
  catalog tables;
};

// The state that commits together with rows. Writes are deferred into the session's open transaction.
class pipeline_store {
 public:
  pipeline_store(postgres::session& target, std::string task) : target_(target), task_(std::move(task)) {}

  // Empty if the pipeline is not stored, or there is no `_penstock` schema.
  std::optional<stored_pipeline> load_with_key_tables();
  // The same without the key tables, which only a running pipeline uses.
  std::optional<stored_pipeline> load();
  // Also erases their entries, but not their loads.
  void drop_key_tables();

  // Stores the record, the entries and the applied schemas. It does not touch loads.
  void save(const catalog_edit& edit);
  void save(const checkpoint& reached, double lag_seconds, std::uint64_t new_drift);
  void save(const pipeline_record& record);
  void save(const source_table_entry& entry);
  void save(const target_table_entry& table);
  // Records that readers of these tables lack a source commit, until the tables stream again.
  void mark_stale(const std::set<object_id>& objects);

  // The schema that the table has on the target, which is the same for all tasks that share it. Empty unless penstock
  // has created or adopted the table. The row stays locked until the transaction ends.
  std::optional<target_table> read_applied_schema(const target_name& name);
  void save_applied_schema(const target_table& table);
  // Another task's entry for this table.
  std::optional<target_table_entry> find_shared_table(const target_name& name);

  void record_substituted_values(const source_name& table, std::span<const substituted_value> values);
  // Whether a value of one of these columns was ever substituted.
  bool has_substituted_values(const source_name& table, const std::vector<std::string>& columns);
  // Call before a load. Otherwise rows without a key would be recorded twice, and dropped columns would keep values.
  void delete_substituted_values(const source_table_entry& entry);

 private:
  postgres::session& target_;
  std::string task_;
};

}  // namespace penstock::state
