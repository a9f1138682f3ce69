#pragma once

#include <map>
#include <set>
#include <string>

#include "schema/catalog/name_registry.hpp"

namespace penstock {

// What happens to a source table's rows on the target when it is detached.
enum class row_retention : std::uint8_t { keep, remove };

// Plans the operations that make the target's tables match the catalog. It caches what it reads from the target, so use
// one planner for each transaction. table_assignment.cpp decides which target table a source table gets.
class table_planner {
 public:
  explicit table_planner(catalog_editor& catalog) : editor(catalog), names_(catalog) {}

  catalog_editor& editor;

  // The task's table of that name. One without sources is erased if a user has dropped or replaced it.
  const target_table_entry* find_table(const target_name& name);
  // Applies `policy` to the rows that a previous source wrote to the target table of `entry`. Without this call they
  // are kept, as those of a shard. Throws precondition_error if there are such rows and `policy` is `stop`.
  void apply_existing_rows_policy(const source_table_entry& entry, existing_rows_policy policy);
  // Assigns the table that the source's settings name: one of the task's, a preexisting one, or a new one.
  // Throws precondition_error and usage_error.
  void attach_source(object_id id);
  void detach_source(object_id id, row_retention retention);
  // Stops tracking a table without sources. It stays on the target.
  void erase_table(table_id id);
  // Renames a generated index or sequence that has the name, since the source's tables and views take precedence.
  void release_generated_name(const target_name& name);
  [[nodiscard]] bool is_name_available(const target_name& name);

  // Computes the table's model from its sources. Plans no operation.
  void map_schema(table_id id);
  // After map_schema: creates, empties or alters the table for a load of its pending sources.
  void prepare_for_load(table_id id);
  // After prepare_for_load, for sources that start without a load: creates the indexes.
  void complete_table(table_id id);
  // Maps the schema and alters the table in place. Sources whose values cannot be converted become pending.
  // `backfill_values` has the literal that existing rows get in each new column.
  void alter_in_place(table_id id, const std::map<std::string, std::string>& backfill_values = {});
  // Adopts the schema changes that tasks with other shard prefixes have made to shared tables.
  void reconcile_shared_tables();
  void move_table(table_id id, const target_name& name);
  void delete_source_rows(const source_table_entry& entry);
  void create_schema(const std::string& schema);

  // The schema that the table has on the target, which differs from its model during a reload.
  [[nodiscard]] target_table get_applied_schema(table_id id);
  void set_applied_schema(const target_table& table);
  void change_schema(const target_table& from, const target_table& to, const existing_row_info& rows);
  // Drops a column, if `applied_schema` has it, and updates `applied_schema`.
  void drop_target_column(target_table& applied_schema, const std::string& column);
  // Drops the task's views that read `name` or have that name. They are recreated, with their grants, after the edit.
  void drop_dependent_views(const target_name& name);
  void add_operation(target_operation planned) { editor.get_edit().operations.push_back(std::move(planned)); }

  // Whether the table may hold rows of more than one source.
  [[nodiscard]] bool is_shared(table_id id) const;
  // Throws user_error, which names `purpose`, if the source's rows cannot be distinguished from the others.
  [[nodiscard]] shard_filter get_source_filter(const source_table_entry& entry, std::string_view purpose) const;

 private:
  target_table_entry& add_table(const source_table_entry& entry);
  [[nodiscard]] bool has_rows_of_previous_source(const target_table_entry& table,
                                                 const source_table_entry& entry) const;
  [[nodiscard]] shard_filter get_task_filter(const target_table& table) const;
  table_id find_generated_name_owner(const target_name& name);
  void reload_reformatted_columns(table_id id, const target_table& previous_model);
  void prepare_for_reload(table_id id, const std::optional<detached_source>& last_source);
  void adopt_table(target_table_entry& table);
  void reserve_attributes(const target_table& from, const target_table& to);

  name_registry names_;
  bool has_creation_lock_ = false;
  std::set<target_name> truncated_tables_;
  std::set<std::pair<std::string, std::string>> suspended_constraints_;  // table and constraint name
  std::map<target_name, std::size_t> attribute_counts_;
};

}  // namespace penstock
