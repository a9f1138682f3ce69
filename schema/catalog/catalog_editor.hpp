#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "schema/catalog/catalog_edit.hpp"
#include "schema/catalog/catalog_lookups.hpp"
#include "schema/plan/routing_table.hpp"

namespace penstock {

struct catalog_context {
  std::string database;   // on the target
  std::string task_name;  // for the names of key tables; if empty, as in a preview, none are created
  const dialect& server;
  target_features features;
  charset_source charsets;
  bool follows_binlog = false;
  catalog_lookups lookups;
};

// A pipeline's catalog in memory, with indexes by name. Planners change it through this class, which records each
// change in a catalog_edit and performs no I/O. If an edit is not committed, discard the editor.
// Not thread-safe. References to entries stay valid until the entry is erased.
class catalog_editor {
 public:
  catalog_editor(catalog_context editor_context, pipeline_record record, catalog tables);

  const catalog_context context;

  [[nodiscard]] const selection& get_rules() const { return rules_; }
  [[nodiscard]] const task_definition& get_task() const { return rules_.get_definition(); }
  [[nodiscard]] const catalog& get_catalog() const { return catalog_; }
  [[nodiscard]] const pipeline_record& get_record() const { return record_; }
  [[nodiscard]] const source_table_entry& at(object_id id) const { return catalog_.objects.at(id); }
  [[nodiscard]] const target_table_entry& at(table_id id) const { return catalog_.tables.at(id); }
  [[nodiscard]] const source_table_entry* find(const source_name& name) const;
  [[nodiscard]] const target_table_entry* find(const target_name& name) const;
  [[nodiscard]] const source_table_entry* find_key_table(object_id owner) const;
  // The source tables that write to a target table, in order of name.
  [[nodiscard]] std::vector<const source_table_entry*> list_sources(table_id id) const;
  // Increases with each update, so that a definition that was read earlier can be recognized as outdated.
  [[nodiscard]] std::uint64_t get_version(object_id id) const;

  // Whether the rules select the name, for any target database, and it is not a shadow table. The result for a name is
  // fixed until the edit is taken.
  bool is_selected(const source_name& name);
  // Empty unless the name is selected for this target database.
  std::optional<object_settings> find_settings(const source_name& name, std::span<const source_name> former_names = {});

  // With settings the table becomes pending, and otherwise unselected. A new entry has an unknown definition.
  source_table_entry& add_source(const source_name& name, std::optional<object_settings> settings);
  // The new entry is pending, and cannot be found by name.
  source_table_entry& add_key_table(object_id owner);
  target_table_entry& add_target(target_table_entry table);
  // Both cancel the loads that depend on the entry, and invalidate its table plans.
  source_table_entry& update(object_id id);
  target_table_entry& update(table_id id);
  // For members that no table plan depends on.
  source_table_entry& update_metadata(object_id id);
  target_table_entry& update_metadata(table_id id);
  void rename(object_id id, const source_name& name);
  void rename(table_id id, const target_name& name);
  void assign_target(object_id id, table_id table);
  void erase(object_id id);
  void erase(table_id id);
  pipeline_record& update_record();
  void set_definition(const task_definition& definition);

  // The only way to change a table's state. `load` goes with load_started and deferred; `cause` is logged if a reload
  // follows.
  void apply_event(object_id id, table_event event, const std::string& cause = "", load_id load = load_id::none);

  // The edit in progress, for planners to add operations and notices.
  catalog_edit& get_edit() { return edit_; }
  // Returns the changes since the last call.
  catalog_edit take_edit();
  // Compiles the catalog, reusing the plans of unchanged tables. Throws usage_error.
  const std::shared_ptr<const routing_table>& rebuild_routing();
  [[nodiscard]] const std::shared_ptr<const routing_table>& get_routes() const { return routes_; }

 private:
  void cancel_load(const source_table_entry& loading);
  void set_next_state(object_id id, table_event event, load_id load);

  pipeline_record record_;
  selection rules_;
  catalog catalog_;
  std::shared_ptr<const routing_table> routes_ = std::make_shared<routing_table>();

  std::map<source_name, object_id> sources_by_name_;
  std::map<object_id, object_id> key_tables_by_owner_;
  std::map<target_name, table_id> targets_by_name_;
  std::map<table_id, std::set<object_id>> sources_by_target_;
  std::map<object_id, std::uint64_t> versions_;
  std::uint32_t last_object_id_ = 0;
  std::uint32_t last_table_id_ = 0;

  catalog_edit edit_;
  std::map<source_name, bool> is_shadow_table_;
  std::set<object_id> outdated_plans_;
  std::set<object_id> updated_sources_;
  std::set<table_id> updated_targets_;
};

// Marks the table's rows and its definition as unreliable: both are read from the source again.
void invalidate_definition(catalog_editor& editor, object_id id, const std::string& cause);
// Reloads a table whose definition has not changed.
void request_reload(catalog_editor& editor, object_id id, const std::string& cause);
// Detaches the entry and clears its settings. It keeps its former names if it had dropped columns.
void deselect(catalog_editor& editor, object_id id);
bool has_dropped_columns(const object_settings& settings);
bool are_all_sources_streaming(const catalog_editor& editor, table_id id);

}  // namespace penstock
