#include "schema/catalog/name_registry.hpp"

namespace penstock {
std::vector<std::string> list_relation_names(const target_table& table) {
  std::vector<std::string> names{table.name.table};
  for (const target_index& index : table.indexes) names.push_back(index.name);
  for (const target_column& column : table.columns) {
    if (!column.sequence.empty()) names.push_back(column.sequence);
  }
  return names;
}

name_registry::schema_names& name_registry::get_names(const std::string& schema) {
  const auto [entry, is_new] = schemas_.try_emplace(schema);
  schema_names& names = entry->second;
  if (!is_new) return names;
  if (auto relations = editor_.context.lookups.list_relations(schema))
    names = {.exists = true, .foreign = std::move(*relations)};
  for (const target_name& released : released_names_) {
    if (released.schema == schema) names.foreign.erase(released.table);
  }
  // The target does not show yet what deferred operations do to these names.
  for (const deferral& deferred : editor_.get_record().deferrals) {
    for (const target_name& name : deferred.names) {
      if (name.schema == schema) names.foreign.erase(name.table);
    }
  }
  for (const auto& [id, table] : editor_.get_catalog().tables) {
    if (table.model.name.schema == schema) reserve_names(table);
  }
  for (const view_record& view : editor_.get_record().views) {
    if (view.target.schema == schema) names.views.insert(view.target.table);
  }
  return names;
}

bool name_registry::add_schema(const std::string& schema) { return !std::exchange(get_names(schema).exists, true); }

std::optional<bool> name_registry::find_foreign_relation(const target_name& name) {
  const auto& foreign = get_names(name.schema).foreign;
  const auto found = foreign.find(name.table);
  return found == foreign.end() ? std::nullopt : std::optional(found->second);
}

table_id name_registry::find_owner(const target_name& name) {
  const auto& owned = get_names(name.schema).owned;
  const auto found = owned.find(name.table);
  return found == owned.end() ? table_id::none : found->second;
}

bool name_registry::is_taken(const target_name& name, table_id table) {
  const table_id owner = find_owner(name);
  return (owner != table_id::none && owner != table) || find_foreign_relation(name).has_value() ||
         get_names(name.schema).views.contains(name.table);
}

void name_registry::reserve_names(const target_table_entry& table) {
  schema_names& names = get_names(table.model.name.schema);
  for (const std::string& name : list_relation_names(table.model)) {
    names.foreign.erase(name);
    names.owned[name] = table.id;
  }
}

void name_registry::release_names(const target_table_entry& table) {
  for (const std::string& relation : list_relation_names(table.model)) {
    const target_name name{table.model.name.schema, relation};
    if (find_owner(name) == table.id) release_name(name);
  }
}

void name_registry::release_name(const target_name& name) {
  schema_names& names = get_names(name.schema);
  names.foreign.erase(name.table);
  names.owned.erase(name.table);
  released_names_.insert(name);
}

void name_registry::refresh(const std::string& schema, const target_table* replaced_table) {
  schemas_.erase(schema);
  if (replaced_table == nullptr) return;
  for (const std::string& name : list_relation_names(*replaced_table)) released_names_.erase({schema, name});
}

}  // namespace penstock
