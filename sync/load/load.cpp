#include "sync/load/load.hpp"

#include <algorithm>
#include <map>

#include "schema/catalog/load_planner.hpp"

namespace penstock {
namespace {

using state::load_step;

// The tables that are in a cycle of cascades with `id`.
std::set<object_id> find_cascade_cycle(const routing_table& routes, object_id id) {
  std::set<object_id> cycle = routes.get_descendants(id);
  if (!cycle.contains(id)) return {};
  std::erase_if(cycle, [&](object_id other) { return !routes.get_descendants(other).contains(id); });
  return cycle;
}

}  // namespace

load::load(state::load_record record, std::shared_ptr<const routing_table> current_routes,
           const catalog& current_catalog, bool follows_binlog)
    : lease(record.lease), routes(std::move(current_routes)) {
  for (state::load_member& member : record.members) {
    const route& table_route = routes->at(member.object);
    const source_table_entry& entry = current_catalog.objects.at(member.object);
    table_load& table = tables.emplace_back(std::move(member), table_route.plan, std::nullopt,
                                            current_catalog.tables.at(entry.table).is_preexisting, entry.was_streaming);
    table.needs_consistent_snapshot =
        follows_binlog && needs_consistent_snapshot(table_route, current_catalog, table.record.is_staged);
    if (table.record.is_staged)
      table.staging_plan = table.plan->create_staging_plan(state::get_staging_table_name(lease.load, entry.id));
  }
  std::map<object_id, snapshot_group*> groups_by_table;
  for (table_load& table : tables) {
    const object_id id = table.record.object;
    if (table.record.step >= load_step::copied) continue;
    if (!groups_by_table.contains(id)) {
      snapshot_group* group = groups_by_table[id] = &groups.emplace_back();
      for (const object_id other : table.needs_consistent_snapshot ? find_cascade_cycle(*routes, id) : std::set{id})
        groups_by_table[other] = group;
    }
    groups_by_table[id]->tables.push_back(&table);
  }
  for (const auto& [id, group] : groups_by_table) {
    for (const object_id parent : routes->at(id).parents) {
      const auto parent_group = groups_by_table.find(parent);
      if (parent_group == groups_by_table.end() || parent_group->second == group ||
          routes->at(parent).parents.empty() || !follows_binlog)
        continue;
      parent_group->second->children.push_back(group);
      ++group->pending_parent_count;
    }
  }
}

binlog_coordinate load::get_high_watermark() const {
  return std::ranges::max(tables |
                          std::views::transform([](const table_load& table) { return table.record.high_watermark; }));
}

std::vector<object_id> load::list_objects() const {
  std::vector<object_id> ids;
  for (const table_load& table : tables) ids.push_back(table.record.object);
  return ids;
}

std::set<object_id> find_interrupted_snapshots(const state::load_record& record, const routing_table& routes,
                                               const catalog& tables) {
  std::set<object_id> interrupted;
  for (const state::load_member& member : record.members) {
    if (member.step == load_step::copying &&
        needs_consistent_snapshot(routes.at(member.object), tables, member.is_staged))
      interrupted.insert(member.object);
  }
  // Cascade children need a later snapshot, and shards without a shard column can only be emptied together.
  for (std::size_t previous_size = 0; std::exchange(previous_size, interrupted.size()) != interrupted.size();) {
    for (const object_id id : std::set(interrupted)) {
      const table_plan* plan = routes.at(id).plan.get();
      if (!routes.at(id).parents.empty()) interrupted.merge(routes.get_descendants(id));
      if (plan == nullptr || plan->can_identify_source_rows) continue;
      for (const state::load_member& other : record.members) {
        if (routes.at(other.object).plan->table.name == plan->table.name) interrupted.insert(other.object);
      }
    }
  }
  return interrupted;
}

}  // namespace penstock
