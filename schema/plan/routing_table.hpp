#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <unordered_map>
#include <vector>

#include "schema/plan/change.hpp"
#include "schema/plan/table_plan.hpp"

namespace penstock {

// A foreign key whose referential actions change child rows without row events in the binlog.
struct cascade_link {
  object_id child{};
  std::uint16_t foreign_key_index = 0;      // its index in the child's foreign keys
  std::vector<std::size_t> parent_columns;  // source column indexes
  std::vector<std::size_t> child_columns;
  // The action on child rows when a parent row is deleted, and when its referenced columns are updated.
  std::optional<change_kind> on_delete;
  std::optional<change_kind> on_update;
  bool changes_padding = false;  // one side is CHAR or BINARY and the other has variable length
  // Whether a generated column that is replicated or filtered on, or the child's filter, reads `child_columns`.
  bool changes_generated_columns = false;
  bool changes_filter_columns = false;
  bool filter_rejects_null = false;  // SET NULL moves every row out of the filter
  // If set, its filter is the part of the child's that reads `child_columns`, and it reads no other column.
  std::shared_ptr<const table_plan> key_condition;
  // Whether the target has the data to replay that action, and every action that it triggers.
  bool replays_delete = false;
  bool replays_update = false;
  // The parent's target table rejects two referenced values that convert to the same value of the child's columns.
  bool has_distinct_parent_keys = false;
};

struct route {
  std::shared_ptr<const table_plan> plan;  // null while the definition is unknown
  object_id id{};
  table_state state = table_state::pending;
  load_id load = load_id::none;
  bool is_copying = false;  // the backlog belongs to a load, and not to a deferral
  // If set, cascades into this table trigger no further action: the same cascades into its key table do.
  bool has_key_table = false;
  std::optional<object_id> key_table;
  std::vector<cascade_link> children;
  std::vector<object_id> parents;

  [[nodiscard]] bool accepts_changes() const {
    return state == table_state::streaming || state == table_state::loading;
  }
  // The cascades in a load's backlog reach only the tables of that load.
  [[nodiscard]] bool can_cascade_to(const route& child) const { return !is_copying || child.load == load; }
};

// The route of every tracked table, compiled from one version of a catalog. Immutable after construction.
class routing_table {
 public:
  routing_table() = default;
  // Reuses the plans of `previous`, except for the `changed` objects.
  routing_table(const catalog& tables, const plan_context& context, const routing_table& previous,
                const std::set<object_id>& changed);

  // `key` must be normalized by dialect::normalize_name. Returns null for an untracked table.
  [[nodiscard]] const route* find(const source_name& key) const;
  [[nodiscard]] const route& at(object_id id) const { return routes_.at(id); }
  [[nodiscard]] bool contains(object_id id) const { return routes_.contains(id); }
  [[nodiscard]] const std::unordered_map<object_id, route>& get_routes() const { return routes_; }

  // The links that are triggered when `link` applies `action` to its child table, each with its action.
  [[nodiscard]] std::vector<std::pair<const cascade_link*, change_kind>> get_triggered_actions(
      const cascade_link& link, change_kind action) const;
  // Whether the child table accepts changes, and its `dml` setting includes `action`.
  [[nodiscard]] bool applies(const cascade_link& link, change_kind action) const;
  // The objects that a cascade from `id` can reach. Includes `id` only if it is part of a cycle.
  [[nodiscard]] std::set<object_id> get_descendants(object_id id) const;

 private:
  using visited_links = std::set<std::pair<const cascade_link*, change_kind>>;

  void add_links(const source_table_entry& child, const dialect& server);
  void add_link(route& parent, const source_table_entry& child, std::size_t key_index, const dialect& server);
  // `visited` is empty for the action that a row event triggers directly.
  bool can_replay(const cascade_link& link, change_kind action, visited_links& visited) const;

  std::unordered_map<object_id, route> routes_;
  std::map<source_name, object_id> by_name_;
};

}  // namespace penstock
