#include "schema/plan/routing_table.hpp"

#include <algorithm>

#include "schema/plan/cascade_dependencies.hpp"

namespace penstock {
namespace {

// Routes distinguish only what happens to a row change.
table_state get_route_state(const source_table_entry& entry) {
  if (entry.load != load_id::none) return table_state::loading;
  return applies_changes(entry.state) ? table_state::streaming : entry.state;
}

std::optional<change_kind> get_cascade_kind(referential_action action, change_kind cascade) {
  if (action == referential_action::none) return std::nullopt;
  return action == referential_action::cascade ? cascade : change_kind::cascade_null;
}

bool has_common_column(const std::vector<std::size_t>& left, const std::vector<std::size_t>& right) {
  return std::ranges::find_first_of(left, right) != left.end();
}

// SET NULL on a column hides the row from another foreign key on that column, and the order in which the source ran the
// two actions is unknown.
bool shares_columns(const source_table& table, const cascade_link& link) {
  const auto is_link_column = [&](const std::string& name) {
    return std::ranges::contains(link.child_columns, table.find_column(name));
  };
  return std::ranges::count_if(table.foreign_keys, [&](const foreign_key& key) {
           return key.cascades() && std::ranges::any_of(key.columns, is_link_column);
         }) > 1;
}

// Whether the referenced values can be read from the parent's target table as the child's fields.
bool can_read_referenced_keys(const table_plan& parent, const table_plan& child, const cascade_link& link) {
  const auto is_exact_number = [](wire_format format) { return is_integer(format) || format == wire_format::numeric; };
  for (std::size_t i = 0; i < link.parent_columns.size(); ++i) {
    const auto from = parent.find_field(link.parent_columns[i]);
    const auto to = child.find_field(link.child_columns[i]);
    if (!from || !to) return false;
    const wire_format parent_format = parent.fields[*from].column.type.format;
    const wire_format child_format = child.fields[*to].column.type.format;
    if (parent_format != child_format && !(is_exact_number(parent_format) && is_exact_number(child_format)))
      return false;
    // These keys are read from the target, where the source's values are not available to check.
    for (const value_ambiguity ambiguity : {parent.fields[*from].ambiguity, child.fields[*to].ambiguity}) {
      const bool needs_distinct_keys = ambiguity == value_ambiguity::datetime || ambiguity == value_ambiguity::all;
      if (ambiguity == value_ambiguity::nullable_datetime || (needs_distinct_keys && !link.has_distinct_parent_keys))
        return false;
    }
  }
  return true;
}

bool has_distinct_parent_keys(const route& parent, const route& child, const cascade_link& link) {
  if (!parent.accepts_changes() || !child.accepts_changes() || !parent.plan || !child.plan) return false;
  if (parent.plan->filter || parent.plan->allows_row_mismatch) return false;
  std::vector<std::string> referenced_columns{parent.plan->table.shard_column};
  for (const auto [parent_column, child_column] : std::views::zip(link.parent_columns, link.child_columns)) {
    const auto parent_index = parent.plan->find_field(parent_column);
    const auto child_index = child.plan->find_field(child_column);
    if (!parent_index || !child_index) return false;
    const field_plan& parent_field = parent.plan->fields[*parent_index];
    const field_plan& child_field = child.plan->fields[*child_index];
    const target_type& parent_type = parent_field.column.type;
    const target_type& child_type = child_field.column.type;
    const bool has_same_conversion = child_field.ambiguity == value_ambiguity::all
                                         ? parent_type == child_type
                                         : parent_type.format == child_type.format;
    // A unique index does not compare NULLs.
    if (parent_field.ambiguity == value_ambiguity::nullable_datetime) return false;
    if (child_field.ambiguity != value_ambiguity::none && !has_same_conversion) return false;
    referenced_columns.push_back(parent_field.column.name);
  }
  return std::ranges::any_of(parent.plan->table.indexes, [&](const target_index& index) {
    return index.unique && index.method == "btree" &&
           std::ranges::all_of(index.columns, [&](const std::string& column) {
             return std::ranges::contains(referenced_columns, column);
           });
  });
}

}  // namespace

routing_table::routing_table(const catalog& tables, const plan_context& context, const routing_table& previous,
                             const std::set<object_id>& changed) {
  const auto source_entries = tables.get_source_entries();
  for (const auto& [id, source_entry] : tables.objects) {
    route& entry = routes_[id] = {.id = id,
                                  .state = get_route_state(source_entry),
                                  .load = source_entry.load,
                                  .is_copying = has_load(source_entry.state),
                                  .has_key_table = source_entry.has_key_table};
    if (!source_entry.key_table_owner) by_name_[context.server.normalize_name(source_entry.source.name)] = id;
    if (!source_entry.definition_known) continue;
    if (!changed.contains(id) && previous.contains(id) && previous.at(id).plan) {
      entry.plan = previous.at(id).plan;
      continue;
    }
    const bool accepts_changes = entry.accepts_changes();
    entry.plan = std::make_shared<table_plan>(
        build_table_plan(source_entry, accepts_changes ? &tables.tables.at(source_entry.table) : nullptr,
                         accepts_changes && source_entries.at(source_entry.table).size() > 1, context));
  }
  for (const auto& [id, source_entry] : tables.objects) {
    if (source_entry.key_table_owner && contains(*source_entry.key_table_owner))
      routes_.at(*source_entry.key_table_owner).key_table = id;
  }
  for (const auto& [id, source_entry] : tables.objects) add_links(source_entry, context.server);
  for (auto& [id, entry] : routes_) {
    for (cascade_link& link : entry.children) {
      visited_links visited;
      link.replays_delete = link.on_delete && can_replay(link, *link.on_delete, visited);
      visited.clear();
      link.replays_update = link.on_update && can_replay(link, *link.on_update, visited);
    }
  }
}

void routing_table::add_links(const source_table_entry& child, const dialect& server) {
  for (std::size_t key_index = 0; key_index < child.source.foreign_keys.size(); ++key_index) {
    const foreign_key& key = child.source.foreign_keys[key_index];
    const auto found = by_name_.find(server.normalize_name(key.parent));
    if (!key.cascades() || found == by_name_.end()) continue;
    route& parent = routes_.at(found->second);
    add_link(parent, child, key_index, server);
    if (parent.key_table) add_link(routes_.at(*parent.key_table), child, key_index, server);
  }
}

void routing_table::add_link(route& parent, const source_table_entry& child, std::size_t key_index,
                             const dialect& server) {
  const foreign_key& key = child.source.foreign_keys[key_index];
  cascade_link link{.child = child.id,
                    .foreign_key_index = static_cast<std::uint16_t>(key_index),
                    .on_delete = get_cascade_kind(key.on_delete, change_kind::cascade_delete),
                    .on_update = get_cascade_kind(key.on_update, change_kind::cascade_update)};
  for (std::size_t i = 0; i < key.columns.size() && parent.plan; ++i) {
    const auto child_column = child.source.find_column(key.columns[i]);
    const auto parent_column = parent.plan->source.find_column(key.parent_columns.at(i));
    if (!child_column || !parent_column) return;  // a referenced column does not exist
    link.child_columns.push_back(*child_column);
    link.parent_columns.push_back(*parent_column);
    const column_type& from = parent.plan->source.columns[*parent_column].type;
    const column_type& to = child.source.columns[*child_column].type;
    link.changes_padding = link.changes_padding || ((to.is_text() || to.is_binary()) && to.kind != from.kind);
  }
  route& child_route = routes_.at(child.id);
  link.has_distinct_parent_keys = has_distinct_parent_keys(parent, child_route, link);
  if (child_route.plan && child_route.accepts_changes()) analyze_dependencies(link, *child_route.plan, server);
  parent.children.push_back(std::move(link));
  child_route.parents.push_back(parent.id);
}

const route* routing_table::find(const source_name& key) const {
  const auto found = by_name_.find(key);
  return found == by_name_.end() ? nullptr : &at(found->second);
}

std::vector<std::pair<const cascade_link*, change_kind>> routing_table::get_triggered_actions(
    const cascade_link& link, change_kind action) const {
  std::vector<std::pair<const cascade_link*, change_kind>> triggered_actions;
  if (at(link.child).has_key_table) return triggered_actions;
  for (const cascade_link& triggered : at(link.child).children) {
    if (action == change_kind::cascade_delete) {
      if (triggered.on_delete) triggered_actions.emplace_back(&triggered, *triggered.on_delete);
    } else if (triggered.on_update && has_common_column(triggered.parent_columns, link.child_columns)) {
      triggered_actions.emplace_back(&triggered, *triggered.on_update);
    }
  }
  return triggered_actions;
}

bool routing_table::applies(const cascade_link& link, change_kind action) const {
  const route& child = at(link.child);
  return child.accepts_changes() &&
         child.plan->settings.applies(action == change_kind::cascade_delete ? dml_kind::remove : dml_kind::update);
}

bool routing_table::can_replay(const cascade_link& link, change_kind action, visited_links& visited) const {
  const route& child = at(link.child);
  const bool is_direct = visited.empty();
  if (!visited.emplace(&link, action).second) return true;
  const auto triggered_actions = get_triggered_actions(link, action);
  const auto is_unaffected = [&](const auto& triggered) {
    return !applies(*triggered.first, triggered.second) && can_replay(*triggered.first, triggered.second, visited);
  };
  if (!applies(link, action)) return std::ranges::all_of(triggered_actions, is_unaffected);
  if (action == change_kind::cascade_null && shares_columns(child.plan->source, link)) return false;
  if (action == change_kind::cascade_update && link.changes_padding) return false;
  const table_plan& plan = *child.plan;
  if (!plan.can_identify_source_rows) return false;
  if (!std::ranges::all_of(link.child_columns, [&](auto column) { return plan.find_field(column).has_value(); }))
    return false;
  // The key condition is evaluated on source values, which only a row event has.
  const bool has_known_filter_result = !link.changes_filter_columns || (is_direct && link.key_condition) ||
                                       (action == change_kind::cascade_null && link.filter_rejects_null);
  if (action != change_kind::cascade_delete && (link.changes_generated_columns || !has_known_filter_result))
    return false;
  return std::ranges::all_of(triggered_actions, [&](const auto& triggered) {
    const auto& [triggered_link, triggered_action] = triggered;
    if (!can_replay(*triggered_link, triggered_action, visited)) return false;
    return !applies(*triggered_link, triggered_action) ||
           (child.can_cascade_to(at(triggered_link->child)) && !plan.filter && plan.settings.applies_all_dml() &&
            can_read_referenced_keys(plan, *at(triggered_link->child).plan, *triggered_link));
  });
}

std::set<object_id> routing_table::get_descendants(object_id id) const {
  std::set<object_id> descendants;
  for (std::vector<object_id> pending_objects{id}; !pending_objects.empty();) {
    const route& parent = at(pending_objects.back());
    pending_objects.pop_back();
    for (const cascade_link& link : parent.children) {
      if (descendants.insert(link.child).second) pending_objects.push_back(link.child);
    }
  }
  return descendants;
}

}  // namespace penstock
